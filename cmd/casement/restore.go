package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/casement/casement/segment"
)

func newRestore() *cobra.Command {
	var sizeFlag, modeFlag string
	cmd := &cobra.Command{
		Use:   "restore NAME [FILE]",
		Short: "Make a segment from a backup",
		Long: `Make a segment from the backup in FILE, or in the standard input. It is as if
all of its processes had been killed at the instant of the backup.

NAME must be free. It appears only once the segment is whole.`,
		Example: `  casement restore jobs /var/backups/jobs.backup
  casement backup jobs | casement restore jobs.new --size 8GiB`,
		Args: arguments(cobra.RangeArgs(1, 2)),
		RunE: func(cmd *cobra.Command, args []string) error {
			var ceiling int64
			if cmd.Flags().Changed("size") {
				var err error
				ceiling, err = parseCeiling("--size", sizeFlag)
				if err != nil {
					return err
				}
			}
			mode, err := strconv.ParseUint(modeFlag, 8, 9)
			if err != nil {
				return usagef("--mode: %q is not in octal, from 0 to 777", modeFlag)
			}
			return restore(args[0], fileArgument(args), ceiling, fs.FileMode(mode))
		},
	}
	cmd.Flags().StringVar(&sizeFlag, "size", "", "a larger ceiling than the backup's, as a `SIZE` such as 8GiB")
	cmd.Flags().StringVar(&modeFlag, "mode", "600", "the segment's permissions, in `OCTAL`")
	return cmd
}

func restore(name, path string, ceiling int64, mode fs.FileMode) (err error) {
	input := os.Stdin
	if path != "" {
		input, err = os.Open(path)
		if err != nil {
			return err
		}
		defer input.Close()
	}
	if isTerminal(input) {
		return usagef("a backup is not read from a terminal: give a FILE, or redirect the input")
	}
	p := newProgress(name)
	defer p.end()
	s, err := segment.Restore(name, ceiling, io.TeeReader(input, p), segment.WithMode(mode), segment.WithLogger(discard))
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w: restore under another name, or first remove that segment", err)
	}
	if err != nil {
		return err
	}
	return s.Close()
}
