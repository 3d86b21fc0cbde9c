//go:build !sim

package model_test

import (
	"flag"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	// Properties repeat exactly, unless the command line gives a seed; 0 draws one.
	env.Check(flag.Set("rapid.seed", "1"))
	env.Check(flag.Set("rapid.nofailfile", "true"))
	if env.Race {
		env.Check(flag.Set("rapid.checks", "15"))
	}
	m.Run()
}
