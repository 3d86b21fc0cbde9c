package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// python is Debian's, like the other peers.
const python = "/usr/bin/python3"

func init() {
	if _, err := os.Stat("/usr/lib/python3/dist-packages/numpy"); err != nil {
		return
	}
	pythonQueue := side{name: "multiprocessing.Queue", measure: messages("multiprocessing")}
	addSuite(suite{name: "python", order: 4, rows: []row{
		{
			name: "python-frames", unit: unit{"/s", 1, higher}, ours: casement(longer(3, frames(queueLink))),
			rivals: []rival{{must: 3, sides: []side{
				{name: "Unix socket", measure: longer(3, frames(socketLink(0)))},
				{name: "Unix socket, large buffer", measure: longer(3, frames(socketLink(frameSize)))},
			}}},
		},
		{name: "python100", unit: perSecond, ours: casement(messages("pop")), rivals: []rival{{must: 3, sides: []side{pythonQueue}}}},
		{name: "python100-ack", unit: perSecond, ours: casement(messages("receive")), rivals: []rival{{must: 2, aim: 3, sides: []side{pythonQueue}}}},
		besideRedis("python-get", script("calls.py", "get"), 20, 40),
		besideRedis("python-incr", script("calls.py", "incr"), 20, 40),
		besideRedis("python-pop", script("calls.py", "pop"), 0, 0),
		besideRedis("python-get-1m", script("calls.py", "get-1m"), 3, 6),
		besideRedis("python-pop-1m", script("calls.py", "pop-1m"), 3, 6),
		besideRedis("c-get-1m", inC("get"), 3, 6),
		besideRedis("c-pop-1m", inC("pop"), 3, 6),
		besideRedis("python-in-1m", script("calls.py", "in-1m"), 10, 0),
		besideRedis("python-items", script("calls.py", "items"), 1, 3),
		{
			name: "python-array", unit: microseconds, ours: casement(script("workers.py", "array").on("casement")),
			rivals: []rival{{must: 20, sides: []side{{name: pythonQueue.name, measure: script("workers.py", "array").on("multiprocessing")}}}},
		},
		{
			name: "python-trickle", unit: microseconds, ours: casement(longer(2, script("workers.py", "trickle").on("casement"))),
			atMost: new(250e3), aimAt: 100e3, anyMode: true,
		},
		{
			name: "python-idle", unit: unit{"%", 1e7, lower}, ours: casement(longer(5, script("workers.py", "idle").on("casement"))),
			atMost: new(1e7), aimAt: 0.3e7, anyMode: true, rounds: 3,
		},
	}})
}

// installPackage installs ../python once, into the user's cache directory, where this process's children find it.
var installPackage = sync.OnceValue(func() error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	dir := filepath.Join(cache, "casement-bench", "python")
	pip := exec.Command(python, "-m", "pip", "install", "--no-build-isolation", "--no-index", "--upgrade", "--target", dir, "../python")
	if output, err := pip.CombinedOutput(); err != nil {
		return fmt.Errorf("installing the Python package, which needs bench/ as the working directory: %w: %s", err, output)
	}
	return os.Setenv("PYTHONPATH", dir)
})

// A pythonProgram returns the command of a program that takes a side and a time, and prints a figure.
type pythonProgram func() ([]string, error)

func script(name, workload string) pythonProgram {
	return func() ([]string, error) { return []string{python, "python/" + name, workload}, installPackage() }
}

// compileLarge links against the Python package's copy of the library.
var compileLarge = sync.OnceValues(func() (string, error) {
	if err := installPackage(); err != nil {
		return "", err
	}
	dir := filepath.Join(os.Getenv("PYTHONPATH"), "casement")
	cc := exec.Command("cc", "-O2", "-Wall", "-I../capi", "python/large.c", "-L"+dir, "-Wl,-rpath,"+dir, "-lcasement", "-o", dir+"/large")
	if output, err := cc.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return dir + "/large", nil
})

func inC(call string) pythonProgram {
	return func() ([]string, error) {
		program, err := compileLarge()
		return []string{program, call}, err
	}
}

func (p pythonProgram) on(side string, environment ...string) measurer {
	return longer(3, func(t trial) (float64, error) {
		command, err := p()
		if err != nil {
			return 0, err
		}
		return figureOf(t, slices.Concat([]string{"env"}, environment, command, []string{side}))
	})
}

func besideRedis(name string, p pythonProgram, must, aim float64) row {
	redis := besideServer("Redis", "redis-server", redisArguments, func(t trial, socket string) (float64, error) {
		return p.on("redis", redisSocket+"="+socket)(t)
	})
	return row{
		name: name, unit: microseconds, ours: casement(p.on("casement")), anyMode: true,
		rivals: []rival{{must: must, aim: aim, sides: []side{redis}}},
	}
}

// messages measures one way to pass 100 bytes between two Python processes.
func messages(way string) measurer {
	return longer(3, func(t trial) (float64, error) {
		if err := installPackage(); err != nil {
			return 0, err
		}
		return figureOf(t, []string{python, "python/messages.py", way})
	})
}

const (
	frameSize      = 1024 * 1024 * 3
	framesInFlight = 4
)

// A link takes frames to a Python worker, and brings back the sum of each one's words.
type link struct {
	io.Closer
	way     string   // for frames.py
	file    *os.File // the worker's end
	send    func(frame []byte) error
	receive func() (sum uint64, err error)
}

func queueLink() (link, error) {
	s, err := segment.Anonymous(1 << 30)
	if err != nil {
		return link{}, err
	}
	frames, framesErr := queue.Open[[]byte](s, "frames")
	sums, sumsErr := queue.Open[uint64](s, "sums")
	file, fileErr := s.File()
	return link{
		way: "casement", file: file, Closer: s,
		send:    func(frame []byte) error { return frames.Push(ctx, frame) },
		receive: func() (uint64, error) { return sums.Pop(ctx) },
	}, errors.Join(framesErr, sumsErr, fileErr)
}

// socketLink asks for a send buffer of this size, unless that is zero. Both ends block in the kernel.
func socketLink(buffer int) func() (link, error) {
	return func() (link, error) {
		pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		if err != nil {
			return link{}, err
		}
		if buffer > 0 && syscall.SetsockoptInt(pair[0], syscall.SOL_SOCKET, syscall.SO_SNDBUFFORCE, buffer) != nil {
			err = syscall.SetsockoptInt(pair[0], syscall.SOL_SOCKET, syscall.SO_SNDBUF, buffer) // all that is allowed without root
		}
		ours := os.NewFile(uintptr(pair[0]), "socket")
		return link{
			way: "socket", file: os.NewFile(uintptr(pair[1]), "socket"), Closer: ours,
			send: func(frame []byte) error {
				_, err := ours.Write(frame)
				return err
			},
			receive: func() (sum uint64, err error) {
				err = binary.Read(ours, binary.LittleEndian, &sum)
				return sum, err
			},
		}, err
	}
}

// frames measures the frames a second for which this process gets the right sum from a Python worker.
func frames(connect func() (link, error)) measurer {
	return func(t trial) (float64, error) {
		if err := installPackage(); err != nil {
			return 0, err
		}
		l, err := connect()
		if err != nil {
			return 0, err
		}
		defer l.Close()
		stop, err := startFrameWorker(l)
		if err != nil {
			return 0, err
		}
		defer stop()
		return passFrames(l, t.duration)
	}
}

func startFrameWorker(l link) (stop func(), err error) {
	defer l.file.Close()
	worker := exec.Command(python, "python/frames.py", l.way)
	worker.ExtraFiles = []*os.File{l.file}
	worker.Stderr, worker.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := worker.Start(); err != nil {
		return nil, err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = worker.Wait()
		_ = l.Close() // which ends a wait for a worker that has failed
	}()
	return func() {
		_ = worker.Process.Kill()
		<-ended
	}, nil
}

// passFrames times what follows a warm-up. A frame's first word is its number, and the rest never change.
func passFrames(l link, duration time.Duration) (perSecond float64, err error) {
	const warmUp = 50
	frame, restSum := make([]byte, frameSize), uint64(0)
	for at := 8; at < frameSize; at += 8 {
		binary.LittleEndian.PutUint64(frame[at:], uint64(at))
		restSum += uint64(at)
	}
	var begin time.Time
	for sent, done := uint64(0), uint64(0); ; done++ {
		for ; sent < done+framesInFlight; sent++ {
			binary.LittleEndian.PutUint64(frame, sent)
			if err := l.send(frame); err != nil {
				return 0, err
			}
		}
		sum, err := l.receive()
		switch {
		case err != nil:
			return 0, err
		case sum != done+restSum:
			return 0, fmt.Errorf("frame %d has the sum %d, and not %d", done, sum, done+restSum)
		case done == warmUp:
			begin = time.Now()
		case done > warmUp && time.Since(begin) >= duration:
			return float64(done-warmUp) / time.Since(begin).Seconds(), nil
		}
	}
}
