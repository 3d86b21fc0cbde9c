//go:build !linux || !(amd64 || arm64 || riscv64 || ppc64le)

// This test runs where Casement compiles and does not work, so it uses no helper that needs Linux.
package unsupported_test

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/window"
)

func errOf[T any](_ T, err error) error { return err }

func TestEveryWayInIsUnsupported(t *testing.T) {
	dir := t.TempDir()
	f, err := os.Create(dir + "/taken")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	for call, err := range map[string]error{
		"Create":              errOf(segment.Create(dir+"/new", 1<<36)),
		"Create, name taken":  errOf(segment.Create(f.Name(), 1<<20)),
		"Open":                errOf(segment.Open(f.Name())),
		"Open, name not used": errOf(segment.Open(dir + "/new")),
		"OpenOrCreate":        errOf(segment.OpenOrCreate(dir+"/new", 1<<20)),
		"Anonymous":           errOf(segment.Anonymous(1 << 20)),
		"FromFile":            errOf(segment.FromFile(f)),
		"Remove":              segment.Remove(f.Name()),
		"Join":                errOf(window.Join(t.Context())),
	} {
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), runtime.GOOS+"/"+runtime.GOARCH) {
			t.Errorf("%s: got %v, want errors.ErrUnsupported and the platform's name", call, err)
		}
	}
}
