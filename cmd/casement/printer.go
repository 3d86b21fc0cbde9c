package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/typejson"
	"github.com/casement/casement/segment"
)

// printer turns the messages of a queue or a topic into lines of the standard output.
type printer struct {
	typ      *layout.Type
	framing  framing
	terminal bool    // whether the standard output is a terminal
	conduit  conduit // likewise
}

func newPrinter(typ *layout.Type, framing framing) printer {
	return printer{typ, framing, isTerminal(os.Stdout), conduitOf(os.Stdout)}
}

// conduit says whether a file is a pipe or a socket, which shows how much its reader has read.
type conduit uint8

const (
	noConduit conduit = iota
	pipe
	socket // a stream in the Unix domain, of which ksh93 and Node make their pipes
)

// cancelWithoutReader lets a command that is waiting, and so writes nothing, end with its reader.
func (p printer) cancelWithoutReader(cancel context.CancelCauseFunc) {
	if p.conduit == noConduit {
		return
	}
	go func() {
		for !readerGone(os.Stdout, time.Hour) {
		}
		cancel(signalled(syscall.SIGPIPE))
	}()
}

// appendLine appends a message and its end. After an error it returns dst as it was.
func (p printer) appendLine(dst, message []byte) (_ []byte, err error) {
	switch {
	case p.framing == jsonLines:
		dst, err = appendJSON(dst, p.typ, message)
	case p.terminal:
		dst = append(dst, shown(string(message))...)
	case bytes.IndexByte(message, p.framing.end()) < 0:
		dst = append(dst, message...)
	case p.framing == lines:
		err = fmt.Errorf("the next message, %.40q, contains a newline: take it with --null or --json", message)
	default:
		err = fmt.Errorf("the next message, %.40q, contains a NUL byte: take it with --json", message)
	}
	if err != nil {
		return dst, err
	}
	return append(dst, p.framing.end()), nil
}

// appendJSON is typejson's, for bytes from a segment.
func appendJSON(dst []byte, typ *layout.Type, stored []byte) ([]byte, error) {
	dst, err := typejson.Append(typ, dst, stored)
	if err != nil {
		return dst, fmt.Errorf("%w: a stored value: %w", segment.ErrCorrupt, err)
	}
	return dst, nil
}

// all is the count of a command that has no --count.
const all = math.MaxInt

// printFlags are the flags that pop and tail share.
type printFlags struct {
	queueFlags
	count int
}

func (f *printFlags) parse(cmd *cobra.Command, out *output) (_ framing, count int, err error) {
	count, err = countOf(cmd, f.count)
	if err != nil {
		return 0, 0, err
	}
	framing, err := f.framing(out)
	return framing, count, err
}

// countOf returns the value of --count, or all if the flag was not given.
func countOf(cmd *cobra.Command, count int) (int, error) {
	switch {
	case !cmd.Flags().Changed("count"):
		return all, nil
	case count < 0:
		return 0, usagef("--count %d: it must not be negative", count)
	}
	return count, nil
}

// source is a queue or a topic.
type source interface{ Wrap(error) error }

// printEach calls printNext until count messages are out or there are no more, and says how the command ends.
func printEach(ctx context.Context, from source, count int, printNext func(context.Context) error) error {
	for printed := 0; printed < count; printed++ {
		err := printNext(ctx)
		closed, empty := errors.Is(err, io.EOF), errors.Is(err, fault.ErrEmpty)
		switch {
		case (closed || empty) && count == all:
			return nil
		case closed:
			return from.Wrap(fmt.Errorf("%w, and empty after %d of %d messages", fault.ErrSendClosed, printed, count))
		case empty:
			return from.Wrap(fmt.Errorf("%w after %d of %d messages", err, printed, count))
		case errors.Is(err, syscall.EPIPE), errors.Is(err, syscall.ECONNRESET):
			return signalled(syscall.SIGPIPE)
		case errors.Is(err, context.Canceled):
			return context.Cause(ctx)
		case err != nil:
			return err
		}
	}
	return nil
}
