package main

import (
	"strings"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

func TestMain(m *testing.M) { env.MainOf(m, main) }

// .ci/mpi runs it on two nodes.
func TestRanklist(t *testing.T) {
	for args, want := range map[string]string{
		"-n 4":          "1229 primes from 4 ranks, 0 of them on other nodes: the same as a serial search",
		"-below 100":    "25 primes from 1 ranks",
		"-n 3 -below 3": "1 primes from 3 ranks",
		"-n -1":         "ranklist: window: Launch: -1 ranks",
	} {
		out, err := env.Self(t.Context(), strings.Fields(args)...).CombinedOutput()
		if !strings.HasPrefix(string(out), want) || (err != nil) != strings.HasPrefix(want, "ranklist:") {
			t.Errorf("%s: got %v and %q, want %q", args, err, out, want)
		}
	}
}
