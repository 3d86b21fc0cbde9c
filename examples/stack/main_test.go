package main

import (
	"regexp"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

func TestMain(m *testing.M) { env.MainOf(m, main) }

func TestKillsLoseNothing(t *testing.T) {
	out, err := env.Self(t.Context()).CombinedOutput()
	if want := regexp.MustCompile(`accounted for\npopped( 0){0,20} 3 2 1\n$`); err != nil || !want.Match(out) {
		t.Fatalf("%v\n%s", err, out)
	}
}
