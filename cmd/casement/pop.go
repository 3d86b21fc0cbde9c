package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/fault"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/segment"
)

func newPop(out *output) *cobra.Command {
	var flags queueFlags
	var count int
	cmd := &cobra.Command{
		Use:   "pop NAME QUEUE",
		Short: "Take messages from a queue and print each as a line",
		Long: `Take messages from a queue of string or []byte, or from one that has a codec,
and print each as a line, until the queue is closed and empty. With --json the
queue may be of any type.

A message leaves the queue only once it has been written and, if the output is
a pipe, read. So "pop | head -1" takes one message.

A message that contains a newline stays in the queue, and pop fails: take it
with --null or --json.

If --count is not reached, the status is 7 for a closed queue, and 6 for an
empty one with --no-wait.`,
		Example: `  casement pop jobs done
  casement pop --no-wait --json jobs failed > failed.jsonl
  while job=$(casement pop -n 1 jobs todo); do gzip "$job"; done`,
		Args:              arguments(cobra.ExactArgs(2)),
		ValidArgsFunction: completeObject(iqueue.Kind),
		RunE: func(cmd *cobra.Command, args []string) error {
			framing, err := flags.framing(out)
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("count") {
				count = all
			} else if count < 0 {
				return usagef("--count %d: it must not be negative", count)
			}
			return useQueue("casement pop", args[0], args[1], func(_ *segment.Segment, q *iqueue.Raw) error {
				if framing != jsonLines && !q.Type().IsBytes() {
					return notBytes(q, "; --json prints any type")
				}
				p := popper{queue: q, framing: framing, wait: !flags.noWait}
				return p.pop(cmd.Context(), count)
			})
		},
	}
	cmd.Flags().IntVarP(&count, "count", "n", 0, "stop after `N` messages")
	flags.register(cmd, "stop when the queue is empty")
	return cmd
}

// all is the count of a pop that has none.
const all = math.MaxInt

type popper struct {
	queue          *iqueue.Raw
	framing        framing
	wait           bool
	terminal, pipe bool // whether the standard output is one
	line           []byte
	writing        atomic.Bool // a write to the standard output is in progress
}

func (p *popper) pop(ctx context.Context, count int) error {
	// Between writing a message and acknowledging it, a death would have it delivered twice.
	ctx, cancel := untilSignal(ctx)
	defer cancel(nil)
	signal.Ignore(syscall.SIGPIPE)
	defer context.AfterFunc(ctx, func() { p.abandonWrite(context.Cause(ctx)) })()
	info, err := os.Stdout.Stat()
	if err != nil {
		return err
	}
	p.terminal = isTerminal(os.Stdout)
	p.pipe = info.Mode()&fs.ModeNamedPipe != 0
	if p.pipe {
		go func() {
			for !readerGone(os.Stdout, time.Hour) {
			}
			cancel(signalled(syscall.SIGPIPE))
		}()
	}
	for taken := 0; taken < count; taken++ {
		err := p.deliver(ctx)
		closed, empty := errors.Is(err, io.EOF), errors.Is(err, fault.ErrEmpty)
		switch {
		case (closed || empty) && count == all:
			return nil
		case closed:
			return p.queue.Wrap(fmt.Errorf("%w, and empty after %d of %d messages", fault.ErrSendClosed, taken, count))
		case empty:
			return p.queue.Wrap(fmt.Errorf("%w after %d of %d messages", err, taken, count))
		case errors.Is(err, syscall.EPIPE):
			return signalled(syscall.SIGPIPE)
		case errors.Is(err, context.Canceled):
			return context.Cause(ctx)
		case err != nil:
			return err
		}
	}
	return nil
}

// abandonWrite ends the process if a signal has come and a write is stuck.
func (p *popper) abandonWrite(cause error) {
	by, ok := errors.AsType[signalled](cause)
	if !ok {
		return
	}
	for {
		time.Sleep(250 * time.Millisecond)
		if p.writing.Load() {
			by.die()
		}
	}
}

// deliver moves one message to the output. After an error it is still held, and
// closing the queue gives it back.
func (p *popper) deliver(ctx context.Context) error {
	taken, err := p.queue.Take(ctx, iqueue.Lease|iqueue.WaitIf(p.wait), 1)
	if err != nil {
		return err
	}
	var delivery iqueue.Delivery
	taken.Deliver(&delivery)
	formatErr := p.format(taken.Bytes())
	taken.Done()
	if formatErr != nil {
		return p.queue.Wrap(formatErr)
	}
	p.writing.Store(true)
	_, err = os.Stdout.Write(append(p.line, p.framing.end()))
	p.writing.Store(false)
	if err != nil {
		return err
	}
	if p.pipe {
		if err := awaitRead(ctx, os.Stdout); err != nil {
			return err
		}
	}
	return delivery.Ack()
}

func (p *popper) format(message []byte) (err error) {
	switch {
	case p.framing == jsonLines:
		p.line, err = p.queue.Type().AppendJSON(p.line[:0], message)
		if err != nil {
			return fmt.Errorf("%w: a message: %w", segment.ErrCorrupt, err)
		}
	case p.terminal:
		p.line = append(p.line[:0], shown(string(message))...)
	case bytes.IndexByte(message, p.framing.end()) < 0:
		p.line = append(p.line[:0], message...)
	case p.framing == lines:
		return fmt.Errorf("the next message, %.40q, contains a newline: take it with --null or --json", message)
	default:
		return fmt.Errorf("the next message, %.40q, contains a NUL byte: take it with --json", message)
	}
	return nil
}
