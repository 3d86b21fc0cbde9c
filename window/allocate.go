package window

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"unsafe"

	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/window/internal/collective"
	"github.com/casement/casement/window/internal/job"
	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/node"
	"github.com/casement/casement/window/internal/rma"
)

const (
	maxPart = 1<<dispBits - 1 // so that a Ptr can point anywhere in it
	// symmetricTries is how many random addresses are tried. The first nearly always works.
	symmetricTries = 4
)

// Allocate makes a window in which this rank's part has size bytes, all zero.
// Sizes may differ between ranks, or be zero. The parts of one node's ranks lie
// back to back in rank order, beginning on a page.
//
// It is collective: if it fails for one rank, it fails for all, with that rank's
// error. The memory is committed at once, so a lack of it is
// [segment.ErrNoSpace] here and not a signal later.
func Allocate(ctx context.Context, g *Group, size int64, opts ...Option) (*Window, error) {
	b := builder{g: g, options: configure(g.defaults, opts), size: size}
	w, err := b.run(ctx, collective.Allocate)
	return w, wrap("Allocate", err)
}

// Create makes a window in which this rank's part is mem, any memory at all, with
// no copy. It is collective, as [Allocate] is.
//
// Other ranks cannot load from mem or store to it. A goroutine of this process carries out
// their operations, which therefore take microseconds, wait while the process is stopped,
// and return [ErrRankDied] once it is dead.
func Create(ctx context.Context, g *Group, mem []byte, opts ...Option) (*Window, error) {
	if mem == nil {
		mem = []byte{}
	}
	defaults := job.Options{Indirect: g.defaults.Indirect}
	b := builder{g: g, options: configure(defaults, opts), size: int64(len(mem)), private: slices.Clip(mem)}
	w, err := b.run(ctx, collective.Create)
	return w, wrap("Create", err)
}

// builder is one rank's side of Allocate or Create. The ranks first exchange their
// sizes, then map the window, and lastly compare how that went.
type builder struct {
	g       *Group
	options job.Options
	size    int64
	private []byte // not nil for Create

	// These are known after the first step.
	id             int64
	sizes          []int64 // by rank
	maybeUnaligned bool    // some rank has reported that
}

// report is what a rank says in one step.
type report struct {
	size           int64   // of its part
	available      int64   // bytes of memory on its node
	address        uintptr // where it suggests mapping the window; rank 0's is taken
	maybeUnaligned bool    // its part, or the next, may not begin at a multiple of 8 bytes
	mapFailed      bool    // it could not map the window at the address last suggested
}

func (b *builder) run(ctx context.Context, kind collective.Kind) (*Window, error) {
	call := b.g.call(kind, optionBits(b.options), 0)
	address := int64(uintptr(unsafe.Pointer(unsafe.SliceData(b.private))))
	args := message.Writer(nil).Int(b.size).Int(address)
	maybeUnaligned := address%rma.WordSize != 0 || b.private == nil && !b.options.PageAligned && b.size%rma.WordSize != 0
	return run(ctx, b.g, call, args, func() (*Window, error) {
		b.g.job.Arena.PrepareToPlan()
		mine := report{size: b.size, available: sys.AvailableMemory(), maybeUnaligned: maybeUnaligned}
		reports, err := b.gatherReports(call, mine, b.check())
		if err != nil {
			return nil, err
		}
		b.g.windows++
		b.id = 2 * b.g.windows
		if !call.Node { // the job's windows are odd, and the node's even
			b.id--
		}
		plan, err := b.plan(reports)
		w, err := b.place(plan, reports[0].address, err)
		// Only a rank that is closing fails alone.
		if err != nil && b.g.job.Life.Err() == nil {
			b.g.job.Arena.Discard(plan)
			b.g.job.Arena.Retire(plan)
		}
		return w, err
	})
}

func (b *builder) check() error {
	if b.size < 0 || b.size > maxPart {
		return fmt.Errorf("a size of %d is %w: a part has from 0 to %d bytes", b.size, ErrRange, int64(maxPart))
	}
	if b.private != nil && b.options.Placement == segment.RequireSymmetric {
		return fmt.Errorf("%w: memory that a process already has cannot be placed", segment.ErrNotSymmetric)
	}
	if b.options.SegmentSize != 0 {
		return fmt.Errorf("WithSegmentSize is only for Join: %w", fs.ErrInvalid)
	}
	return validate(b.options)
}

// gatherReports returns every rank's report, or the failure of the lowest rank that has
// failed.
func (b *builder) gatherReports(call collective.Call, mine report, failure error) ([]report, error) {
	w := message.Writer(nil).Error(failure).Int(mine.size).Int(mine.available)
	all, err := b.g.job.Team.AllGather(call, w.Int(int64(sys.QuietAddress())).Bool(mine.maybeUnaligned).Bool(mine.mapFailed))
	reports := make([]report, len(all))
	for rank, bytes := range all {
		r := message.Read(bytes)
		failure := r.Failure()
		reports[rank] = report{r.Int(), r.Int(), uintptr(r.Int()), r.Bool(), r.Bool()}
		if err := errors.Join(failure, r.End()); err != nil {
			return nil, fmt.Errorf("rank %d: %w", rank, err)
		}
	}
	return reports, err
}

// plan lays out this node's parts, and commits this rank's part.
func (b *builder) plan(reports []report) (*node.Plan, error) {
	var (
		j                = b.g.job
		shared           = make([]int64, len(j.Members))
		total, available int64
	)
	for rank, r := range reports {
		b.sizes, b.maybeUnaligned = append(b.sizes, r.size), b.maybeUnaligned || r.maybeUnaligned
		if place := b.g.places[rank]; place.Leader == j.Members[0] && b.private == nil {
			shared[place.Index] = r.size
			total, available = total+r.size, max(available, r.available)
		}
	}
	var err error
	if total > available {
		err = fmt.Errorf("%w: its node needs %d bytes and has %d", segment.ErrNoSpace, total, available)
		clear(shared)
	}
	if own := reports[b.g.rank]; err == nil && b.private == nil && own.size > own.available { // it may have a cgroup to itself
		err = fmt.Errorf("%w: it needs %d bytes and has %d", segment.ErrNoSpace, own.size, own.available)
	}
	alignment := 1
	if b.options.PageAligned {
		alignment = os.Getpagesize()
	}
	plan := j.Arena.Plan(shared, alignment)
	if err == nil {
		err = j.Arena.Commit(plan)
	}
	return plan, err
}

// place maps the window. The window is served before the last step, because a faster rank
// may send its first request right after that step.
func (b *builder) place(plan *node.Plan, address uintptr, failure error) (*Window, error) {
	j := b.g.job
	for try := 0; ; try++ {
		if b.options.Placement == segment.Anywhere || b.private != nil || try == symmetricTries {
			address = 0
		}
		var region *node.Region
		var mine report
		if failure == nil {
			region, mine.mapFailed, failure = b.tryMap(plan, address, try)
		}
		reports, err := b.gatherReports(b.g.call(collective.Outcome, b.id, 0), mine, failure)
		if err == nil && !slices.ContainsFunc(reports, func(r report) bool { return r.mapFailed }) {
			return b.window(region, address != 0), nil
		}
		j.RemoveRegion(b.id, nil, (*node.Region).Unmap)
		if err != nil {
			return nil, err
		}
		address = reports[0].address
	}
}

// tryMap maps and serves the window at an address, or anywhere if the address is zero. A
// failure after which another try follows is reported as retry, and not as err.
func (b *builder) tryMap(plan *node.Plan, address uintptr, try int) (region *node.Region, retry bool, err error) {
	region, err = b.g.job.Arena.Map(plan, address, b.private)
	switch {
	case err == nil:
		return region, false, b.serve(region)
	case address == 0:
		return nil, false, err
	case try < symmetricTries-1 || b.options.Placement == segment.PreferSymmetric:
		return nil, true, nil
	}
	return nil, false, fmt.Errorf("%w: %w", segment.ErrNotSymmetric, err)
}

func (b *builder) serve(region *node.Region) error {
	if members := b.g.job.Members; b.g == b.g.node {
		region.EnableFastPath(0)
	} else if members[len(members)-1]-members[0] == len(members)-1 {
		region.EnableFastPath(members[0])
	}
	return b.g.job.AddRegion(b.id, region, b.private != nil)
}

func (b *builder) window(region *node.Region, symmetric bool) *Window {
	w := &Window{
		g: b.g, id: b.id, region: region, places: b.g.places, leader: b.g.job.Members[0], size: b.size,
		private: b.private != nil, indirect: b.options.Indirect, symmetric: symmetric, maybeUnaligned: b.maybeUnaligned,
		slowFlush: region.SlowFlush, fastFlushRanks: &region.FastFlushRanks,
	}
	if slices.Min(b.sizes) != slices.Max(b.sizes) {
		w.sizes = b.sizes
	}
	w.life, w.end = context.WithCancelCause(b.g.job.Life)
	return w
}
