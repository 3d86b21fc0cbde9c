// Ranklist builds one linked list out of the memory of all its ranks. Each looks
// for primes, and appends its finds by compare-and-swap on a global
// pointer. Rank 0 then walks the list, and checks it against a serial search.
//
//	go run ./examples/ranklist -n 4
//	go build -tags mpi ./examples/ranklist && mpiexec -n 4 ./ranklist -mpi
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/big"
	"os"
	"os/exec"
	"slices"
	"unsafe"

	"github.com/casement/casement/window"
	"github.com/casement/casement/window/mpi"
)

type element struct {
	Prime int64
	Next  window.Ptr[element]
}

const elementSize = int64(unsafe.Sizeof(element{}))

func nextOf(p window.Ptr[element]) window.Ptr[window.Ptr[element]] {
	return window.Field[window.Ptr[element]](p, unsafe.Offsetof(element{}.Next))
}

func main() {
	ranks := flag.Int("n", 0, "start this many ranks on this machine; 0 is to be one rank")
	useMPI := flag.Bool("mpi", false, "be one rank of a job that mpiexec has started")
	below := flag.Int64("below", 10_000, "find the primes below this")
	flag.Parse()
	log.SetFlags(0)

	ctx, join := context.Background(), window.Join
	if *useMPI {
		join = mpi.Join
	}
	var err error
	if *below < 0 || *below > 1e9 || flag.NArg() > 0 || *useMPI && *ranks != 0 {
		err = errors.New("usage: ranklist [-n RANKS | -mpi] [-below N], with N from 0 to 1000000000")
	} else if *ranks != 0 {
		err = window.Launch(ctx, *ranks, func(int) *exec.Cmd {
			cmd := exec.Command(os.Args[0], fmt.Sprint("-below=", *below))
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			return cmd
		})
	} else if g, failure := join(ctx); failure != nil {
		err = failure
	} else {
		err = errors.Join(run(ctx, g, *below), g.Close())
	}
	if err != nil {
		log.Fatal("ranklist: ", err)
	}
}

func primes(from, to int64) (found []int64) {
	for n := from; n < to; n++ {
		if big.NewInt(n).ProbablyPrime(0) { // exact below 2^64
			found = append(found, n)
		}
	}
	return found
}

func run(ctx context.Context, g *window.Group, below int64) error {
	rank, size := int64(g.Rank()), int64(g.Size())
	mine := primes(below*rank/size, below*(rank+1)/size)

	// Each part holds a spare element, which on rank 0 is the head, and then its rank's elements.
	w, err := window.Allocate(ctx, g, int64(1+len(mine))*elementSize)
	if err != nil {
		return err
	}
	head, err := window.At[element](w, 0, 0)
	if err != nil {
		return err
	}
	last := head
	for i, prime := range mine {
		p, err := window.At[element](w, g.Rank(), int64(1+i)*elementSize)
		if err != nil {
			return err
		}
		if err := p.Put(ctx, w, element{Prime: prime}); err != nil {
			return err
		}
		// A swap that fails finds the next element, so this also walks to the end.
		for !last.IsNil() {
			last, err = window.CompareAndSwapPtr(ctx, w, nextOf(last), 0, p)
			if err != nil {
				return err
			}
		}
		last = p
	}
	if err := w.Fence(ctx); err != nil {
		return err
	}
	if g.Rank() == 0 {
		err = verify(ctx, g, w, head, primes(0, below))
	}
	return errors.Join(err, w.Free(ctx))
}

func verify(ctx context.Context, g *window.Group, w *window.Window, head window.Ptr[element], want []int64) error {
	var got []int64
	far := 0
	for p := head; !p.IsNil(); {
		e, err := p.Get(ctx, w)
		if err != nil {
			return err
		}
		if _, direct := w.SharedQuery(p.Rank()); !direct {
			far++
		}
		got, p = append(got, e.Prime), e.Next
	}
	got = slices.Sorted(slices.Values(got[1:]))
	if !slices.Equal(got, want) {
		return fmt.Errorf("the list's %d numbers are not the %d primes of a serial search", len(got), len(want))
	}
	fmt.Printf("%d primes from %d ranks, %d of them on other nodes: the same as a serial search\n", len(got), g.Size(), far)
	return nil
}
