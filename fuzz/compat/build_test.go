//go:build !sim

package compat_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

const (
	firstRelease = "8ce19c8ddcde63011c3c12022aa812667153bdde"
	moduleRoot   = "../.."
	helperFolder = "fuzz/compat/helper"
)

// helperSources are copied into the first release's tree.
var helperSources = []string{helperFolder, "internal/testing/testenv/futex"}

// side is a build of the helper, and the name of its executable.
type side string

const (
	oldSide side = "old"
	newSide side = "new"
)

func (s side) path() string { return filepath.Join(buildFolder, string(s)) }

var buildFolder string

func TestMain(m *testing.M) {
	buildFolder = env.Must(os.MkdirTemp("", "casement-compat-"))
	defer os.RemoveAll(buildFolder)
	m.Run()
}

var errEmulated = errors.New("this machine cannot run the helper by itself, as under an emulator")

var (
	buildNew = sync.OnceValue(func() error { return build(newSide, moduleRoot) })
	buildOld = sync.OnceValue(func() error {
		host, err := run(moduleRoot, "go", "env", "GOHOSTARCH")
		if err != nil {
			return err
		}
		if strings.TrimSpace(string(host)) != runtime.GOARCH {
			return errEmulated
		}
		archive, err := run(moduleRoot, "git", "archive", "--format=tar", firstRelease)
		if err != nil {
			return fmt.Errorf("commit %.7s is only in a full git clone: %w", firstRelease, err)
		}
		tree := filepath.Join(buildFolder, "tree")
		defer os.RemoveAll(tree)
		err = extract(archive, tree)
		for _, folder := range helperSources {
			err = errors.Join(err, os.CopyFS(filepath.Join(tree, folder), os.DirFS(filepath.Join(moduleRoot, folder))))
		}
		if err != nil {
			return err
		}
		return build(oldSide, tree, "-tags=firstrelease")
	})
)

// needHelpers builds both sides, or skips the test. In CI only an emulator is an excuse.
func needHelpers(t *testing.T) {
	t.Helper()
	err := buildOld()
	if errors.Is(err, errEmulated) {
		t.Skip(err)
	}
	if err != nil {
		env.Lacks(t, "a build of the first release", err)
	}
	env.OK(t, buildNew())
}

func build(s side, tree string, flags ...string) error {
	args := append([]string{"build", "-buildvcs=false", "-o", s.path()}, flags...)
	return env.Err(run(tree, "go", append(args, "./"+helperFolder)...))
}

func run(folder, program string, args ...string) ([]byte, error) {
	var complaints bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = folder, &complaints
	cmd.Env = append(cmd.Environ(), "GOWORK=off")
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%v: %w\n%s", cmd, err, &complaints)
	}
	return out, nil
}

func extract(archive []byte, folder string) error {
	for files := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		path := filepath.Join(folder, header.Name)
		switch header.Typeflag {
		case tar.TypeDir:
			err = os.MkdirAll(path, 0o700)
		case tar.TypeReg:
			err = errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(path, env.Must(io.ReadAll(files)), 0o600))
		}
		if err != nil {
			return err
		}
	}
}
