package testenv

import (
	"context"
	"os"
	"os/exec"
	"testing"
)

const mainRole = "main"

// MainOf is the TestMain of a program whose tests run it, by Self.
func MainOf(m *testing.M, main func()) {
	NewRole(mainRole, func([]string) { main() })
	Main(m)
}

// Self returns a command in which the test binary stands in for the program that MainOf was given. So
// does any copy of itself that the program starts. It is killed when ctx ends, or this process does.
func Self(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", args...)
	cmd.Env = Role(mainRole).environment()
	cmd.SysProcAttr = diesWithParent()
	return cmd
}

func (r Role) environment() []string {
	return append(os.Environ(), roleVariable+"="+string(r), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
}
