package main

import (
	"errors"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// What a Go program has without any library: a Unix socket or a pipe between processes, and a channel within one.

const channelCapacity = 1024

// A blockingFile is an end of a socket pair or of a pipe, used through blocking system calls.
type blockingFile int

func socketEnd(end int) blockingFile { return blockingFile(firstInherited + socketFiles + end) }

func (s blockingFile) Read(b []byte) (int, error) {
	n, err := unix.Read(int(s), b)
	for errors.Is(err, unix.EINTR) {
		n, err = unix.Read(int(s), b)
	}
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (s blockingFile) Write(b []byte) (int, error) {
	n, err := unix.Write(int(s), b)
	for errors.Is(err, unix.EINTR) {
		n, err = unix.Write(int(s), b)
	}
	return n, err
}

// A socketPipe sends each message as a packet, from the first end to the second.
type socketPipe struct{ size int }

func (p socketPipe) produce(c *control, producer int, limit uint64) (n, sum uint64) {
	b := make([]byte, p.size)
	for ; n < limit && c.more(); n++ {
		v := valueOf(producer, n)
		fillWords(wordsIn(b), v)
		_, err := socketEnd(0).Write(b)
		must(err)
		sum += sumOf(v, uint64(p.size/8))
	}
	return n, sum
}

func (p socketPipe) consume(limit uint64) (n, sum uint64) {
	b := make([]byte, p.size)
	for ; n < limit; n++ {
		if _, err := socketEnd(1).Read(b); ended(err) {
			break
		}
		sum += sumWords(wordsIn(b))
	}
	return n, sum
}

func (socketPipe) CloseSend() error { return unix.Shutdown(int(socketEnd(0)), unix.SHUT_WR) }

func socketStream(size, pairs int) side {
	open := func(*worker) pipe { return socketPipe{size} }
	return side{name: "Unix socket", measure: stream{open: open, pairs: pairs, warmUp: 1024}.workerGroup().rate}
}

// A fileConn exchanges words over a socket, or over two pipes.
type fileConn struct {
	io.ReadWriter
	buffer []byte
}

func (l fileConn) send(v uint64) {
	wordsIn(l.buffer)[0] = v
	_, err := l.Write(l.buffer)
	must(err)
}

func (l fileConn) receive() uint64 {
	_, err := l.Read(l.buffer)
	must(err)
	return wordsIn(l.buffer)[0]
}

// socketSides measures with each way that a Go program can wait on a socket: in the kernel, and in the runtime's
// poller. The second is not pinned, because a goroutine locked to a thread wakes slowly from the poller.
func socketSides(measure func(open func(*worker) conn) measurer) []side {
	blocking := func(w *worker) conn {
		w.pin()
		return fileConn{socketEnd(w.Index), make([]byte, 8)}
	}
	polled := func(w *worker) conn {
		f := os.NewFile(uintptr(socketEnd(w.Index)), "socket")
		defer f.Close()
		conn, err := net.FileConn(f)
		must(err)
		return fileConn{conn, make([]byte, 8)}
	}
	return []side{
		{name: "Unix socket (blocking)", measure: measure(blocking)},
		{name: "Unix socket (net.Conn)", measure: measure(polled)},
	}
}

// pipeSides is socketSides for pipes.
func pipeSides(measure func(open func(*worker) conn) measurer) []side {
	type ends struct {
		io.Reader
		io.Writer
	}
	descriptors := func(w *worker) (in, out int) {
		const first = firstInherited + pipeFiles
		return first + 2*w.Index, first + 2*(1-w.Index) + 1
	}
	blocking := func(w *worker) conn {
		w.pin()
		in, out := descriptors(w)
		return fileConn{ends{blockingFile(in), blockingFile(out)}, make([]byte, 8)}
	}
	polled := func(w *worker) conn {
		in, out := descriptors(w)
		must(unix.SetNonblock(in, true))
		return fileConn{ends{os.NewFile(uintptr(in), "pipe"), blockingFile(out)}, make([]byte, 8)}
	}
	return []side{
		{name: "pipe (blocking)", measure: measure(blocking)},
		{name: "pipe (os.File)", measure: measure(polled)},
	}
}

// A channelConn leads back to itself.
type channelConn chan uint64

func (c channelConn) send(v uint64)   { c <- v }
func (c channelConn) receive() uint64 { return <-c }

const channelName = "Go channel (one process)"

// channelStream sends arrays of words by value between goroutines.
func channelStream[M any](pairs int) side {
	return side{name: channelName, measure: newWorkerGroup(1, func(w *worker) {
		ch := make(chan M, channelCapacity)
		w.start()
		w.together(2*pairs, func(g int) totals {
			var m M
			var n, sum uint64
			if g >= pairs {
				for m = range ch {
					n, sum = n+1, sum+sumWords(wordsOf(&m))
				}
				return consumed(n, sum)
			}
			for words := wordsOf(&m); w.more(); n++ {
				v := valueOf(g, n)
				fillWords(words, v)
				ch <- m
				sum += sumOf(v, uint64(len(words)))
			}
			if int(w.producersDone.Add(1)) == pairs {
				close(ch)
			}
			return produced(n, sum)
		})
		w.finish(totals{})
	}).rate}
}

func channelPingPong() side {
	return side{name: channelName, measure: newWorkerGroup(1, func(w *worker) {
		ping, pong := make(chan uint64, channelCapacity), make(chan uint64, channelCapacity)
		go func() {
			for v := range ping {
				pong <- v
			}
		}()
		w.start()
		var n uint64
		for ; w.more(); n++ {
			ping <- valueOf(0, n)
			check(<-pong == valueOf(0, n), "wrong echo")
		}
		w.finish(totals{ops: n})
	}).cost}
}
