// Casement inspects, checks and cleans up shared-memory segments, lets shell
// scripts use their queues, topics and maps, and starts the ranks of a job.
//
// Run "casement help" for the commands. The manual is docs/command.md.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

func main() {
	cmd, err := newRoot().ExecuteC()
	var by signalled
	if errors.As(err, &by) {
		by.die()
	}
	if err != nil {
		warn(err)
	}
	status := statusOf(err)
	if errors.As(err, new(usageError)) {
		fmt.Fprintf(os.Stderr, "Usage: %s\nRun '%s --help' for more.\n", cmd.UseLine(), cmd.CommandPath())
	}
	os.Exit(status)
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "casement",
		Short: "Inspect, check and clean up Casement's shared-memory segments",
		Long: `Inspect, check and clean up Casement's shared-memory segments.

A NAME such as "jobs" or "/jobs" is the segment /dev/shm/jobs. Any other slash
makes it a file path, as in "./jobs".

` + statusHelp,
		Example: `  casement ls
  casement stat jobs --watch
  casement dump jobs todo | less`,
		Args:                       unknownCommand,
		RunE:                       func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		SuggestionsMinimumDistance: 2,
		SilenceErrors:              true,
		SilenceUsage:               true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	var out output
	root.PersistentFlags().BoolVar(&out.json, "json", false, "use JSON Lines instead of text")
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	root.AddCommand(newLs(&out), newStat(&out), newDump(), newCreate(), newLimit(), newPush(&out), newPop(&out), newMove(&out), newTail(&out),
		newGet(&out), newSet(&out), newDel(&out), newClear(), newDrop(), newTrim(&out), newCheck(&out), newRm(), newPrune(&out), newRun())
	root.AddCommand(newBackup(), newRestore())
	return root
}

func unknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := root.SuggestionsFor(args[0]); len(near) > 0 {
		return usagef("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return usagef("unknown command %q", args[0])
}

// arguments makes a wrong number of arguments a usage error.
func arguments(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return usageError{err}
		}
		return nil
	}
}
