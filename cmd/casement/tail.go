package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	itopic "github.com/casement/casement/internal/structures/topic"
	"github.com/casement/casement/segment"
)

var starts = map[string]itopic.Start{"oldest": itopic.Oldest, "latest": itopic.Latest, "upcoming": itopic.Upcoming}

func newTail(out *output) *cobra.Command {
	var flags printFlags
	var from string
	cmd := &cobra.Command{
		Use:   "tail NAME TOPIC",
		Short: "Follow a topic, and print each message as a line",
		Long: `Print a topic's latest message and each that follows, until the topic is closed
for sending. Strings, []byte and a codec's bytes are printed as pop prints them,
and other types as JSON.

It takes nothing from other subscribers, and no publisher waits for it. If it
falls behind, it says on the standard error how many messages it has missed.

If --count is not reached, the status is 7 for a closed topic, and 6 with
--no-wait.`,
		Example: `  casement tail shop orders
  casement tail --from oldest --no-wait --json shop orders > kept.jsonl
  casement tail --from upcoming --count 1 shop config`,
		Args:              arguments(cobra.ExactArgs(2)),
		ValidArgsFunction: completeObject(only(itopic.Kind)),
		RunE: func(cmd *cobra.Command, args []string) error {
			framing, count, err := flags.parse(cmd, out)
			if err != nil {
				return err
			}
			start, ok := starts[from]
			if !ok {
				return usagef("--from %q: it must be oldest, latest or upcoming", from)
			}
			return attachOrCopy(args[0], "casement tail", func(s *segment.Segment, isCopy bool) error {
				opened, err := itopic.Kind.Open(object.Of(s), args[1], object.Options{})
				if err != nil {
					return err
				}
				if isCopy && !flags.noWait {
					warn(fmt.Errorf("segment %.300q awaits its upgrade, so this is a copy, and no more messages will come", args[0]))
				}
				f := follower{topic: opened.(*itopic.Raw), wait: !flags.noWait && !isCopy}
				return f.follow(cmd.Context(), framing, start, count)
			})
		},
	}
	cmd.Flags().StringVar(&from, "from", "latest", "begin with the oldest message that is kept, the latest, or the upcoming")
	_ = cmd.RegisterFlagCompletionFunc("from", // the flag exists
		cobra.FixedCompletions(slices.Sorted(maps.Keys(starts)), cobra.ShellCompDirectiveNoFileComp))
	cmd.Flags().IntVar(&flags.count, "count", 0, "stop after `N` messages") // to tail(1), -n means the last ones
	flags.register(cmd, "stop at the end of what has been published")
	return cmd
}

// follower owes the segment nothing, so a signal may end it at any point.
type follower struct {
	printer
	topic        *itopic.Raw
	subscription *itopic.Subscription
	wait         bool
	pending      []byte // whole lines: a write for each message would leave it behind a quick publisher
}

const pendingBytes = 32 << 10

func (f *follower) follow(ctx context.Context, framing framing, from itopic.Start, count int) (err error) {
	typ := f.topic.Type()
	switch {
	case typ.IsBytes():
	case framing == nulEnded:
		return f.topic.Wrap(notBytes(typ, "; without --null it is printed as JSON"))
	default:
		framing = jsonLines
	}
	f.printer = newPrinter(typ, framing)
	f.subscription, err = f.topic.Subscribe(from)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	f.cancelWithoutReader(cancel)
	err = printEach(ctx, f.topic, count, f.printNext)
	return cmp.Or(f.flush(), err)
}

// caughtUp is fault.ErrEmpty, whose own text speaks of a queue.
type caughtUp struct{}

func (caughtUp) Error() string { return "caught up" }
func (caughtUp) Unwrap() error { return fault.ErrEmpty }

func (f *follower) printNext(ctx context.Context) error {
	m, err := f.subscription.Next(ctx, false)
	if errors.Is(err, fault.ErrEmpty) && f.wait {
		if err := f.flush(); err != nil {
			return err
		}
		m, err = f.subscription.Next(ctx, true)
	}
	if errors.Is(err, fault.ErrEmpty) {
		return caughtUp{}
	}
	if err != nil {
		return err
	}
	earlier := len(f.pending)
	f.pending, err = f.appendLine(f.pending, m.Bytes())
	m.Done() // before any write, which may stall
	if m.Missed > 0 {
		if err := f.write(earlier); err != nil { // so that the notice stands in the gap
			return err
		}
		warn(f.topic.Wrap(fmt.Errorf("missed %d of its messages", m.Missed)))
	}
	if err != nil {
		return f.topic.Wrap(err)
	}
	if len(f.pending) < pendingBytes {
		return nil
	}
	return f.flush()
}

func (f *follower) flush() error { return f.write(len(f.pending)) }

// write prints the first n bytes that are pending. After an error nothing is pending.
func (f *follower) write(n int) error {
	if n == 0 {
		return nil
	}
	_, err := os.Stdout.Write(f.pending[:n])
	if err != nil {
		n = len(f.pending)
	}
	f.pending = slices.Delete(f.pending, 0, n)
	return err
}
