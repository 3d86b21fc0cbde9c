//go:build capi

package main

import (
	"strings"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

var program = env.NewRole("frames", func([]string) { main() })

func TestMain(m *testing.M) { env.Main(m) }

// It needs python3 to have casement and numpy.
func TestPythonWorkersLoseNoFrame(t *testing.T) {
	c := program.Start(t, nil, "-frames=600", "-kill=8")
	if line := c.Line(); !strings.HasPrefix(line, "600 frames, none lost in 8 kills") {
		t.Errorf("it said %q", line)
	}
	c.Wait()
}

func TestFailingWorkerEndsTheProgram(t *testing.T) {
	c := program.Command(t, nil, "-python=false")
	c.Cmd.Stderr = nil
	out, err := c.Cmd.CombinedOutput()
	if err == nil || !strings.Contains(string(out), "a worker has failed") {
		t.Errorf("got %q, %v", out, err)
	}
}
