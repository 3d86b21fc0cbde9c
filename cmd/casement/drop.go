package main

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/value"
	"github.com/casement/casement/segment"
)

func newDrop() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "drop NAME OBJECT...",
		Short: "Remove objects from a segment",
		Long: `Remove objects, and free what they hold. The segment and its other objects stay.

An object that a live process has open is refused, with status 4: clear empties
it instead. Nothing records who uses a value from offptr.Named, so that is
refused while any process is attached to the segment.`,
		Example:           `  casement drop jobs failed`,
		Args:              arguments(cobra.MinimumNArgs(2)),
		ValidArgsFunction: completeObjects(anyKind),
		RunE: func(_ *cobra.Command, args []string) error {
			return attachUnchecked(args[0], "casement drop", func(s *segment.Segment) error {
				var failed failures
				for _, name := range args[1:] {
					err := drop(s, name)
					if err != nil && (!force || !errors.Is(err, fs.ErrNotExist)) {
						failed = append(failed, err)
					}
				}
				if err := s.Recover(); err != nil { // it frees the memory, and nobody else may be attached to free it
					failed = append(failed, err)
				}
				return failed.orNil()
			})
		},
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "ignore an object that is missing")
	return cmd
}

func drop(s *segment.Segment, name string) error {
	a := object.Of(s)
	kind, err := a.KindOf(name)
	if err != nil {
		return err
	}
	if kind == value.Kind {
		if err := requireAlone(s); err != nil {
			return a.Wrap(kind, name, err)
		}
	}
	err = a.Remove(kind, name)
	if !errors.Is(err, segment.ErrBusy) {
		return err
	}
	stats, _ := s.QuickStats() // only to name the users
	users := slices.DeleteFunc(stats.Peers, func(p segment.PeerStats) bool { return !slices.Contains(p.Open, name) })
	if len(users) == 0 {
		return err
	}
	return fmt.Errorf("%w: %s", err, nameUsers(users))
}

func requireAlone(s *segment.Segment) error {
	stats, err := s.QuickStats()
	if users := withoutInspectors(stats.Peers); len(users) > 0 {
		return fmt.Errorf("%w: it may be in use by %s", segment.ErrBusy, nameUsers(users))
	}
	return err
}
