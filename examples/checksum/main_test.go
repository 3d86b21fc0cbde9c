package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
)

func TestMain(m *testing.M) { env.MainOf(m, main) }

func command(t *testing.T, dir string, args ...string) *exec.Cmd {
	cmd := env.Self(env.Context(t), args...)
	cmd.Dir = dir
	return cmd
}

func finish(t *testing.T, cmd *exec.Cmd, wantStatus int) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &errs
	err := cmd.Run()
	if cmd.ProcessState.ExitCode() != wantStatus {
		t.Fatalf("%q: %v, want status %d\n%s", cmd.Args, err, wantStatus, &errs)
	}
	return out.String(), errs.String()
}

// tree makes a directory with a file for each name, of differing contents.
func tree(t *testing.T, names ...string) string {
	dir := t.TempDir()
	for i, name := range names {
		path := filepath.Join(dir, name)
		env.OK(t, os.MkdirAll(filepath.Dir(path), 0o755))
		env.OK(t, os.WriteFile(path, bytes.Repeat([]byte(name), i%100*50), 0o644))
	}
	return dir
}

func sha256sum(t *testing.T, dir, prefix string, names ...string) string {
	if _, err := exec.LookPath("sha256sum"); err != nil {
		env.Lacks(t, "sha256sum", err)
	}
	cmd := exec.Command("sha256sum", "--")
	for _, name := range names {
		cmd.Args = append(cmd.Args, prefix+name)
	}
	cmd.Dir = dir
	out, _ := finish(t, cmd, 0)
	return out
}

func TestOddNames(t *testing.T) {
	names := []string{" space ", "*", "-", "a/b/c", `back\slash`, "line\nfeed", "tab\t", "é", "\xff\xfe", "cr\r"}
	slices.Sort(names)
	dir := tree(t, names...)
	env.OK(t, os.Symlink("a", filepath.Join(dir, "link")))
	env.OK(t, syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o644))
	want := sha256sum(t, dir, "./", names...)
	if strings.Contains(want, "\r") {
		env.Lacks(t, "the sha256sum of coreutils 9", errors.New("it does not escape a carriage return"))
	}
	got, _ := finish(t, command(t, dir), 0)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestArguments(t *testing.T) {
	dir := tree(t, "file", "real/x")
	env.OK(t, os.Symlink("real", filepath.Join(dir, "link")))
	env.OK(t, os.Mkdir(filepath.Join(dir, "empty"), 0o755))
	for _, c := range []struct {
		args           []string
		status         int
		stdout, stderr string
	}{
		{[]string{"link"}, 0, sha256sum(t, dir, "", "link/x"), "1 files, 300 bytes, 0 kills, 0 redeliveries"},
		{[]string{"real/"}, 0, sha256sum(t, dir, "", "real/x"), "1 files"},
		{[]string{"file"}, 0, sha256sum(t, dir, "", "file"), "1 files, 0 bytes"},
		{[]string{"-kill", "3", "file"}, 0, sha256sum(t, dir, "", "file"), "1 files, 0 bytes, 3 kills, 3 redeliveries"},
		{[]string{"-kill", "3", "empty"}, 0, "", "0 files, 0 bytes, 0 kills"},
		{[]string{"missing"}, 1, "", `"missing": no such file`},
		{[]string{os.DevNull}, 1, "", "neither a directory nor"},
		{[]string{"-workers", "0"}, 2, "", "usage"},
		{[]string{"-kill", "-1"}, 2, "", "usage"},
		{[]string{"real", "empty"}, 2, "", "usage"},
	} {
		if stdout, stderr := finish(t, command(t, dir, c.args...), c.status); stdout != c.stdout || !strings.Contains(stderr, c.stderr) {
			t.Errorf("%q printed %q and %q", c.args, stdout, stderr)
		}
	}
}

func TestUnreadable(t *testing.T) {
	dir := tree(t, "a", "secret\n", "z")
	want := sha256sum(t, dir, "./", "a", "z")
	env.OK(t, os.Chmod(filepath.Join(dir, "secret\n"), 0))
	env.OK(t, os.Mkdir(filepath.Join(dir, "shut"), 0))
	t.Chdir(dir)
	cmd := command(t, "")
	if os.Getuid() == 0 { // root reads everything
		env.OK(t, os.Chmod(dir, 0o755))
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: 65534, Gid: 65534}
	}
	stdout, stderr := finish(t, cmd, 1)
	if stdout != want || !strings.Contains(stderr, `"./secret\n": permission denied`) || !strings.Contains(stderr, `"./shut": permission denied`) {
		t.Errorf("printed %q and %q", stdout, stderr)
	}
}

func TestKills(t *testing.T) {
	var names []string
	for i := range 2 * ahead {
		names = append(names, fmt.Sprintf("%04d", i))
	}
	dir := tree(t, names...)
	want := sha256sum(t, dir, "./", names...)
	for _, workers := range []string{"1", "4"} {
		got, summary := finish(t, command(t, dir, "-workers", workers, "-kill", "10"), 0)
		if diff := cmp.Diff(want, got); diff != "" || !strings.Contains(summary, " 10 kills, 10 redeliveries") {
			t.Errorf("%s workers: %s%s", workers, summary, diff)
		}
	}
}

func TestRepeatedResultIsDropped(t *testing.T) {
	seg, err := segment.Anonymous(1 << 24)
	env.OK(t, err)
	defer seg.Close()
	p := parent{printed: 5}
	p.shared, err = open(seg)
	env.OK(t, err)
	for _, number := range []int{3, 5} {
		env.OK(t, p.results.Store(number, result{Path: strconv.Itoa(number), Err: "on purpose"}))
	}
	env.OK(t, p.printUpTo(t.Context(), 6))
	if left, err := p.results.Len(); left != 0 || err != nil || p.failed != 1 {
		t.Errorf("%d results reported, %d left, %v", p.failed, left, err)
	}
}

// Every worker holds the write end of standard error, so its end shows that all have gone.
func TestWorkersDieWithTheirParent(t *testing.T) {
	dir := tree(t, "a", "b")
	env.OK(t, os.Truncate(filepath.Join(dir, "b"), 1<<40)) // a hole that takes minutes to hash
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		cmd := command(t, dir, "-workers", "2")
		r, w, err := os.Pipe()
		env.OK(t, err)
		cmd.Stdout, cmd.Stderr = w, w
		env.OK(t, cmd.Start())
		env.OK(t, w.Close())
		env.OK(t, r.SetDeadline(time.Now().Add(30*time.Second)))
		_, err = r.Read(make([]byte, 1)) // the line for "a"
		env.OK(t, err)

		maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", cmd.Process.Pid))
		env.OK(t, err)
		for line := range strings.Lines(string(maps)) {
			if strings.Contains(line, " rw-s ") && !strings.HasSuffix(line, "(deleted)\n") {
				t.Errorf("a file would be left behind: %s", line)
			}
		}

		env.OK(t, cmd.Process.Signal(signal))
		_, err = io.ReadAll(r)
		env.OK(t, err)
		env.OK(t, r.Close())
		err = cmd.Wait()
		if cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != signal {
			t.Errorf("after %v: %v", signal, err)
		}
	}
}
