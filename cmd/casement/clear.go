package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/internal/structures/topic"
)

func newClear() *cobra.Command {
	return &cobra.Command{
		Use:   "clear NAME OBJECT",
		Short: "Empty an object, which may be in use",
		Long: `Empty a queue, topic, list, skip list, map or cache. Others may go on using it,
and what they add meanwhile may stay.

In a queue, messages that a receiver holds or has delayed stay too. If anything
is left, clear says so on the standard error.`,
		Example:           `  casement clear jobs failed`,
		Args:              arguments(cobra.ExactArgs(2)),
		ValidArgsFunction: completeObject(func(k object.Kind) bool { return hasKeys(k) || hasMessages(k) }),
		RunE: func(_ *cobra.Command, args []string) error {
			return useObject(attach, "casement clear", args[0], args[1], clearObject)
		},
	}
}

func hasMessages(kind object.Kind) bool { return kind == queue.Kind || kind == topic.Kind }

func clearObject(o opened) error {
	if err := o.Clear(); err != nil {
		return err
	}
	left, err := o.Len()
	if left > 0 {
		warn(o.wrap(fmt.Errorf("%d left: held, delayed, or added meanwhile", left)))
	}
	return err
}
