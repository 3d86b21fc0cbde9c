package leaves

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// largeHeader begins the block of a large entry. The key follows, and the value begins at the next
// whole word. The entry's maker writes the whole block before linking it.
type largeHeader struct {
	_         offptr.Block
	kind      BlockKind
	_         [3]byte
	keySize   uint32
	valueSize shm.Size
}

const largeHeaderSize = 24

func (h *largeHeader) beforeValue() shm.Size {
	return largeHeaderSize + shm.Align(shm.Size(h.keySize), shm.WordSize)
}

func largeSize(keySize, valueSize shm.Size) shm.Size {
	return largeHeaderSize + shm.Align(keySize, shm.WordSize) + valueSize
}

// largeAt returns, in place, the key and the value of a large entry that the caller protects.
func largeAt(env *offptr.Env, block offptr.Ptr[offptr.Block]) (key, value []byte) {
	at := block.Offset()
	h := shm.At[largeHeader](env.Mem, at)
	keySize, beforeValue, valueSize := shm.Size(h.keySize), h.beforeValue(), h.valueSize
	if h.kind != largeBlock {
		fault.Corrupt("the block at %#x is no entry", at)
	}
	value = env.Mem.Bytes(at.Plus(beforeValue), valueSize)
	env.Heap.RequireSize(at, beforeValue+valueSize)
	return env.Mem.Bytes(at+largeHeaderSize, keySize), value
}

// newLarge allocates a large entry with its key, and returns the room for its value.
func (t *Table) newLarge(g *offptr.Guard, source offptr.Source, key []byte, valueSize shm.Size) (_ offptr.Ptr[offptr.Block], room []byte, err error) {
	size := largeSize(shm.Size(len(key)), valueSize)
	block, err := g.AllocFrom(source, size)
	if err != nil {
		return 0, nil, err
	}
	g.StampBlock(block)
	entry := t.Mem.Part(block.Offset(), size)
	h := shm.At[largeHeader](entry, 0)
	h.kind, h.keySize, h.valueSize = largeBlock, uint32(len(key)), valueSize
	shm.Copy(entry.Bytes(largeHeaderSize, shm.Size(len(key))), key)
	return block, entry.Bytes(shm.Offset(size-valueSize), valueSize), nil
}

// open protects in a slot the large entry with the extent e, which is live at a place, and returns
// what largeAt does. It fails if the cell has changed.
func (t *Table) open(g *offptr.Guard, slot int, p *Place, e extent) (key, value []byte, ok bool) {
	block := p.Leaf.link(e)
	g.SetHazard(slot, block)
	if p.hasChanged(g) {
		return nil, nil, false
	}
	shm.Step(shm.Plain)
	key, value = largeAt(t.Domain.Env, block)
	return key, value, true
}
