package main

import (
	"regexp"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

func TestMain(m *testing.M) { env.MainOf(m, main) }

func TestBothProcessesSeeTheList(t *testing.T) {
	out, err := env.Self(t.Context()).CombinedOutput()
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
