package heap_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
)

// client uses a heap directly, without the recovery that offptr falls back on.
type client struct {
	*heap.Heap
	mem   shm.Memory
	cache heap.Cache
}

func clientOf(s *segment.Segment) *client { return &client{Heap: s.Heap, mem: s.Mem} }

// keep detaches from s when the test ends.
func keep(t *testing.T, s *segment.Segment) *segment.Segment {
	t.Cleanup(func() {
		s.Close()
		s.Release()
	})
	return s
}

// newSegment returns a segment that has no background maintenance.
func newSegment(t *testing.T, size int64) *segment.Segment {
	return keep(t, env.Must(segment.Anonymous(size, segment.Config{})))
}

// reopen returns another peer of s.
func reopen(t *testing.T, s *segment.Segment) *segment.Segment {
	return keep(t, env.Must(s.Reopen(segment.Config{})))
}

func (c *client) alloc(size shm.Size) (shm.Offset, error) {
	return c.Alloc(&c.cache, heap.Request{Size: size, State: heap.LooseState})
}

func (c *client) fill(t *testing.T, size shm.Size) (blocks []shm.Offset) {
	for {
		block, err := c.alloc(size)
		if err != nil {
			env.Is(t, err, fault.ErrNoSpace)
			return blocks
		}
		blocks = append(blocks, block)
	}
}

func (c *client) free(t *testing.T, blocks ...shm.Offset) {
	t.Helper()
	for _, block := range blocks {
		if !c.Free(block, heap.LooseState) {
			t.Fatalf("the block at %#x could not be freed", block)
		}
	}
}

// classes returns each size of block, up to that of a run of three pages.
func classes() (sizes []shm.Size) {
	for size := heap.RoundUp(0); size <= 3*heap.PageSize; size = heap.RoundUp(size + 1) {
		sizes = append(sizes, size)
	}
	return sizes
}

func TestClassesAreTheFormats(t *testing.T) {
	want := []shm.Size{
		16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 640, 768, 896, 1024,
		1152, 1344, 1600, 1984, 2304, 2688, 3264, 4032, 5440, 8128, 16320, 32704, 49088,
	}
	if got := classes(); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	for size := range want[len(want)-1] {
		i, _ := slices.BinarySearch(want, size)
		env.Equal(t, "fit", heap.RoundUp(size), want[i])
	}
}

// One heap serves every class in turn, so memory freed at one size must serve the next.
func TestEachClassFillsTheHeap(t *testing.T) {
	c := clientOf(newSegment(t, env.MiB))
	for _, size := range classes() {
		blocks := c.fill(t, size)
		slices.Sort(blocks)
		for i, block := range blocks {
			state, got := c.Lookup(block)
			inner, _ := c.Lookup(block + 8)
			switch {
			case block%16 != 0 || size%shm.CacheLine == 0 && block%shm.CacheLine != 0:
				t.Fatalf("%d bytes at %#x are misaligned", size, block)
			case i > 0 && blocks[i-1].Plus(size) > block:
				t.Fatalf("%d bytes at %#x overlap the block before", size, block)
			case state != heap.LooseState || got != size || inner != heap.Free:
				t.Fatalf("%d bytes at %#x are found as %d in state %#x", size, block, got, state)
			}
			copy(c.mem.Bytes(block, size), env.Pattern(0, int(size)))
		}
		// Each block has a state word. What else is lost must be under a tenth.
		if got := shm.Size(len(blocks)) * (size + 8); got < c.Largest()*9/10 {
			t.Errorf("blocks of %d bytes fill only %d of %d", size, got, c.Largest())
		}
		c.free(t, blocks...)
		c.Flush(&c.cache)
		c.Check()
	}
}

func TestFreedRunsCoalesce(t *testing.T) {
	c := clientOf(newSegment(t, 4*env.MiB)) // several groups of pages
	page := heap.RoundUp(heap.PageSize / 2)
	blocks := c.fill(t, page)
	slices.Sort(blocks)
	for i := 0; i < len(blocks); i += 2 {
		c.free(t, blocks[i])
	}
	env.Is(t, env.Err(c.alloc(page+1)), fault.ErrNoSpace)
	c.free(t, blocks[61]) // joins its neighbours, across the end of a group
	env.Is(t, env.Err(c.alloc(page+3*heap.PageSize)), fault.ErrNoSpace)
	joined := env.Must(c.alloc(page + 2*heap.PageSize))
	env.Equal(t, "the joined run", joined, blocks[60])
	c.free(t, joined)
	for i := 1; i < len(blocks); i += 2 {
		if i != 61 {
			c.free(t, blocks[i])
		}
	}
	env.Is(t, env.Err(c.alloc(c.Largest()+1)), fault.ErrNoSpace)
	env.OK(t, env.Err(c.alloc(c.Largest())))
	c.Check()
}

func TestBlocksFreedByAnotherAreReused(t *testing.T) {
	s := newSegment(t, env.MiB)
	maker, other := clientOf(s), clientOf(reopen(t, s))
	blocks := maker.fill(t, 100)
	var freed []shm.Offset
	for i := 0; i < len(blocks); i += 7 {
		freed = append(freed, blocks[i])
	}
	other.free(t, freed...)
	again := other.fill(t, 100)
	slices.Sort(again)
	slices.Sort(freed)
	env.Equal(t, "the same blocks", slices.Equal(again, freed), true)
}

// Blocks that are replaced at random must not cost a slab each, nor make the heap grow for ever.
func TestRandomReplacementKeepsSomeSlack(t *testing.T) {
	c := clientOf(newSegment(t, 16*env.MiB))
	blocks := make([]shm.Offset, 20_000)
	for i := range blocks {
		blocks[i] = env.Must(c.alloc(48))
	}
	pagesUsed := func() int { return int(c.PageOf(slices.Max(blocks)) - c.PageOf(slices.Min(blocks)) + 1) }
	before := pagesUsed()

	const replacements = 200_000
	random := rand.New(rand.NewPCG(1, 2))
	visits, page := 0, heap.Page(0)
	for range replacements {
		i := random.IntN(len(blocks))
		c.free(t, blocks[i])
		blocks[i] = env.Must(c.alloc(48))
		if c.PageOf(blocks[i]) != page {
			visits, page = visits+1, c.PageOf(blocks[i])
		}
	}
	if each := replacements / visits; each < 12 {
		t.Errorf("a visit to a slab gave only %d blocks", each)
	}
	if after := pagesUsed(); after > before+before/16 {
		t.Errorf("%d pages grew to %d", before, after)
	}
}

func TestStateGuardsABlock(t *testing.T) {
	c := clientOf(newSegment(t, env.MiB))
	live, retired := heap.GuardedState(heap.Live, 0x1000), heap.GuardedState(heap.Retired, 0x2000)
	for _, size := range []shm.Size{16, 100_000} {
		var intent shm.Word[heap.Intent]
		block := env.Must(c.Alloc(nil, heap.Request{Size: size, State: live, Intent: &intent}))
		env.Equal(t, "intent", intent.Load(), heap.Intent(block))
		env.Equal(t, "pages held without a cache", len(c.Owners()), 0)
		got := [...]bool{
			c.Free(block, heap.LooseState), c.ChangeState(block, live, retired), c.ChangeState(block, live, retired),
			c.Free(block, live), c.Free(block, retired), c.Free(block, retired),
		}
		env.Equal(t, "outcomes", got, [...]bool{1: true, 4: true, 5: false})
	}
}

func TestReserveOutlastsAFullHeap(t *testing.T) {
	c := clientOf(newSegment(t, env.MiB))
	c.fill(t, heap.ReserveSize)
	n := 0
	for env.Err(c.AllocReserve(heap.Request{Size: heap.ReserveSize, State: heap.LooseState})) == nil {
		n++
	}
	env.Equal(t, "there is enough for 64 handles", n >= 64, true)
}

func TestRivalsNeverShareMemory(t *testing.T) {
	s := newSegment(t, 2*env.MiB)
	clients := []*client{clientOf(s), clientOf(s), clientOf(reopen(t, s)), clientOf(reopen(t, s))}
	type parcel struct {
		at   shm.Offset
		size shm.Size
	}
	post := make(chan parcel, 40) // so that blocks are freed by others
	open := func(c *client, p parcel) {
		for at := p.at; at < p.at.Plus(p.size); at += 512 {
			env.Equal(env.Panicking{}, "the stamp", *shm.At[shm.Offset](c.mem, at), p.at)
		}
		env.Equal(env.Panicking{}, "freed", c.Free(p.at, heap.LooseState), true)
	}
	env.OK(t, env.Together(len(clients), func(i int) error {
		c := clients[i]
		defer c.Flush(&c.cache)
		for range env.Scale(50_000, 3000) {
			size := 8 + rand.N(shm.Size(8)<<rand.N(15))
			if block, err := c.alloc(size); err == nil {
				for at := block; at < block.Plus(size); at += 512 {
					*shm.At[shm.Offset](c.mem, at) = block
				}
				if post <- (parcel{block, size}); len(post) > 32 {
					open(c, <-post)
				}
			}
		}
		return nil
	})())
	for len(post) > 0 {
		open(clients[0], <-post)
	}
	clients[0].Check()
	env.OK(t, env.Err(clients[0].alloc(clients[0].Largest())))
}

func TestOnlyRoomThatAMoveWouldTakeSparesASlab(t *testing.T) {
	const size = 1024
	for name, r := range map[string]heap.Request{"the low zone": {Zone: heap.PreferLow}, "the fixed zone": {IsFixed: true}, "other pages": {}} {
		c := clientOf(newSegment(t, 64*env.MiB))
		r.Size, r.State = size, heap.LooseState
		blocks := make([]shm.Offset, 3*heap.PageSize/size)
		for i := range blocks {
			blocks[i] = env.Must(c.Alloc(&c.cache, r))
		}
		c.Flush(&c.cache)
		for i := 1; i < len(blocks); i += 2 {
			c.free(t, blocks[i])
		}
		can, _ := c.CanSpareSlab(c.ExtentAt(c.PageOf(blocks[0])).Class)
		env.Equal(t, "CanSpareSlab with room in "+name, can, name == "other pages")
	}
}
