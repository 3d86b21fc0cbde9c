package main

import (
	"os"
	"os/exec"
	"regexp"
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

func TestKillsLoseNothing(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe")
	cmd.Env = append(os.Environ(), "RUN_EXAMPLE=1", "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	if want := regexp.MustCompile(`accounted for\npopped( 0){0,20} 3 2 1\n$`); err != nil || !want.Match(out) {
		t.Fatalf("%v\n%s", err, out)
	}
}
