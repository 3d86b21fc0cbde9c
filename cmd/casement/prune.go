package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/casement/casement/segment"
)

func newPrune(out *output) *cobra.Command {
	var remove bool
	cmd := &cobra.Command{
		Use:   "prune [DIR]",
		Short: "List the segments that nobody has open, and remove them if told to",
		Long: `List the segments in /dev/shm, or in DIR, that nobody has open.

Nothing is removed without --remove. Look first: a segment may be keeping data
for a program that is not running just now.`,
		Example: `  casement prune
  casement prune --remove`,
		Args:              arguments(cobra.MaximumNArgs(1)),
		ValidArgsFunction: completeDir,
		RunE:              func(_ *cobra.Command, args []string) error { return prune(out, args, remove) },
	}
	cmd.Flags().BoolVar(&remove, "remove", false, "remove them, and list what was removed")
	return cmd
}

func prune(out *output, args []string, remove bool) error {
	var unused []summary
	var failed failures
	err := eachSegment(args, func(m summary) {
		if err := m.unused(); err != nil {
			if !errors.Is(err, segment.ErrBusy) {
				warn(fmt.Errorf("passed over %w", err))
			}
			return
		}
		if remove { // now, and not after looking at the rest: somebody may come
			if err := segment.Remove(m.Name); err != nil {
				if !errors.Is(err, fs.ErrNotExist) {
					failed = append(failed, err)
				}
				return
			}
		}
		unused = append(unused, m)
	})
	if err != nil {
		return err
	}
	if err := out.printSummaries(unused); err != nil {
		return err
	}
	if !remove && !out.json && len(unused) > 0 {
		warn(errors.New("nothing was removed; --remove does that"))
	}
	return failed.orNil()
}
