//go:build !linux

package testenv

// Here no test starts a child. These only let the tests compile, and child_linux.go documents them.

import (
	"os"
	"syscall"
)

var dumpStacks = os.Kill

func diesWithParent() *syscall.SysProcAttr { return nil }

func (*Child) skipIfRefused(error) {}

func (c *Child) Kill()     { c.needsLinux() }
func (c *Child) Stop()     { c.needsLinux() }
func (c *Child) Continue() { c.needsLinux() }

func (c *Child) needsLinux() { c.t.Fatal("signals to a child need Linux") }
