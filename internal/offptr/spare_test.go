//go:build !sim

package offptr_test

import (
	"math/rand/v2"
	"testing"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
)

// replace puts a new block of some size in link 0, and retires the old one.
func (p *peer) replace(g *offptr.Guard, size shm.Size) block {
	old := offptr.Protect(g, 0, &p.root.links[0])
	b := env.Must(offptr.Alloc[offptr.Block](g, size, offptr.Try))
	env.Require(g.Exchange(offptr.Blocks{b}, offptr.Blocks{old}, func() bool { return p.root.links[0].CompareAndSwap(old, b) }), "link 0 has changed")
	g.Finish()
	return b
}

func TestSparesAreUsedAgainUnlessProtected(t *testing.T) {
	p, other := twoPeers(t)
	p.Recycles = true
	g, reader, random := p.guard(), other.guard(), rand.New(rand.NewPCG(1, 1))
	empty := p.blocksInUse()
	p.replace(g, blockSize)
	fromHeap, alloc := 0, p.Alloc
	p.Alloc = func(r heap.Request, e offptr.Effort, spent *offptr.Spending) (shm.Offset, error) {
		fromHeap++
		return alloc(r, e, spent)
	}
	const changes = 10_000
	var protected block
	for n := range changes {
		if n%300 == 0 {
			protected = offptr.Protect(reader, 0, &other.root.links[0])
		}
		if p.replace(g, shm.Size(32+16*random.IntN(4))) == protected {
			t.Fatal("a protected block was used again")
		}
		if held := p.blocksInUse() - empty; held > 200 {
			t.Fatalf("%d blocks are in use", held)
		}
	}
	if fromHeap > changes/4 {
		t.Errorf("%d of %d blocks came from the heap", fromHeap, changes)
	}
	reader.Finish()
	g.Scan()
	env.Equal(t, "blocks", p.blocksInUse(), empty+1)
}
