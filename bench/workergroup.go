package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/segment"
)

const (
	segmentCeiling = 16 << 30
	grace          = time.Minute // for workers to start, and to finish once time is up
)

// A job is what a worker process runs. Workers are this program started again, so jobs are made while it
// initialises and have the same numbers in every process.
type job int

var jobs []func(*worker)

func newJob(body func(*worker)) job {
	jobs = append(jobs, body)
	return job(len(jobs) - 1)
}

// A workerGroup is some worker processes that start together and end together.
type workerGroup struct {
	job       job
	processes int
	env       []string
}

func newWorkerGroup(processes int, body func(*worker)) workerGroup {
	return workerGroup{job: newJob(body), processes: processes}
}

// rate measures operations a second.
func (g workerGroup) rate(t trial) (float64, error) {
	o, err := g.run(t)
	return o.ops / o.elapsed.Seconds(), err
}

// cost measures nanoseconds an operation, over all the workers.
func (g workerGroup) cost(t trial) (float64, error) {
	o, err := g.run(t)
	return float64(o.elapsed) / o.ops, err
}

// figure returns what a worker passed to report.
func (g workerGroup) figure(t trial) (float64, error) {
	o, err := g.run(t)
	return o.figure, err
}

// longer stretches a measurement's timed run.
func longer(times time.Duration, measure measurer) measurer {
	return func(t trial) (float64, error) {
		t.duration *= times
		return measure(t)
	}
}

type outcome struct {
	ops     float64
	elapsed time.Duration // from the common start to the last finish
	figure  float64
}

func (g workerGroup) run(t trial) (outcome, error) {
	s, err := newLauncher(g, t)
	if err != nil {
		return outcome{}, err
	}
	defer s.close()
	if err := s.launchAll(); err != nil {
		return outcome{}, err
	}
	if err := s.await("start", func() bool { return int(s.ready.Load()) == g.processes }); err != nil {
		return outcome{}, err
	}
	t.probe()
	s.started.Store(true)
	if err := s.await("start", func() bool { return s.begin.Load() != 0 }); err != nil {
		return outcome{}, err
	}
	time.Sleep(time.Duration(s.begin.Load()) + t.duration - now())
	s.timeUp.Store(true)
	if err := s.await("finish", func() bool { return int(s.finished.Load()) == g.processes }); err != nil {
		return outcome{}, err
	}
	t.probe()
	s.mayExit.Store(true)
	if err := s.await("exit", s.allExited); err != nil {
		return outcome{}, err
	}
	if s.ops.Load() == 0 || s.count.Load() != 0 || s.sum.Load() != 0 {
		return outcome{}, fmt.Errorf("after %d operations the count is off by %d and the checksum by %#x",
			s.ops.Load(), int64(s.count.Load()), s.sum.Load())
	}
	return outcome{float64(s.ops.Load()), time.Duration(s.end.Load() - s.begin.Load()), s.figure}, nil
}

// A launcher is a worker group's processes and what they inherit: the control block, a new segment, a socket pair and two pipes.
type launcher struct {
	*control
	group   workerGroup
	trial   trial
	files   [inheritedFiles]*os.File
	unmap   func()
	workers []*child // nil where none runs
}

type child struct {
	process *os.Process
	exited  chan struct{}
	err     error // set before exited is closed
}

func newLauncher(g workerGroup, t trial) (*launcher, error) {
	s := &launcher{group: g, trial: t, workers: make([]*child, g.processes), unmap: func() {}}
	if err := s.openFiles(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *launcher) openFiles() error {
	fd, err := unix.MemfdCreate("control", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	s.files[controlFile] = os.NewFile(uintptr(fd), "control")
	s.control, s.unmap = mapControl(fd)

	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	for i, fd := range pair {
		s.files[socketFiles+i] = os.NewFile(uintptr(fd), "socket")
	}

	for i := pipeFiles; i < inheritedFiles; i += 2 {
		var ends [2]int
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			return os.NewSyscallError("pipe2", err)
		}
		s.files[i], s.files[i+1] = os.NewFile(uintptr(ends[0]), "pipe"), os.NewFile(uintptr(ends[1]), "pipe")
	}

	seg, err := newSegment(s.trial.segmentDir)
	if err != nil {
		return err
	}
	s.files[segmentFile], err = seg.File()
	return errors.Join(err, seg.Close())
}

// newSegment returns one that has no name, in a directory's file system if one is given.
func newSegment(dir string) (*segment.Segment, error) {
	if dir == "" {
		return segment.Anonymous(segmentCeiling)
	}
	path := fmt.Sprintf("%s/casement-bench-%d", dir, os.Getpid())
	s, err := segment.Create(path, segmentCeiling, segment.WithLogger(slog.New(slog.DiscardHandler))) // it would log the removal
	if err != nil {
		return nil, err
	}
	return s, segment.Remove(path)
}

func (s *launcher) launchAll() error {
	for i := range s.workers {
		if err := s.launch(i); err != nil {
			return err
		}
	}
	return nil
}

func (s *launcher) launch(index int) error {
	t := s.trial
	assignment, err := json.Marshal(assignment{s.group.job, index, s.group.processes, t.duration, t.quick, t.profile})
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, workerCommand, string(assignment))
	cmd.Env = append(os.Environ(), s.group.env...)
	cmd.Stderr, cmd.ExtraFiles = os.Stderr, s.files[:]
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	c := &child{process: cmd.Process, exited: make(chan struct{})}
	go func() {
		c.err = cmd.Wait()
		close(c.exited)
	}()
	s.workers[index] = c
	return nil
}

// kill sends a worker SIGKILL and waits until it is gone.
func (s *launcher) kill(index int) {
	if c := s.workers[index]; c != nil {
		_ = c.process.Kill() // fails only if it has exited
		<-c.exited
		s.workers[index] = nil
	}
}

// reap forgets the workers that have exited, and reports one that failed.
func (s *launcher) reap() error {
	for i, c := range s.workers {
		if c == nil {
			continue
		}
		select {
		case <-c.exited:
			s.workers[i] = nil
			if c.err != nil {
				return fmt.Errorf("worker %d: %w", i, c.err)
			}
		default:
		}
	}
	return nil
}

func (s *launcher) allExited() bool {
	for _, c := range s.workers {
		if c != nil {
			return false
		}
	}
	return true
}

// poll says whether done came true in the time given.
func (s *launcher) poll(limit time.Duration, done func() bool) (bool, error) {
	for deadline := now() + limit; now() < deadline; {
		time.Sleep(2 * time.Millisecond)
		if err := s.reap(); err != nil {
			return false, err
		}
		if done() {
			return true, nil
		}
	}
	return false, nil
}

// await is poll for what must happen. Workers that hang are made to print their stacks.
func (s *launcher) await(what string, done func() bool) error {
	ok, err := s.poll(grace, done)
	if ok || err != nil {
		return err
	}
	for _, c := range s.workers[:min(len(s.workers), maxSpinning)] {
		if c != nil && c.process.Signal(syscall.SIGQUIT) == nil {
			<-c.exited
		}
	}
	return fmt.Errorf("the workers did not %s within %v", what, grace)
}

func (s *launcher) close() {
	for i := range s.workers {
		s.kill(i)
	}
	s.unmap()
	for _, f := range s.files {
		if f != nil {
			f.Close()
		}
	}
}
