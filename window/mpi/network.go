//go:build mpi && cgo

package mpi

/*
#cgo mpich pkg-config: mpich
#cgo openmpi pkg-config: ompi-c
#cgo !mpich,!openmpi pkg-config: mpi

// Go's build cache takes no account of pkg-config, so these keep the three builds apart.
#cgo mpich CPPFLAGS: -DCASEMENT_MPICH
#cgo openmpi CPPFLAGS: -DCASEMENT_OPENMPI

#cgo noescape wire_send
#cgo nocallback wire_send
#cgo nocallback wire_poll
#include "wire.h"
*/
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/window/internal/job"
	"github.com/casement/casement/window/internal/transport"
)

// network is a job.Network. Its state is in wire.c, and there is one such state for the
// process.
type network struct {
	wire   *C.struct_wire
	finish chan struct{} // closed to have MPI finalised
	closed chan error
}

var dialled atomic.Bool

func dial() (job.Network, error) {
	if dialled.Swap(true) {
		return nil, fmt.Errorf("%w: a process can join an MPI job only once", segment.ErrBusy)
	}
	n := &network{wire: C.wire_state(), finish: make(chan struct{}), closed: make(chan error)}
	opened := make(chan error)
	go func() {
		runtime.LockOSThread() // the thread that initialises MPI must finalise it
		defer runtime.UnlockOSThread()
		err := check(C.wire_open(transport.MaxFrame))
		opened <- err
		if err == nil {
			<-n.finish
			n.closed <- check(C.wire_close())
		}
	}()
	if err := <-opened; err != nil {
		return nil, err
	}
	if err := n.checkLauncher(); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// checkLauncher catches the mistake after which every rank believes itself alone.
func (n *network) checkLauncher() error {
	if n.wire.size > 1 {
		return nil
	}
	for _, name := range []string{"PMI_SIZE", "OMPI_COMM_WORLD_SIZE"} {
		if size, _ := strconv.Atoi(os.Getenv(name)); size > 1 {
			library, _, _ := strings.Cut(strings.Join(strings.Fields(C.GoString(C.wire_library())), " "), ",")
			return fmt.Errorf("%d ranks were started by another MPI's mpiexec than this program's (%.30s): "+
				"use the matching one, or build with -tags mpi,mpich or -tags mpi,openmpi", size, library)
		}
	}
	if os.Getenv(job.Variable) != "" {
		return errors.New("this rank was started by window.Launch or casement run, so it must call window.Join; mpi.Join needs mpiexec")
	}
	return nil
}

func check(failure *C.char) error {
	if failure == nil {
		return nil
	}
	return errors.New(C.GoString(failure))
}

func address(b []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(b)) }

func (n *network) Place() (rank, leader int) { return int(n.wire.rank), int(n.wire.leader) }

func (n *network) Send(f transport.Frame) error {
	// Given a void pointer, cgo would search the Go object around it for pointers.
	body, rest := (*C.char)(address(f.Body)), (*C.char)(address(f.Rest))
	return check(C.wire_send(C.int(f.Peer), C.uint64_t(f.Head), body, C.int(len(f.Body)), rest, C.int(len(f.Rest))))
}

func (n *network) Poll() (transport.Frame, bool, error) {
	w := n.wire
	if err := check(C.wire_poll()); err != nil || w.from < 0 {
		return transport.Frame{}, false, err
	}
	body := unsafe.Slice((*byte)(w.body), w.length)
	return transport.Frame{Peer: int(w.from), Head: uint64(w.head), Body: body}, true, nil
}

func (n *network) Sending() bool { return n.wire.sending > 0 }

func (n *network) AllGather(mine []byte) ([][]byte, error) {
	all, err := n.gatherEqual(binary.NativeEndian.AppendUint32(nil, uint32(len(mine))))
	if err != nil {
		return nil, err
	}
	lengths := make([]uint32, len(all))
	for rank, b := range all {
		lengths[rank] = binary.NativeEndian.Uint32(b)
	}
	padded := make([]byte, slices.Max(lengths))
	copy(padded, mine)
	all, err = n.gatherEqual(padded)
	for rank := range all {
		all[rank] = all[rank][:lengths[rank]]
	}
	return all, err
}

func (n *network) gatherEqual(mine []byte) ([][]byte, error) {
	all := make([]byte, len(mine)*int(n.wire.size))
	if err := check(C.wire_gather(address(mine), address(all), C.int(len(mine)))); err != nil {
		return nil, err
	}
	return slices.Collect(slices.Chunk(all, len(mine))), nil
}

func (n *network) Finish() (bool, error) {
	err := check(C.wire_finish())
	return n.wire.finished != 0, err
}

func (n *network) Close() error {
	close(n.finish)
	return <-n.closed
}
