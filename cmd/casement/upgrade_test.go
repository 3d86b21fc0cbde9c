//go:build !sim

package main

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
)

// stored returns the path of a copy of a segment that awaits its upgrade.
func stored(t *testing.T, sample string) string {
	packed := env.Must(os.ReadFile("../../fuzz/compat/testdata/" + sample + ".segment.gz"))
	path := filepath.Join(t.TempDir(), "stored")
	env.OK(t, os.WriteFile(path, env.Must(io.ReadAll(env.Must(gzip.NewReader(bytes.NewReader(packed))))), 0o600))
	return path
}

func TestReadingDoesNotUpgrade(t *testing.T) {
	path := stored(t, "release2")
	before := env.Must(os.ReadFile(path))
	contains(t, casement(t, statusOK, "stat", path).out, "scores", "news")
	contains(t, casement(t, statusOK, "check", path).out, "ok")
	contains(t, casement(t, statusOK, "dump", path, "json").out, "JSON has its own tags")
	contains(t, casement(t, statusOK, "get", path, "snapshots", "all").out, "in place")
	contains(t, casement(t, statusOK, "__complete", "dump", path, "").out, "scores")
	tail := casement(t, statusOK, "tail", path, "news")
	contains(t, tail.out, "399")
	contains(t, tail.errors, "this is a copy")
	equal(t, *list(t, "ls", filepath.Dir(path))["stored"].Attached, 0)
	contains(t, casement(t, statusOK, "prune", filepath.Dir(path)).out, path)
	equal(t, bytes.Equal(env.Must(os.ReadFile(path)), before), true)

	casement(t, statusOK, "set", path, "snapshots", "all", "changed")
	equal(t, casement(t, statusOK, "get", path, "snapshots", "all").out, "changed\n")
}

func TestRmBeforeAndDuringAnUpgrade(t *testing.T) {
	const firstPeer, upgrader = 1 << 12, 1<<62 + 1 // the bytes that they lock
	for mention, lock := range map[string]uint64{`in use by "old"`: firstPeer, "upgrading": upgrader} {
		path := stored(t, "small")
		holder := env.Must(sys.Open(path, true))
		env.OK(t, holder.SetLock(lock, true))
		contains(t, casement(t, statusBusy, "rm", path).errors, mention, "--force")
		casement(t, statusOK, "prune", "--remove", filepath.Dir(path))
		equal(t, files(filepath.Dir(path)), "stored")
		env.OK(t, holder.Close())
		casement(t, statusOK, "rm", path)
		equal(t, files(filepath.Dir(path)), "")
	}
}

func TestRmAfterAnUpgraderHasDied(t *testing.T) {
	path := stored(t, "small")
	casement(t, statusOK, "trim", path)
	const versionAt = 8
	patch(t, path, versionAt+3, 0x80) // the upgrade's last stage
	equal(t, *list(t, "ls", filepath.Dir(path))["stored"].Attached, 0)
	casement(t, statusOK, "rm", path)
	equal(t, files(filepath.Dir(path)), "")
}
