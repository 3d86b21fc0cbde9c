//go:build !sim

package compat_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
)

// scene is a segment, which an old helper creates, and a folder for its ledgers and descriptions.
type scene struct {
	t            *testing.T
	path, folder string
}

func newScene(t *testing.T) *scene {
	needHelpers(t)
	return &scene{t, newPath(t), t.TempDir()}
}

func newPath(t *testing.T) string { return "/dev/shm/" + testseg.Name(t) }

type helper struct {
	*env.Child
	t *testing.T
}

// start returns a helper that is not attached.
func (s *scene) start(side side) helper {
	return helper{env.Program(s.t, side.path(), s.path, s.folder).Start(), s.t}
}

// create returns an old helper that has made the segment.
func (s *scene) create(size int) helper {
	h := s.start(oldSide)
	h.do("create", size, segment.Anywhere)
	return h
}

func (s *scene) attach(side side) helper {
	h := s.start(side)
	h.do("attach")
	return h
}

// do gives the helper a command, and returns its answer.
func (h helper) do(command ...any) string {
	h.t.Helper()
	return strings.TrimPrefix(h.Tell(command...).Line(), "ok ")
}

// judge has a helper of each side, which describe segments.
type judge struct {
	*scene
	old, new         helper
	oldCopy, newCopy string
}

func (s *scene) newJudge() judge {
	return judge{s, s.start(oldSide), s.start(newSide), newPath(s.t), newPath(s.t)}
}

// requireSame compares what the two sides find in copies of the segment. A copy has no locks, so there every process is dead.
func (j judge) requireSame() {
	j.t.Helper()
	if diff := cmp.Diff(j.describe(j.old, j.oldCopy), j.describe(j.new, j.newCopy)); diff != "" {
		j.t.Fatalf("the upgrade has changed the contents (-old +new):\n%.5000s", diff)
	}
}

func (j judge) describe(h helper, copyPath string) string {
	j.t.Helper()
	copySparsely(copyPath, j.path)
	output := filepath.Join(j.folder, "description")
	h.do("describe", copyPath, output)
	return string(env.Must(os.ReadFile(output)))
}

// copySparsely makes a new file, since a process may still have the last of that name mapped.
func copySparsely(toPath, fromPath string) {
	_ = os.Remove(toPath)
	from, to := env.Must(os.Open(fromPath)), env.Must(os.OpenFile(toPath, os.O_WRONLY|os.O_CREATE, 0o600))
	defer from.Close()
	defer to.Close()
	env.Check(to.Truncate(lengthOf(fromPath)))
	for start, err := from.Seek(0, unix.SEEK_DATA); err == nil; {
		end := env.Must(from.Seek(start, unix.SEEK_HOLE))
		env.Must(io.Copy(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, end-start)))
		start, err = from.Seek(end, unix.SEEK_DATA)
	}
}

func lengthOf(path string) int64 { return env.Must(os.Stat(path)).Size() }

func storageOf(path string) int64 {
	return 512 * env.Must(os.Stat(path)).Sys().(*syscall.Stat_t).Blocks
}
