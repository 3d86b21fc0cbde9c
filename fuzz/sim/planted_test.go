//go:build sim

package sim_test

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/casement/casement/internal/testing/simtest"
)

var plant = flag.Bool("sim.plant", false, "build the library with the planted bugs, and see that each is caught")

const moduleRoot = "../.."

// plantedBug is a change to the library that a test must catch. Paths are from the module's root.
type plantedBug struct {
	name     string
	file     string
	old, new string // old must occur in the file exactly once, and in the body of a function
	pkg      string
	test     string   // a subtest of the package's TestSim
	missedBy []string // subtests that must not catch it
}

// plantedBugs is filled by the bugs_*_test.go files, one for each part of the library.
var plantedBugs []plantedBug

// TestPlanted shows that the checks can fail. It changes no file: the bugs go in
// through an overlay. Without -sim.plant it verifies only that each still applies.
func TestPlanted(t *testing.T) {
	overlay := writeOverlay(t, plantedBugs)
	if !*plant {
		return
	}
	programs := map[string]func() (string, error){}
	for _, bug := range plantedBugs {
		if programs[bug.pkg] == nil {
			program := filepath.Join(t.TempDir(), "test")
			programs[bug.pkg] = sync.OnceValues(func() (string, error) { return program, buildTests(bug.pkg, overlay, program) })
		}
		build := programs[bug.pkg]
		t.Run(bug.name, func(t *testing.T) {
			t.Parallel()
			program, err := build()
			if err != nil {
				t.Fatal(err)
			}
			bug.requireCaught(t, program)
			bug.requireMissed(t, program)
		})
	}
}

func (bug plantedBug) requireCaught(t *testing.T, program string) {
	out, err := bug.runTest(program, bug.test, "")
	if err != nil {
		t.Fatalf("%s fails without the bug: %v\n%s", bug.test, err, out)
	}
	// A failure counts only if it names a schedule.
	out, _ = bug.runTest(program, bug.test, bug.name)
	failure := regexp.MustCompile(`--- FAIL: (TestSim/` + regexp.QuoteMeta(bug.test) + `\S*) .*\n.*: (schedule .*)`).FindSubmatch(out)
	if failure == nil {
		t.Fatalf("%s in %s has not caught it:\n%s", bug.test, bug.pkg, out)
	}
	t.Logf("caught by %s, %s", failure[1], failure[2])
}

func (bug plantedBug) requireMissed(t *testing.T, program string) {
	for _, test := range bug.missedBy {
		if out, err := bug.runTest(program, test, bug.name); err != nil || !bytes.Contains(out, []byte("total:")) {
			t.Errorf("%s in %s must run, and not catch it: %v\n%s", test, bug.pkg, err, out)
		}
	}
}

// runTest runs a subtest, with the named bug switched on, and returns its output.
func (bug plantedBug) runTest(program, test, switchedOn string) ([]byte, error) {
	cmd := exec.Command(program, "-test.failfast", "-test.timeout", "10m", "-test.run", simtest.RunPattern("TestSim/"+test))
	cmd.Dir = filepath.Join(moduleRoot, bug.pkg)
	cmd.Env = append(os.Environ(), switchVariable+"="+switchedOn)
	return cmd.CombinedOutput()
}
