package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/casement/casement/segment"
)

// ahead is how many jobs may be pushed but not yet printed. It keeps the list short behind one slow file.
const ahead = 256

type parent struct {
	shared
	report
	kills           atomic.Int64 // workers that were killed, by us or by anyone else
	pushed, printed int
}

func run(dir string, workers, kills int) error {
	// An anonymous segment goes with its last user, so there is nothing to clean up, even after Ctrl-C.
	seg, err := segment.Anonymous(1 << 30)
	if err != nil {
		return err
	}
	defer seg.Close()
	p := parent{report: newReport()}
	p.shared, err = open(seg)
	if err != nil {
		return err
	}
	p.board.ToKill.Store(int64(kills))

	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	var supervisors sync.WaitGroup
	for range workers {
		supervisors.Go(func() {
			if err := p.supervise(ctx); err != nil {
				fail(fmt.Errorf("worker: %w", err))
			}
		})
	}
	if err := p.checksum(ctx, dir); err != nil {
		fail(err)
	}
	supervisors.Wait()
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return p.summarize(p.kills.Load(), p.board.Redeliveries.Load())
}

// supervise runs a worker, and starts it again whenever it is killed.
func (p *parent) supervise(ctx context.Context) error {
	file, err := p.seg.File()
	if err != nil {
		return err
	}
	defer file.Close()
	for {
		cmd := exec.CommandContext(ctx, "/proc/self/exe")
		cmd.Args = []string{os.Args[0], "(worker)"}
		cmd.Env = append(os.Environ(), workerVariable+"=1")
		cmd.ExtraFiles = []*os.File{file}
		cmd.Stderr = os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // it dies with us
		busy, err := cmd.StdoutPipe()
		if err != nil {
			return err
		}
		if err := cmd.Start(); err != nil {
			return err
		}
		n, _ := busy.Read(make([]byte, 8))
		if n > 0 { // else it has ended
			_ = cmd.Process.Kill()
		}
		err = cmd.Wait()
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
			return err
		}
		p.kills.Add(1)
	}
}

func (p *parent) checksum(ctx context.Context, dir string) error {
	info, err := os.Stat(dir) // follows DIR if it is a link; links below it are passed over
	switch {
	case err != nil:
		return fmt.Errorf("%q: %s", dir, failure(dir, err).Err)
	case !info.IsDir() && !info.Mode().IsRegular():
		return fmt.Errorf("%q: neither a directory nor a regular file", dir)
	}
	if err := p.walk(ctx, dir, info.Mode()); err != nil {
		return err
	}
	if err := p.printUpTo(ctx, p.pushed); err != nil {
		return err
	}
	return p.jobs.CloseSend() // the workers get io.EOF once every job is acknowledged
}

// walk pushes a job per regular file. Paths start with DIR as it was typed, like find's.
func (p *parent) walk(ctx context.Context, path string, mode fs.FileMode) error {
	if mode.IsRegular() {
		if err := p.jobs.Push(ctx, job{p.pushed, path}); err != nil {
			return err
		}
		p.pushed++
		return p.printUpTo(ctx, p.pushed-ahead)
	}
	if !mode.IsDir() {
		return nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		p.complain(failure(path, err))
	}
	for _, e := range entries {
		if err := p.walk(ctx, strings.TrimSuffix(path, "/")+"/"+e.Name(), e.Type()); err != nil {
			return err
		}
	}
	return nil
}

// printUpTo prints results in order until n have been printed, waiting for them as it must.
func (p *parent) printUpTo(ctx context.Context, n int) error {
	for p.printed < n {
		var number int
		var r result
		var readErr error
		err := p.board.Stored.Wait(ctx, p.seg, func() (ready bool) {
			readErr = p.results.Range(func(k int, v result) bool {
				number, r, ready = k, v, k <= p.printed
				return false // only the lowest matters
			})
			return ready || readErr != nil
		})
		if err := errors.Join(err, readErr); err != nil {
			return err
		}
		if _, _, err := p.results.LoadAndDelete(number); err != nil {
			return err
		}
		if number < p.printed {
			continue // a repeated job has stored a result that we had printed already
		}
		if err := p.print(r); err != nil {
			return err
		}
		p.printed++
	}
	return nil
}
