package testenv

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

const roleVariable = "CASEMENT_TEST_ROLE"

// Role names something that a copy of the test binary can do instead of the tests.
type Role string

var roles = map[Role]func(args []string){}

// NewRole registers a role, in the initialiser of a package's variable. It fails by panicking.
func NewRole(name string, run func(args []string)) Role {
	roles[Role(name)] = run
	return Role(name)
}

// Main is the TestMain of a package that has roles.
func Main(m *testing.M) {
	PlayRole()
	os.Exit(m.Run())
}

// PlayRole does not return in a child that has a role. It is for a TestMain that has more to do than Main.
func PlayRole() {
	if role := os.Getenv(roleVariable); role != "" {
		roles[Role(role)](os.Args[1:])
		os.Exit(0)
	}
}

// Say sends, from a child, a line to its parent.
func Say(words ...any) { fmt.Println(words...) }

const lackPrefix = "lacks "

// ChildLacks ends a child. Its parent calls Lacks when it reads the child's next line.
func ChildLacks(what string, cause error) {
	Say(lackPrefix + what + "\t" + cause.Error())
	os.Exit(0)
}

// Await waits, in a child, until its parent calls Resume.
func Await() { Must(os.Stdin.Read(make([]byte, 1))) }

// Child is a process that plays a role, or runs a program. Its methods fail the test, so they belong
// on the test's goroutine.
type Child struct {
	Cmd    *exec.Cmd
	t      testing.TB
	stdin  io.Writer
	stdout *os.File
	lines  *bufio.Reader
	stderr bytes.Buffer
}

// Program prepares a child that runs another executable.
func Program(t testing.TB, path string, args ...string) *Child {
	c := &Child{Cmd: exec.Command(path, args...), t: t}
	c.Cmd.SysProcAttr = diesWithParent()
	c.Cmd.Stderr = &c.stderr
	return c
}

// Shared is a segment, which a child can inherit.
type Shared interface{ File() (*os.File, error) }

// Command prepares a child, which inherits the segments given.
func (r Role) Command(t testing.TB, segments []Shared, args ...string) *Child {
	if InMemory {
		t.Skip("another process cannot reach a segment in memory")
	}
	c := Program(t, "/proc/self/exe", args...)
	c.Cmd.Args[0] = string(r)
	c.Cmd.Env = r.environment()
	for _, s := range segments {
		c.Cmd.ExtraFiles = append(c.Cmd.ExtraFiles, Must(s.File()))
	}
	return c
}

// Start starts a child that inherits s, unless that is nil.
func (r Role) Start(t testing.TB, s Shared, args ...string) *Child {
	t.Helper()
	if s == nil {
		return r.Command(t, nil, args...).Start()
	}
	return r.Command(t, []Shared{s}, args...).Start()
}

// Start starts the child, which is killed when the test ends. It calls Lacks if the child cannot run here.
func (c *Child) Start() *Child {
	c.t.Helper()
	read, write, err := os.Pipe()
	Check(err)
	c.stdin, c.Cmd.Stdout = Must(c.Cmd.StdinPipe()), write
	c.stdout, c.lines = read, bufio.NewReaderSize(read, 256)
	err = c.Cmd.Start()
	for _, f := range append(c.Cmd.ExtraFiles, write) {
		_ = f.Close()
	}
	c.Cmd.Env = nil // a soak keeps thousands of these until it ends
	c.t.Cleanup(c.reap)
	c.skipIfRefused(err)
	OK(c.t, err)
	return c
}

func (c *Child) reap() {
	if c.Cmd.Process != nil && c.Cmd.ProcessState == nil {
		_ = c.Cmd.Process.Kill()
		_ = c.Cmd.Wait()
	}
	_ = c.stdout.Close()
}

func (c *Child) fail(format string, args ...any) {
	c.t.Helper()
	c.reap()
	c.t.Fatalf("%s: %s (%v)\n%s", c.Cmd.Args[0], fmt.Sprintf(format, args...), c.Cmd.ProcessState, &c.stderr)
}

func (c *Child) read() (string, error) {
	Check(c.stdout.SetReadDeadline(time.Now().Add(Patience)))
	line, err := c.lines.ReadString('\n')
	if errors.Is(err, os.ErrDeadlineExceeded) { // have it say where it is
		_ = c.Cmd.Process.Signal(dumpStacks)
		time.Sleep(time.Second)
	}
	line = strings.TrimSuffix(line, "\n")
	if lack, ok := strings.CutPrefix(line, lackPrefix); ok {
		what, cause, _ := strings.Cut(lack, "\t")
		Lacks(c.t, what, errors.New(cause))
	}
	return line, err
}

// Line returns the child's next line.
func (c *Child) Line() string {
	c.t.Helper()
	line, err := c.read()
	if err != nil {
		c.fail("waiting for a line: %v", err)
	}
	return line
}

// Expect fails unless the child's next line is want.
func (c *Child) Expect(want string) *Child {
	c.t.Helper()
	if line := c.Line(); line != want {
		c.fail("it said %q, want %q", line, want)
	}
	return c
}

// Resume ends the child's Await.
func (c *Child) Resume() { Must(c.stdin.Write([]byte{0})) }

// Tell sends the child a line.
func (c *Child) Tell(words ...any) *Child {
	c.t.Helper()
	if _, err := fmt.Fprintln(c.stdin, words...); err != nil {
		c.fail("telling it %v: %v", words, err)
	}
	return c
}

// Wait fails unless the child exits successfully, with no more to say.
func (c *Child) Wait() {
	c.t.Helper()
	if line, err := c.read(); !errors.Is(err, io.EOF) {
		c.fail("waiting for its end: got %q, %v", line, err)
	}
	if err := c.Cmd.Wait(); err != nil {
		c.fail("it failed")
	}
}

// Panicking lets a role, or a goroutine that may not fail the test, use the checks that take one.
type Panicking struct{}

// Helper does nothing.
func (Panicking) Helper() {}

// Fatalf panics.
func (Panicking) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
