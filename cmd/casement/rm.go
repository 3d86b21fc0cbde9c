package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/casement/casement/segment"
)

func newRm() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "rm NAME...",
		Short: "Remove segments",
		Long: `Remove segments, unless they are in use. It never removes another kind of file.

After --force, those attached go on among themselves, and the memory is freed
when the last of them has left.`,
		Example: `  casement rm jobs
  casement rm --force jobs cache`,
		Args:              arguments(cobra.MinimumNArgs(1)),
		ValidArgsFunction: completeSegments,
		RunE: func(_ *cobra.Command, names []string) error {
			var failed failures
			for _, name := range names {
				if err := rm(name, force); err != nil {
					failed = append(failed, err)
				}
			}
			return failed.orNil()
		},
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "remove a segment that is in use, and ignore one that is missing")
	return cmd
}

func rm(name string, force bool) error {
	if !force {
		m := summarize(name)
		if err := m.unused(); errors.Is(err, segment.ErrBusy) || errors.Is(err, segment.ErrVersion) {
			return fmt.Errorf("%w; --force removes it all the same", err)
		} else if err != nil {
			return err
		}
	}
	if err := segment.Remove(name); !force || !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
