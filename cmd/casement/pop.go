package main

import (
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
a pipe, read. So "pop | head -1" takes one message.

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
			return useQueue("casement pop", args[0], args[1], func(_ *segment.Segment, q *iqueue.Raw) error {
				if framing != jsonLines && !q.Type().IsBytes() {
					return q.Wrap(notBytes(q.Type(), "; --json prints any type"))
				}
				printer, err := newPrinter(q.Type(), framing)
				if err != nil {
					return err
				}
				p := popper{printer: printer, queue: q, wait: !flags.noWait}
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
	queue   *iqueue.Raw
	wait    bool
	line    []byte
	writing atomic.Bool // a write to the standard output is in progress
}

func (p *popper) pop(ctx context.Context, count int) error {
	// Between writing a message and acknowledging it, a death would have it delivered twice.
	ctx, cancel := untilSignal(ctx)
	defer cancel(nil)
	signal.Ignore(syscall.SIGPIPE)
	defer context.AfterFunc(ctx, func() { p.abandonWrite(context.Cause(ctx)) })()
	p.cancelWithoutReader(cancel)
	return printEach(ctx, p.queue, count, p.deliver)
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
	p.line, err = p.appendLine(p.line[:0], taken.Bytes())
	taken.Done()
	if err != nil {
		return p.queue.Wrap(err)
	}
	p.writing.Store(true)
	_, err = os.Stdout.Write(p.line)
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
