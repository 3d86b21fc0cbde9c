package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/segment"
)

func newTrim(out *output) *cobra.Command {
	return &cobra.Command{
		Use:   "trim NAME",
		Short: "Compact a segment, and give its free memory back to the system",
		Long: `Move the entries of every list, skip list, map and cache closer together, and
give the free memory back to the system. Others may go on using the segment.`,
		Example:           `  casement trim jobs`,
		Args:              arguments(cobra.ExactArgs(1)),
		ValidArgsFunction: completeSegment,
		RunE:              func(_ *cobra.Command, args []string) error { return trim(out, args[0]) },
	}
}

type trimmed struct {
	Name   string `json:"name"`
	Before int64  `json:"committed_before"`
	After  int64  `json:"committed"`
}

func trim(out *output, name string) error {
	r := trimmed{Name: name}
	var unopened failures
	err := attach(name, "casement trim", func(s *segment.Segment) (err error) {
		a := object.Of(s)
		r.Before, err = a.Segment.Committed()
		if err != nil {
			return err
		}
		unopened = openAll(a)
		if err := s.Trim(); err != nil {
			return err
		}
		r.After, err = a.Segment.Committed()
		return err
	})
	switch {
	case err != nil:
	case out.json:
		err = printJSON(r)
	default:
		_, err = fmt.Printf("%s: committed %s, was %s\n", shown(name), size(r.After), size(r.Before))
	}
	if err != nil {
		return err
	}
	return unopened.orNil()
}

// openAll opens the objects that can be opened without their Go types, since Trim compacts only
// the objects that are open. They close with the attachment.
func openAll(a *object.Attachment) (failed failures) {
	objects, err := listObjects(a)
	if err != nil {
		failed = append(failed, a.Segment.Wrap(err))
	}
	for name, kind := range objects {
		if kind == nil {
			continue
		}
		_, err := kind.Open(a, name, object.Options{})
		if err != nil && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, fs.ErrNotExist) {
			failed = append(failed, err)
		}
	}
	return failed
}
