//go:build !linux || !(amd64 || arm64 || riscv64 || ppc64le)

// This test runs where Casement compiles and has no segments in files.
package unsupported_test

import (
	"errors"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/window"
)

func errOf[T any](_ T, err error) error { return err }

func TestEveryWayToAFileIsUnsupported(t *testing.T) {
	dir, err := os.MkdirTemp("", "casement") // t.TempDir removes files by a call that Wine 8 lacks
	if err != nil {
		t.Fatal(err)
	}
	defer os.Remove(dir)
	defer os.Remove(dir + "/taken")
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
		"Restore":             errOf(segment.Restore(dir+"/new", 0, strings.NewReader(""))),
		"Join":                errOf(window.Join(t.Context())),
	} {
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), runtime.GOOS+"/"+runtime.GOARCH) {
			t.Errorf("%s: got %v, want errors.ErrUnsupported and the platform's name", call, err)
		}
	}
}

func TestInMemoryNeedsOnly64Bits(t *testing.T) {
	s, err := segment.InMemory(1 << 20)
	if err == nil {
		err = s.Close()
	}
	if strconv.IntSize == 64 && err != nil || strconv.IntSize < 64 && !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("with %d bits: got %v", strconv.IntSize, err)
	}
}
