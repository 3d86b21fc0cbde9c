package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/segment"
)

func newPop(out *output) *cobra.Command {
	var flags printFlags
	cmd := &cobra.Command{
		Use:   "pop NAME QUEUE",
		Short: "Take messages from a queue and print each as a line",
		Long: `Take messages from a queue of string or []byte, or from one that has a codec,
and print each as a line, until the queue is closed and empty. With --json the
queue may be of any type.

A message leaves the queue only once it has been written and, if the output is
a pipe or a Unix socket, read. So "pop | head -1" takes one message.

A message that contains a newline stays in the queue, and pop fails: take it
with --null or --json.

If --count is not reached, the status is 7 for a closed queue, and 6 for an
empty one with --no-wait.`,
		Example: `  casement pop jobs done
  casement pop --no-wait --json jobs failed > failed.jsonl
  while job=$(casement pop -n 1 jobs todo); do gzip "$job"; done`,
		Args:              arguments(cobra.ExactArgs(2)),
		ValidArgsFunction: completeObject(only(iqueue.Kind)),
		RunE: func(cmd *cobra.Command, args []string) error {
			framing, count, err := flags.parse(cmd, out)
			if err != nil {
				return err
			}
			if err := requireOutput(); err != nil {
				return err
			}
			return useQueue("casement pop", args[0], args[1], func(_ *segment.Segment, q *iqueue.Raw) error {
				if framing != jsonLines && !q.Type().IsBytes() {
					return q.Wrap(notBytes(q.Type(), "; --json prints any type"))
				}
				p := popper{printer: newPrinter(q.Type(), framing), queue: q, wait: !flags.noWait, isToFile: isRegular(os.Stdout)}
				return p.pop(cmd.Context(), count)
			})
		},
	}
	cmd.Flags().IntVarP(&flags.count, "count", "n", 0, "stop after `N` messages")
	flags.register(cmd, "stop when the queue is empty")
	return cmd
}

type popper struct {
	printer
	queue          *iqueue.Raw
	wait, isToFile bool
	pending        []byte      // whole lines
	held           []heldLine  // their messages
	writing        atomic.Bool // a write to the standard output is in progress
}

// heldLine is a message whose line ends at an index of what is pending.
type heldLine struct {
	delivery iqueue.Delivery
	end      int
}

// mostHeld is how many messages share a write to a file. The reader of a pipe gets one at a time, since it may read ahead.
const mostHeld = 64

func (p *popper) pop(ctx context.Context, count int) error {
	// Between writing a message and acknowledging it, a death would have it delivered twice.
	ctx, cancel := untilSignal(ctx)
	defer cancel(nil)
	signal.Ignore(syscall.SIGPIPE)
	defer context.AfterFunc(ctx, func() { p.abandonWrite(context.Cause(ctx)) })()
	p.cancelWithoutReader(cancel)
	err := printEach(ctx, p.queue, count, p.printNext)
	return cmp.Or(p.flush(ctx), err)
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

// printNext takes a message, and adds its line to what is pending. After an error the message is still held, and
// closing the queue gives it back.
func (p *popper) printNext(ctx context.Context) error {
	taken, err := p.take(ctx)
	if err != nil {
		return err
	}
	var line heldLine
	taken.Deliver(&line.delivery)
	p.pending, err = p.appendLine(p.pending, taken.Bytes())
	taken.Done()
	if err != nil {
		return p.queue.Wrap(err)
	}
	line.end = len(p.pending)
	p.held = append(p.held, line)
	if p.isToFile && len(p.held) < mostHeld && len(p.pending) < pendingBytes {
		return nil
	}
	return p.flush(ctx)
}

// take flushes before it waits or gives up, since what it holds may be all that keeps the queue full, or from ending.
func (p *popper) take(ctx context.Context) (iqueue.Taken, error) {
	if len(p.held) > 0 {
		if taken, err := p.queue.Take(ctx, iqueue.Lease, 1); err == nil {
			return taken, nil
		}
		if err := p.flush(ctx); err != nil {
			return iqueue.Taken{}, err
		}
	}
	return p.queue.Take(ctx, iqueue.Lease|iqueue.WaitIf(p.wait), 1)
}

// flush writes what is pending, and acks each message whose whole line is out.
func (p *popper) flush(ctx context.Context) error {
	lines, held := p.pending, p.held
	if len(held) == 0 {
		return nil
	}
	p.pending, p.held = lines[:0], held[:0]
	p.writing.Store(true)
	written, err := os.Stdout.Write(lines)
	p.writing.Store(false)
	if err == nil && p.conduit != noConduit {
		if err := awaitRead(ctx, os.Stdout, p.conduit); err != nil {
			return err
		}
	}
	for i := 0; i < len(held) && held[i].end <= written; i++ {
		err = cmp.Or(err, held[i].delivery.Ack())
	}
	return err
}
