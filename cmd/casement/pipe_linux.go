package main

// A pipe carries an acknowledgement backwards. pop acknowledges a message once its line has left
// the pipe, and push takes a line out of the pipe only once it has pushed it. So if either fails
// or is killed between them, the message is in one queue or in both. A Unix socket does the same.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/sys"
)

func conduitOf(f *os.File) conduit {
	if info, err := f.Stat(); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		return pipe
	}
	domain, _ := unix.GetsockoptInt(int(f.Fd()), unix.SOL_SOCKET, unix.SO_DOMAIN) // which fails for what is no socket
	typ, _ := unix.GetsockoptInt(int(f.Fd()), unix.SOL_SOCKET, unix.SO_TYPE)
	if domain == unix.AF_UNIX && typ == unix.SOCK_STREAM {
		return socket
	}
	return noConduit
}

// isDrained reports whether all that has been written to a conduit has been read.
func isDrained(f *os.File, c conduit) (bool, error) {
	request := uint(unix.TIOCINQ)
	if c == socket {
		request = unix.TIOCOUTQ
	}
	unread, err := unix.IoctlGetUint32(int(f.Fd()), request)
	if err != nil || unread > 0 || c == pipe {
		return unread == 0, err
	}
	// A reader that closes a socket discards what it has not read, but first leaves an error at our end.
	// Fetching that error would clear it, and so hide it from other writers of the socket.
	polled := []unix.PollFd{{Fd: int32(f.Fd())}}
	_, err = unix.Poll(polled, 0)
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Poll(polled, 0)
	}
	if polled[0].Revents&unix.POLLERR != 0 {
		return false, unix.EPIPE
	}
	return true, err
}

// readerGone waits a while for the last reader of a conduit to close it.
func readerGone(f *os.File, patience time.Duration) bool {
	timeout := unix.NsecToTimespec(int64(patience))
	n, _ := unix.Ppoll([]unix.PollFd{{Fd: int32(f.Fd())}}, &timeout, nil)
	return n > 0
}

// awaitRead waits until all that is in a conduit has been read. The kernel has no
// event for that, so it polls, eagerly at first.
func awaitRead(ctx context.Context, f *os.File, c conduit) error {
	const yields, longest = 200, 10 * time.Millisecond
	var ended error
	for looks, pause := 0, 50*time.Microsecond; ; looks++ {
		if drained, err := isDrained(f, c); err != nil || drained {
			return err
		}
		switch {
		case ended != nil: // the pipe has been checked once more since
			return ended
		case looks < yields:
			sys.Yield()
		case readerGone(f, pause):
			ended = unix.EPIPE
		default:
			ended, pause = ctx.Err(), min(pause+pause/2, longest)
		}
	}
}

// peekIfPipe returns a reader of f. If f is a conduit, what each Read returns stays in f until the next Read.
func peekIfPipe(f *os.File) (io.Reader, error) {
	from := int(f.Fd())
	switch conduitOf(f) {
	case socket:
		return &peeker{pipe: f, peek: func(b []byte) (int, error) {
			n, _, err := unix.Recvfrom(from, b, unix.MSG_PEEK)
			return n, err
		}}, nil
	case pipe:
		copyOut, copyIn, err := os.Pipe()
		return &peeker{pipe: f, peek: func(b []byte) (int, error) {
			n, err := unix.Tee(from, int(copyIn.Fd()), len(b), 0) // which copies to the second pipe
			if err != nil {
				return 0, err
			}
			return io.ReadFull(copyOut, b[:n])
		}}, err
	default:
		return f, nil
	}
}

// peeker reads a conduit, and consumes only what it is asked to read past.
type peeker struct {
	pipe   *os.File
	peek   func([]byte) (int, error) // as read(2), but it consumes nothing
	peeked []byte                    // what the last Read returned
}

func (p *peeker) Read(b []byte) (int, error) {
	if err := p.consume(b); err != nil {
		return 0, err
	}
	n, err := p.awaitAndPeek(b)
	if err != nil {
		return 0, fmt.Errorf("reading the input: %w", err)
	}
	if n == 0 {
		return 0, io.EOF
	}
	p.peeked = append(p.peeked, b[:n]...)
	return n, nil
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

// awaitAndPeek waits for the conduit to have something, or to end.
func (p *peeker) awaitAndPeek(b []byte) (int, error) {
	for {
		n, err := p.peek(b)
		if errors.Is(err, unix.EAGAIN) { // whoever made the pipe has made it non-blocking
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(p.pipe.Fd()), Events: unix.POLLIN}}, -1)
			if err == nil {
				continue
			}
		}
		if !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}
