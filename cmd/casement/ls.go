package main

import "github.com/spf13/cobra"

func newLs(out *output) *cobra.Command {
	return &cobra.Command{
		Use:   "ls [DIR]",
		Short: "List the segments in /dev/shm, or in another directory",
		Long: `List the segments in /dev/shm, or in DIR, with the ceiling of each, the memory
that it has taken, the bytes in use, and how many processes are attached.

Other programs' files are passed over. A segment that cannot be opened is
listed with the reason.`,
		Example: `  casement ls
  casement ls --json | jq -r 'select(.used > .size * 0.9).name'`,
		Args:              arguments(cobra.MaximumNArgs(1)),
		ValidArgsFunction: completeDir,
		RunE: func(_ *cobra.Command, args []string) error {
			var all []summary
			if err := eachSegment(args, func(m summary) { all = append(all, m) }); err != nil {
				return err
			}
			return out.printSummaries(all)
		},
	}
}
