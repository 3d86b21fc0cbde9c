package window

import (
	"cmp"
	"fmt"
	"io/fs"

	isegment "github.com/casement/casement/internal/segment"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/window/internal/job"
)

// Option changes how a window is made. All its ranks must give the same options. Options
// given to [Join] are the defaults for the group's windows.
type Option func(*options)

type options = job.Options

// WithPlacement asks that a window made by [Allocate] begin at the same address
// in every rank. See [Window.Symmetric].
func WithPlacement(p segment.Placement) Option { return func(o *options) { o.Placement = p } }

// WithPageAlignment starts each part of a window made by [Allocate] on a page of
// its own, instead of right after the part before.
func WithPageAlignment() Option { return func(o *options) { o.PageAligned = true } }

// WithoutDirectAccess makes [Window.SharedQuery] give a rank no part but its own.
// A program then takes, on one node, the paths that it would take across many.
func WithoutDirectAccess() Option { return func(o *options) { o.Indirect = true } }

// WithSegmentSize sets the ceiling of [Group.Segment], from 1 MiB to 1 TiB, and is only for [Join].
// The default is 64 GiB, or what fits the process's limits on addresses and files.
//
// Under MPI the choice of each node's lowest rank counts. Under [Launch] the launcher has made the
// segment, and Join only checks that it is large enough; casement run has a flag for its size.
func WithSegmentSize(n int64) Option {
	return func(o *options) { o.SegmentSize = cmp.Or(n, -1) } // zero is as invalid as a negative size
}

func configure(o job.Options, opts []Option) job.Options {
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	return o
}

func validate(o job.Options) error {
	if o.Placement < segment.Anywhere || o.Placement > segment.RequireSymmetric {
		return fmt.Errorf("there is no placement %d: %w", o.Placement, fs.ErrInvalid)
	}
	if o.SegmentSize != 0 {
		return isegment.ValidSize(max(o.SegmentSize, 0))
	}
	return nil
}

// optionBits is the form in which ranks compare their options.
func optionBits(o job.Options) int64 {
	bits := int64(o.Placement) << 4
	if o.PageAligned {
		bits |= 1
	}
	if o.Indirect {
		bits |= 2
	}
	return bits
}
