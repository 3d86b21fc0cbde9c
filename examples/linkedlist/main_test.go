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

func TestBothProcessesSeeTheList(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe")
	cmd.Env = append(os.Environ(), "RUN_EXAMPLE=1", "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	const view = ` +base (0x\w+) +symmetric (\w+) +offset 0x\w+ +\[1 4 9 16 25\]\n`
	runs := regexp.MustCompile(`(\w+)\n +parent`+view+` +child`+view).FindAllStringSubmatch(string(out), -1)
	if err != nil || len(runs) != 3 {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, run := range runs {
		placement, sameBase, symmetric := run[1], run[2] == run[4], run[3] == "true" && run[5] == "true"
		if symmetric && !sameBase || placement == "RequireSymmetric" && !symmetric {
			t.Error(run[0])
		}
	}
}
