package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/layout"
	iqueue "github.com/casement/casement/internal/structures/queue"
	itopic "github.com/casement/casement/internal/structures/topic"
	"github.com/casement/casement/segment"
)

func newPush(out *output) *cobra.Command {
	var p pusher
	cmd := &cobra.Command{
		Use:   "push NAME OBJECT",
		Short: "Push each line of the input to a queue or a topic",
		Long: `Push each line of the standard input to an existing queue or topic of string or
[]byte, or to one that has a codec, waiting while a queue is full. For the codec
"json" each message must be JSON, and for another it is the codec's bytes.

A line ends with LF or CRLF, which is not part of the message. An empty line is
an empty message, except in JSON and at the end of a file. With --null every
other byte is kept as it is.

With --json the messages may be of any type, and each line is a value such as
"pop --json" and "dump --values" print. A field that is left out is zero.

If a line fails, those before it have been pushed, and none after.`,
		Example: `  echo photo.jpg | casement push jobs todo
  find . -name '*.jpg' -print0 | casement push -z --close jobs todo
  echo '{"ID":1,"Path":"a.txt"}' | casement push --json --delay 10m jobs work`,
		Args:              arguments(cobra.ExactArgs(2)),
		ValidArgsFunction: completeObject(hasMessages),
		RunE: func(cmd *cobra.Command, args []string) error {
			framing, err := p.framing(out)
			if err != nil {
				return err
			}
			if p.delay < 0 {
				return usagef("--delay %v: it must not be negative", p.delay)
			}
			return useObject(attach, "casement push", args[0], args[1], func(o opened) error { return p.run(cmd.Context(), o, framing) })
		},
	}
	p.register(cmd, "fail with status 6 when the queue is full")
	cmd.Flags().BoolVar(&p.closeSend, "close", false, "after the last line, close the queue or topic to all producers for good")
	cmd.Flags().DurationVar(&p.delay, "delay", 0, "in a queue, deliver each message only after this `time`, such as 90s or 24h")
	return cmd
}

type pusher struct {
	queueFlags
	closeSend bool
	delay     time.Duration
}

// sink is a queue or a topic.
type sink interface {
	Type() *layout.Type
	CloseSend() error
}

func (p *pusher) run(ctx context.Context, o opened, framing framing) error {
	to, send, err := p.sinkOf(ctx, o)
	if err != nil {
		return o.wrap(err)
	}
	if framing != jsonLines && !to.Type().IsBytes() {
		return o.wrap(notBytes(to.Type(), "; --json takes any type"))
	}
	in, err := newMessageReader(o.attachment, to.Type(), framing)
	if err != nil {
		return err
	}
	if err := sendAll(in, send); err != nil || !p.closeSend {
		return err
	}
	return to.CloseSend()
}

// sinkOf also returns the way to send a message. The reader makes only messages of the recorded type.
func (p *pusher) sinkOf(ctx context.Context, o opened) (_ sink, send func([]byte) error, _ error) {
	switch to := o.Container.(type) {
	case *iqueue.Raw:
		return to, func(message []byte) error { return to.PushAfter(ctx, !p.noWait, message, p.delay) }, nil
	case *itopic.Raw:
		if p.delay > 0 {
			return nil, nil, errors.New("only a queue takes --delay")
		}
		return to, to.Publish, nil
	}
	return nil, nil, fmt.Errorf("%w: it is neither a queue nor a topic", segment.ErrTypeMismatch)
}

func sendAll(in *messageReader, send func([]byte) error) error {
	for {
		message, err := in.next()
		if err == nil {
			err = send(message)
		} else if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("line %d and the rest were not pushed: %w", in.number, err)
		}
	}
}
