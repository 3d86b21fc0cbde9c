// Package mpi runs a job of package window across machines, on the system's MPI.
//
// It needs cgo, an MPI library that pkg-config knows, and a build tag:
//
//	go build -tags mpi            # the system's default MPI (pkg-config "mpi")
//	go build -tags mpi,openmpi    # Open MPI ("ompi-c")
//	go build -tags mpi,mpich      # MPICH ("mpich")
//
// Start the program with that same MPI's mpiexec. Without the tag the package
// still builds, and [Join] says how to get it.
package mpi

import (
	"context"
	"slices"

	"github.com/casement/casement/window"
	"github.com/casement/casement/window/internal/job"
)

// Join is [window.Join] for a program that mpiexec has started. It waits for all
// the ranks, and can be called once. A program that was started by itself gets a
// group of one.
//
// Join initialises MPI, and the group's Close, which every rank must call, finalises it. If
// the program has initialised MPI itself, it must have asked for MPI_THREAD_MULTIPLE, and
// must finalise MPI itself too.
//
// Built without the tag mpi or without cgo, Join returns [errors.ErrUnsupported].
func Join(ctx context.Context, opts ...window.Option) (*window.Group, error) {
	return window.Join(ctx, append(slices.Clip(opts), func(o *job.Options) { o.Dial = dial })...)
}
