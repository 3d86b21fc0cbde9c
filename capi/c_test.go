//go:build capi

package main_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// scratch has the installed library and the programs that are compiled against it.
var scratch string

func TestMain(m *testing.M) {
	env.PlayRole()
	scratch = env.Must(os.MkdirTemp("", "casement-capi-"))
	defer os.RemoveAll(scratch)
	m.Run()
}

func run(cmd *exec.Cmd) string {
	out, err := cmd.CombinedOutput()
	env.Require(err == nil, "%v: %v\n%s", cmd, err, out)
	return string(out)
}

// install installs the library as a user would, and returns the compiler's flags for it.
var install = sync.OnceValue(func() []string {
	run(exec.Command("make", "library", "install", "PREFIX="+scratch, "OUT="+scratch))
	ask := exec.Command("pkg-config", "--cflags", "--libs", "casement")
	ask.Env = append(os.Environ(), "PKG_CONFIG_PATH="+scratch+"/lib/pkgconfig")
	return append(strings.Fields(run(ask)), "-Wl,-rpath,"+scratch+"/lib")
})

// compiled returns a function that compiles a program once, and gives its path.
func compiled(source string) func() string {
	return sync.OnceValue(func() string {
		program := filepath.Join(scratch, strings.TrimSuffix(filepath.Base(source), ".c"))
		args := []string{"-std=c11", "-O1", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-pthread", source, "-o", program}
		run(exec.Command("cc", append(args, install()...)...))
		return program
	})
}

var cWorker, example = compiled("testdata/worker.c"), compiled("example/jobs.c")

// runTests runs each test of a program, but those that it is to skip.
func runTests(t *testing.T, program string, skipped ...string) {
	for _, name := range strings.Fields(run(exec.Command(program))) {
		if slices.Contains(skipped, name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			env.Program(t, program, name, filepath.Join(t.TempDir(), "segment")).Start().Wait()
		})
	}
}

func TestCalls(t *testing.T) {
	for _, name := range []string{"calls", "atomics", "waits", "process"} {
		runTests(t, compiled("testdata/"+name+".c")())
	}
}

// The tests of the C library's first release are linked against that library, and run with today's. That release refused
// a forked child, and one test took a map that refuses one small entry to refuse the next.
func TestProgramOfTheFirstReleaseRunsUnchanged(t *testing.T) {
	const firstRelease = "a70a88f"
	old := t.TempDir()
	if err := exec.Command("git", "-C", "..", "archive", "-o", old+"/tree.tar", firstRelease).Run(); err != nil {
		env.Lacks(t, "a full git clone", err)
	}
	run(exec.Command("tar", "-C", old, "-xf", old+"/tree.tar"))
	run(exec.Command("make", "-C", old+"/capi", "library", "install", "PREFIX="+old, "OUT="+old))
	program := filepath.Join(old, "calls")
	run(exec.Command("cc", "-pthread", old+"/capi/testdata/calls.c", "-I"+old+"/include", "-L"+old+"/lib", "-lcasement", "-o", program))
	install()
	t.Setenv("LD_LIBRARY_PATH", scratch+"/lib")
	runTests(t, program, "forked_child_is_refused", "full_segment_drains")
}

func TestBuildRefusesMusl(t *testing.T) {
	if _, err := exec.LookPath("musl-gcc"); err != nil {
		env.Lacks(t, "musl-gcc", err)
	}
	out, err := exec.Command("make", "CC=musl-gcc", "OUT="+t.TempDir()).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "needs glibc") {
		t.Errorf("make gave %v:\n%s", err, out)
	}
}

func TestHeaderIsAlsoCPlusPlus(t *testing.T) {
	cmd := exec.Command("c++", append([]string{"-Wall", "-Wextra", "-Wpedantic", "-Werror", "-xc++", "-", "-o", scratch + "/c++"}, install()...)...)
	cmd.Stdin = strings.NewReader("#include <casement.h>\nint main() { return casement_close(0) != CASEMENT_INVALID; }\n")
	run(cmd)
	run(exec.Command(scratch + "/c++"))
}

func TestExampleSharesAGoTypeAsJSON(t *testing.T) {
	type Job struct {
		ID   int
		Path string
	}
	name := testseg.Name(t)
	jobs := env.Must(queue.Open[Job](testseg.Keep(t, env.Must(segment.Create(name, 1<<24))), "jobs"))

	env.Program(t, example(), name, `{"ID": 1, "Path": "a.txt"}`).Start().Wait()
	env.Equal(t, "what C pushed", env.Must(jobs.TryPop()), Job{1, "a.txt"})

	complaint, err := exec.Command(example(), name, `{"ID": "one"}`).CombinedOutput()
	if err == nil || !strings.Contains(string(complaint), "field ID") {
		t.Errorf("a wrong field gave %q, %v", complaint, err)
	}

	consumer := env.Program(t, example(), name).Start()
	env.OK(t, jobs.TryPush(Job{2, "b.txt"}))
	env.OK(t, jobs.CloseSend())
	consumer.Expect(`{"ID":2,"Path":"b.txt"}`).Wait()
	env.Is(t, env.Err(jobs.TryPop()), io.EOF)
}
