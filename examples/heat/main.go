// Heat lets heat spread over a square plate, of which each rank has a band of
// rows. A rank reads its neighbours' edge rows in place if they share its memory,
// and gets a copy if not. They stop when a reduction finds that no cell changes much.
// Rank 0 checks the result against a serial run, bit for bit, and draws it.
//
//	go run ./examples/heat -n 4 -o heat.png
//	go build -tags mpi ./examples/heat && mpiexec -n 4 ./heat -mpi
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"

	"github.com/casement/casement/window"
	"github.com/casement/casement/window/mpi"
)

var (
	ranks    = flag.Int("n", 0, "start this many ranks on this machine; 0 is to be one rank")
	useMPI   = flag.Bool("mpi", false, "be one rank of a job that mpiexec has started")
	indirect = flag.Bool("indirect", false, "use Get even within a node")
	side     = flag.Int("side", 256, "cells along each side of the plate")
	steps    = flag.Int("steps", 1000, "the most steps of time")
	epsilon  = flag.Float64("epsilon", 1e-4, "stop when no cell changes by more than this")
	output   = flag.String("o", "heat.png", "the picture to write")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := start(context.Background()); err != nil {
		log.Fatal("heat: ", err)
	}
}

func start(ctx context.Context) error {
	if *side < 1 || *side > 1<<15 || *steps < 0 || flag.NArg() > 0 || *useMPI && *ranks != 0 {
		return errors.New("give -side from 1 to 32768, -steps from 0, at most one of -n and -mpi, and no arguments")
	}
	if *ranks != 0 {
		return window.Launch(ctx, *ranks, func(int) *exec.Cmd {
			cmd := exec.Command(os.Args[0], append(os.Args[1:], "-n=0")...)
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			return cmd
		})
	}
	join := window.Join
	if *useMPI {
		join = mpi.Join
	}
	g, err := join(ctx)
	if err != nil {
		return err
	}
	return errors.Join(run(ctx, g, *side), g.Close())
}

// plate is a window in which each rank has its rows twice: for even steps and for odd.
type plate struct {
	*window.Window
	side, ranks int
}

// first returns a rank's first row.
func (p plate) first(rank int) int { return p.side * rank / p.ranks }

// row returns a row as it is at a step: the row itself if it is within reach, and
// otherwise a copy. Beyond the plate it is cold.
func (p plate) row(ctx context.Context, step, y int) (cells []float64, copied bool, err error) {
	if y < 0 || y >= p.side {
		return make([]float64, p.side), false, nil
	}
	owner := ((y+1)*p.ranks - 1) / p.side
	disp, length := (2*(y-p.first(owner))+step%2)*8*p.side, 8*p.side
	mem, direct := p.SharedQuery(owner)
	if direct {
		mem = mem[disp:][:length]
	} else {
		mem = make([]byte, length)
		if err := p.Get(ctx, owner, int64(disp), mem); err != nil {
			return nil, false, err
		}
	}
	cells, err = window.View[float64](mem)
	return cells, !direct, err
}

// rows returns a range of rows, and how many of them are copies.
func (p plate) rows(ctx context.Context, step, from, to int) (rows [][]float64, copies int, err error) {
	for y := from; y < to; y++ {
		row, copied, err := p.row(ctx, step, y)
		if err != nil {
			return nil, 0, err
		}
		rows = append(rows, row)
		if copied {
			copies++
		}
	}
	return rows, copies, nil
}

func run(ctx context.Context, g *window.Group, side int) error {
	var opts []window.Option
	if *indirect {
		opts = append(opts, window.WithoutDirectAccess())
	}
	p := plate{side: side, ranks: g.Size()}
	from, to := p.first(g.Rank()), p.first(g.Rank()+1)
	var err error
	p.Window, err = window.Allocate(ctx, g, int64(2*(to-from)*8*side), opts...)
	if err != nil {
		return err
	}
	step := 0
	for converged := false; !converged && step < *steps; step++ {
		now, _, err := p.rows(ctx, step, from-1, to+1)
		if err != nil {
			return err
		}
		next, _, err := p.rows(ctx, step+1, from, to)
		if err != nil {
			return err
		}
		change := []float64{advance(next, now, from)}
		if err := window.AllReduce(ctx, g, change, window.Max); err != nil { // which is a barrier too
			return err
		}
		converged = change[0] <= *epsilon
	}
	if g.Rank() == 0 {
		err = p.report(ctx, step)
	}
	return errors.Join(err, p.Free(ctx))
}

func (p plate) report(ctx context.Context, taken int) error {
	all, copies, err := p.rows(ctx, taken, 0, p.side)
	if err != nil {
		return err
	}
	if !slices.EqualFunc(all, serial(p.side, *steps, *epsilon), slices.Equal) {
		return errors.New("the result differs from that of a serial run")
	}
	if err := draw(*output, all); err != nil {
		return err
	}
	fmt.Printf("%d steps on %d ranks, %d of %d rows out of rank 0's reach: the same as a serial run; wrote %q\n",
		taken, p.ranks, copies, p.side, *output)
	return nil
}
