package main

import (
	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/segment"
)

func newLimit() *cobra.Command {
	b := newBounds()
	cmd := &cobra.Command{
		Use:   "limit NAME OBJECT [LIMIT]",
		Short: "Change the bounds of a queue, topic, cache or semaphore",
		Long: `Change an object's bounds for every process, while it is in use. A bound that is
not given stays as it is, and stat shows them all.

` + boundsHelp + `

A lower bound drops no queued message and revokes no permit. A topic or a cache
shrinks at once. A program that names a bound when it opens the object sets that
bound again.`,
		Example: `  casement limit jobs todo 10000
  casement limit jobs todo none --max-bytes 1GiB
  casement limit web pages --max-bytes 256MiB`,
		Args:              arguments(cobra.RangeArgs(2, 3)),
		ValidArgsFunction: completeObject(hasBounds),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 3 {
				if err := b.limit.Set(args[2]); err != nil {
					return usagef("the limit %.60q: %w", args[2], err)
				}
			}
			if !b.areGiven() {
				return usagef("give a LIMIT or --max-bytes; stat shows the bounds")
			}
			return attach(args[0], "casement limit", func(s *segment.Segment) error { return limit(object.Of(s), args[1], b) })
		},
	}
	cmd.Flags().Var(&b.maxBytes, "max-bytes", "the bound in bytes, a `SIZE`")
	return cmd
}

func limit(a *object.Attachment, name string, b *bounds) error {
	kind, err := a.KindOf(name)
	if err != nil {
		return err
	}
	if err := b.suit(kind); err != nil {
		return a.Wrap(kind, name, err)
	}
	return b.apply(a, kind, name)
}
