//go:build sim

package fuzz_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var plant = flag.Bool("sim.plant", false, "build the library with each planted bug, and see that it is caught")

// plantedBugs are changes to the library, each with the test that must catch it.
var plantedBugs = []struct{ name, file, old, new, caughtBy string }{
	{"hazard-not-rechecked", "internal/hazard/guard.go",
		"link.Load() == block {", "true {", "TestStop/queue/first"},
	{"search-not-rechecked", "internal/chain/chain.go",
		"now != cur {", "false {", "TestStop/list/search"},
	{"dead-unlinker-ignored", "internal/hazard/domain.go",
		"!d.Linked(eye, block, false)", "false", "TestKill/stack/push-pop"},
	{"linked-node-discarded", "internal/hazard/domain.go",
		"value&offered == 0", "true", "TestKill/list/insert"},
	{"intent-cleared-early", "internal/hazard/domain.go",
		"block := value &^ offered", "block := value &^ offered; if intent == &g.leaving { g.done(intent) }", "TestKillRecoverer/stack/push-pop"},
	{"teardown-misses-fresh", "internal/hazard/domain.go",
		"fresh != 0 {", "false {", "TestKill/queue/first/remove"},
	{"slot-emptied-early", "internal/peer/peer.go",
		"clearUp(slot.touched.Load())", "touched := slot.touched.Load(); slot.vacate(); clearUp(touched)", "TestKillRecoverer/heap/small"},
	{"ticks-miss-deaths", "internal/core/tend.go",
		" || deaths != s.deaths", "", "TestKill/domain/swap/ticks"},
	{"half-built-run-kept", "internal/heap/pages.go",
		"s.kind() == building || ", "", "TestKill/heap/runs"},
	{"page-taken-without-cas", "internal/heap/pages.go",
		"word.CompareAndSwap(s, s.next(kind, arg))", "word.Swap(s.next(kind, arg)) != 1", "TestPreempt/heap/runs"},
	{"remover-misses-opener", "internal/names/names.go",
		"CompareAndSwap(state, removed)", "Swap(removed) != removed", "TestPreempt/domain/open-remove"},
	{"published-before-written", "internal/fifo/produce.go",
		"shm.Copy(room, payload[:len(room)]); w.publish() {", "w.publish() { shm.Copy(room, payload[:len(room)])", "TestKill/queue/first"},
	{"consumer-awaits-producer", "internal/fifo/consume.go",
		"word.CompareAndSwap(h, h.as(cancelled))", "", "TestStop/queue/cancel"},
	{"tail-left-behind", "internal/fifo/consume.go",
		"w.root.tail.CompareAndSwap(at, next)", "", "TestKill/queue/turnover"},
	{"pending-lease-dropped", "internal/fifo/lease.go",
		"v.confirm(&s, s.head.Load())", "_ = s", "TestKill/queue/receive"},
	{"lease-pins-nothing", "internal/fifo/queue.go",
		"Pins: q.pins", "Pins: nil", "TestPreempt/queue/pinned"},
	{"bucket-claim-stolen", "internal/table/buckets.go",
		"claimant != 0 && !peers.Gone(claimant) || ", "", "TestStop/map/split"},
	{"bucket-linked-twice", "internal/chain/chain.go",
		"if p.Found {\n\t\t\treturn\n", "if false {\n", "TestKill/map/split"},
	{"mutex-taken-without-cas", "sync/mutex.go",
		"CompareAndSwap(owner, c.Self())", "Swap(c.Self()) != 1", "TestPreempt/sync/mutex-orphan"},
	{"armed-after-looking", "sync/event.go",
		"w.Arm()", "defer w.Arm()", "TestPreempt/sync/event"},
}

// TestPlanted shows that the checks can fail. It changes no file: each bug goes in
// through an overlay. Without -sim.plant it verifies only that each still applies.
func TestPlanted(t *testing.T) {
	for _, bug := range plantedBugs {
		if !claim() {
			continue
		}
		t.Run(bug.name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join("..", bug.file))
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
			if !*plant {
				return
			}
			t.Parallel()
			only := exactly(bug.caughtBy)
			if out, err := exec.Command(os.Args[0], "-test.run", only).CombinedOutput(); err != nil {
				t.Fatalf("%s fails without the bug: %v\n%s", bug.caughtBy, err, out)
			}
			overlay := writeOverlay(t, path, strings.Replace(string(source), bug.old, bug.new, 1))
			out, _ := exec.Command("go", "test", "-tags", "sim", "-vet", "off", "-overlay", overlay, "-failfast", "-run", only).CombinedOutput()
			verdict := regexp.MustCompile(`--- FAIL: (` + bug.caughtBy + `\S*) .*\n.*: (schedule .*)`).FindSubmatch(out)
			if verdict == nil {
				t.Fatalf("%s has not caught it:\n%s", bug.caughtBy, out)
			}
			t.Logf("caught by %s, %s", verdict[1], verdict[2])
		})
	}
}

func writeOverlay(t *testing.T, path, source string) string {
	dir := t.TempDir()
	changed, overlay := filepath.Join(dir, filepath.Base(path)), filepath.Join(dir, "overlay.json")
	text, err := json.Marshal(map[string]map[string]string{"Replace": {path: changed}})
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string][]byte{changed: []byte(source), overlay: text} {
		if err := os.WriteFile(name, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return overlay
}
