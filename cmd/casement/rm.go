package main

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/segment"
)

func newRm() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "rm NAME...",
		Short: "Remove segments",
		Long: `Remove segments, unless they are in use. It never removes another kind of file.
To remove an object and keep its segment, use drop.

After --force, those attached go on among themselves, and the memory is freed
when the last of them has left.`,
		Example: `  casement rm jobs
  casement rm --force jobs cache`,
		Args:              arguments(cobra.MinimumNArgs(1)),
		ValidArgsFunction: completeSegments,
		RunE: func(_ *cobra.Command, names []string) error {
			if err := requireNoObject(names[0], names[1:]); err != nil {
				return err
			}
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

// requireNoObject catches "rm SEGMENT OBJECT", which is how the other commands are typed.
func requireNoObject(first string, others []string) error {
	objects := sync.OnceValue(func() map[string]object.Kind { return objectsOf(first) })
	for _, name := range others {
		if is, _ := isSegment(name); is && name != first { // an object often has its segment's name
			continue
		}
		if _, isObject := objects()[name]; isObject {
			return usagef("nothing was removed: %.300q is an object of the segment %.300q, and rm removes whole segments; "+
				"to remove an object, use casement drop NAME OBJECT", name, first)
		}
	}
	return nil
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
