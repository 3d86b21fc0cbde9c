//go:build !mpi || !cgo

package mpi

import (
	"errors"
	"strings"
	"testing"
)

// With the tag, .ci/mpi runs the tests of package window under mpiexec.
func TestJoinSaysHowToGetMPI(t *testing.T) {
	if _, err := Join(t.Context()); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "-tags mpi") {
		t.Errorf("got %v", err)
	}
}
