package main

// A pipe carries an acknowledgement backwards. pop acknowledges a message once its line has left
// the pipe, and push takes a line out of the pipe only once it has pushed it. So if either fails
// or is killed between them, the message is in one queue or in both.

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/sys"
)

// readerGone waits a while for the last reader of a pipe to close it.
func readerGone(pipe *os.File, patience time.Duration) bool {
	timeout := unix.NsecToTimespec(int64(patience))
	n, _ := unix.Ppoll([]unix.PollFd{{Fd: int32(pipe.Fd())}}, &timeout, nil)
	return n > 0
}

// awaitRead waits until all that is in a pipe has been read. The kernel has no
// event for that, so it polls, eagerly at first.
func awaitRead(ctx context.Context, pipe *os.File) error {
	const yields, longest = 200, 10 * time.Millisecond
	var ended error
	for looks, pause := 0, 50*time.Microsecond; ; looks++ {
		if unread, err := unix.IoctlGetUint32(int(pipe.Fd()), unix.TIOCINQ); err != nil || unread == 0 {
			return err
		}
		switch {
		case ended != nil: // the pipe has been checked once more since
			return ended
		case looks < yields:
			sys.Yield()
		case readerGone(pipe, pause):
			ended = unix.EPIPE
		default:
			ended, pause = ctx.Err(), min(pause+pause/2, longest)
		}
	}
}

// peekIfPipe returns a reader of f. If that is a pipe, what each Read returns stays in it until the next.
func peekIfPipe(f *os.File) (io.Reader, error) {
	info, err := f.Stat()
	if err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return f, err
	}
	p := &peeker{pipe: f}
	p.copyOut, p.copyIn, err = os.Pipe()
	return p, err
}

// peeker reads a pipe through tee(2), which copies to a second pipe and consumes nothing.
type peeker struct {
	pipe            *os.File
	copyIn, copyOut *os.File
	peeked          []byte // what the last Read returned
}

func (p *peeker) Read(b []byte) (int, error) {
	if err := p.consume(b); err != nil {
		return 0, err
	}
	n, err := p.tee(len(b))
	if err != nil {
		return 0, os.NewSyscallError("tee", err)
	}
	if n == 0 {
		return 0, io.EOF
	}
	n, err = io.ReadFull(p.copyOut, b[:n])
	p.peeked = append(p.peeked, b[:n]...)
	return n, err
}

// consume takes what was peeked out of the pipe, by way of scratch.
func (p *peeker) consume(scratch []byte) error {
	for expected := p.peeked; len(expected) > 0; {
		n, err := p.pipe.Read(scratch[:min(len(scratch), len(expected))])
		if errors.Is(err, io.EOF) || !bytes.Equal(scratch[:n], expected[:n]) {
			return errors.New("another process is reading the same pipe, so lines may have been lost or pushed twice")
		}
		if err != nil {
			return err
		}
		expected = expected[n:]
	}
	p.peeked = p.peeked[:0]
	return nil
}

// tee waits for the pipe to have something or to end, and copies up to most bytes of it.
func (p *peeker) tee(most int) (int, error) {
	from := p.pipe.Fd()
	for {
		n, err := unix.Tee(int(from), int(p.copyIn.Fd()), most, 0)
		if errors.Is(err, unix.EAGAIN) { // whoever made the pipe has made it non-blocking
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(from), Events: unix.POLLIN}}, -1)
			if err == nil {
				continue
			}
		}
		if !errors.Is(err, unix.EINTR) {
			return int(n), err
		}
	}
}
