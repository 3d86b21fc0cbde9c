package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_EXAMPLE") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestEachReaderAccountsForEveryMessage(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe")
	cmd.Env = append(os.Environ(), "RUN_EXAMPLE=1", "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	next, missed, repeats := map[string]int{}, map[string]int{}, 0
	for line := range strings.Lines(string(out)) {
		var name, verb string
		var n int
		_, err := fmt.Sscan(line, &name, &verb, &n)
		switch {
		case err == nil && verb == "missed":
			next[name] += n
			missed[name] += n
		case err == nil && n == next[name]:
			next[name]++
		case err == nil && n == next[name]-1 && name == "restarted":
			repeats++
		default:
			t.Fatalf("%q, where %s should get %d", line, name, next[name])
		}
	}
	if next["slow"] != rounds*perRound || next["restarted"] != rounds*perRound || missed["restarted"] != 0 || repeats > rounds {
		t.Errorf("they reached %v, missed %v and repeated %d", next, missed, repeats)
	}
}
