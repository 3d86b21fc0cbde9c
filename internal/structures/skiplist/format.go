package skiplist

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
)

// root is the body of a skip list object. Its first words are laid out like a tower.
type root struct {
	seed  shm.Counter         // of the hash that gives each key its height; the creator's
	upper [maxHeight - 1]link //nolint:unused // the heads of levels 1 and up, reached through index.heads; never marked
	head  chain.Link
}

// maxHeight is the number of levels, the chain included.
const maxHeight = 16*shm.Normal + 3*shm.Tiny

// A tower is the place of a node's first words of value. The user's value follows them.
//
//	| chain.Header | key | height | link on level 1 | ... | link on level height-1 | value |
//
// The maker writes the height and zeroes the links before the node is in the chain.
type tower shm.Offset

func towerOf(n chain.Node) tower { return tower(n.ValueAt()) }

func towerSize(height int) shm.Size { return shm.Size(height) * shm.WordSize }

func (t tower) height(mem shm.Memory) *shm.Counter { return shm.At[shm.Counter](mem, shm.Offset(t)) }

// heightWithin returns the height of a tower that cannot have more than size bytes.
func (t tower) heightWithin(mem shm.Memory, size shm.Size) int {
	height := t.height(mem).Load()
	if height == 0 || height > maxHeight || towerSize(int(height)) > size {
		fault.Corrupt("the tower at %#x cannot have a height of %d", t, height)
	}
	return int(height)
}

func (t tower) link(mem shm.Memory, level int) *link {
	return shm.At[link](mem, shm.Offset(t).Plus(towerSize(level)))
}

// link is a shared word on an upper level. Anyone may change it by CAS until it is marked.
type link = shm.Word[ref]

// ref is what a link holds: zero at the end of a level, or a node's offset; and a mark.
type ref uint64

const (
	mark ref = 1 << 63 // the node that holds this link is leaving the level
	// left is stored over a marked link by whoever has taken its node off the level. A search that
	// finds such a node still linked has met damage, which might otherwise lead it round for ever.
	left = mark | 1
)

func (r ref) marked() bool                   { return r&mark != 0 }
func (r ref) node() offptr.Ptr[chain.Header] { return offptr.Ptr[chain.Header](r) }
