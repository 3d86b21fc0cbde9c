//go:build !sim

package compat_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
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
	oldRelease   = "a70a88fc2309cf855dd0b40f6199e66068e26611" // the last that wrote format 1
	moduleRoot   = "../.."
	helperFolder = "fuzz/compat/helper"
)

// side is a build of the helper, and the name of its executable.
type side string

const (
	oldSide side = "old"
	newSide side = "new"
)

func (s side) path() string { return filepath.Join(buildFolder, string(s)) }

var buildFolder string

func TestMain(m *testing.M) {
	env.PlayRole()
	buildFolder = env.Must(os.MkdirTemp("", "casement-compat-"))
	defer os.RemoveAll(buildFolder)
	slog.SetLogLoggerLevel(slog.LevelWarn) // each upgrade logs a line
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
		archive, err := run(moduleRoot, "git", "archive", "--format=tar", oldRelease)
		if err != nil {
			return fmt.Errorf("commit %.7s is only in a full git clone: %w", oldRelease, err)
		}
		tree := filepath.Join(buildFolder, "tree")
		defer os.RemoveAll(tree)
		helper := filepath.Join(tree, helperFolder)
		err = errors.Join(extract(archive, tree), os.RemoveAll(helper), os.CopyFS(helper, os.DirFS("helper")), addHook(tree))
		if err != nil {
			return err
		}
		// Its tree is new each time, so nothing of it is in the build cache. Unoptimised is quicker to compile.
		return build(oldSide, tree, "-tags=format1", "-gcflags=github.com/casement/casement/...=-N -l")
	})
)

// addHook lets the old side's helper run a function before each shared write and system call, with nothing
// running in the background. The scheduler's own hook will not do, since its build tag changes the format.
func addHook(tree string) error {
	replace := func(file, text, with string) error {
		path := filepath.Join(tree, file)
		source, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(path, bytes.Replace(source, []byte(text), []byte(with), 1), 0o600)
	}
	return errors.Join(
		replace("internal/shm/step_off.go", "func step(Op, *uint64) {}", `var BeforeChange func()
			func step(op Op, _ *uint64) { if BeforeChange != nil && (op == Write || op == Syscall) { BeforeChange() } }`),
		replace("internal/object/maintenance.go", "go m.tickUntilClosed()", "if shm.BeforeChange == nil { go m.tickUntilClosed() }"),
	)
}

// needHelpers builds both sides, or calls Lacks.
func needHelpers(t *testing.T) {
	t.Helper()
	err := buildOld()
	if err != nil {
		env.Lacks(t, "a build of the last release of format 1", err)
	}
	env.OK(t, buildNew())
}

func build(s side, tree string, flags ...string) error {
	args := append([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", s.path()}, flags...)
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
