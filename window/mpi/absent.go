//go:build !mpi || !cgo

package mpi

import (
	"errors"
	"fmt"

	"github.com/casement/casement/window/internal/job"
)

func dial() (job.Network, error) {
	return nil, fmt.Errorf("%w: this program was built without MPI: install an MPI with its headers "+
		"(on Debian, libopenmpi-dev or libmpich-dev), build with CGO_ENABLED=1 and -tags mpi, and start it with mpiexec",
		errors.ErrUnsupported)
}
