//go:build sim

package sim_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/casement/casement/internal/testing/simtest"
)

var plant = flag.Bool("sim.plant", false, "build the library with each planted bug, and see that it is caught")

const moduleRoot = "../.."

// plantedBug is a change to the library that a test must catch. Paths are from the module's root.
type plantedBug struct {
	name     string
	file     string
	old, new string // old must occur in the file exactly once
	pkg      string
	test     string // a subtest of the package's TestSim
}

// TestPlanted shows that the checks can fail. It changes no file: each bug goes in
// through an overlay. Without -sim.plant it verifies only that each still applies.
func TestPlanted(t *testing.T) {
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) {
			overlay := bug.writeOverlay(t)
			if !*plant {
				return
			}
			t.Parallel()
			out, err := bug.runTest()
			if err != nil {
				t.Fatalf("%s fails without the bug: %v\n%s", bug.test, err, out)
			}
			// A failure counts only if it names a schedule, which one to compile does not.
			out, _ = bug.runTest("-overlay", overlay)
			failure := regexp.MustCompile(`--- FAIL: (TestSim/` + regexp.QuoteMeta(bug.test) + `\S*) .*\n.*: (schedule .*)`).FindSubmatch(out)
			if failure == nil {
				t.Fatalf("%s in %s has not caught it:\n%s", bug.test, bug.pkg, out)
			}
			t.Logf("caught by %s, %s", failure[1], failure[2])
		})
	}
}

// runTest runs the test that must catch the bug, and returns its output.
func (bug plantedBug) runTest(buildFlags ...string) ([]byte, error) {
	cmd := exec.Command("go", slices.Concat(
		[]string{"test", "-tags", "sim", "-vet", "off"}, buildFlags,
		[]string{"./" + bug.pkg, "-failfast", "-run", simtest.RunPattern("TestSim/" + bug.test)})...)
	cmd.Dir = moduleRoot
	return cmd.CombinedOutput()
}

// writeOverlay returns a file for go build's -overlay flag that plants the bug.
func (bug plantedBug) writeOverlay(t *testing.T) string {
	path, err := filepath.Abs(filepath.Join(moduleRoot, bug.file))
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if n := strings.Count(string(source), bug.old); n != 1 {
		t.Fatalf("%s has %q %d times, not once: update plantedBugs", bug.file, bug.old, n)
	}
	buggy := strings.Replace(string(source), bug.old, bug.new, 1)
	dir := t.TempDir()
	changed, overlay := filepath.Join(dir, filepath.Base(path)), filepath.Join(dir, "overlay.json")
	text, err := json.Marshal(map[string]map[string]string{"Replace": {path: changed}})
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string][]byte{changed: []byte(buggy), overlay: text} {
		if err := os.WriteFile(name, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return overlay
}
