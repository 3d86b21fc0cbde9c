package main

import (
	"fmt"
	"strings"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

func TestMain(m *testing.M) { env.MainOf(m, main) }

func TestEachReaderAccountsForEveryMessage(t *testing.T) {
	out, err := env.Self(t.Context()).CombinedOutput()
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
