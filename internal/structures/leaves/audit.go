package leaves

import (
	"bytes"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// AuditLeaf accounts for the leaf that a word links, if any, and for the leaf's large entries. It
// checks their layout, and calls verify with each live entry.
func (t *Table) AuditLeaf(a *object.Audit, w Word, verify func(k Key, value []byte)) {
	if w.Live() == 0 {
		return
	}
	leaf := leafAt(t.Mem, w.Block(), w.Live())
	if KindOf(t.Mem, w.Block()) != leafBlock || leaf.count() > liveBits || w.Live().Last() >= leaf.count() {
		fault.Corrupt("the block at %#x is no leaf with the entries %#b", w.Block(), w.Live())
	}
	next := shm.Offset(headerSize(leaf.count()))
	for i := range leaf.count() {
		if leaf.extent(i).start() != next {
			fault.Corrupt("entry %d of the leaf at %#x is out of place", i, w.Block())
		}
		next = leaf.extent(i).end()
	}
	a.NoteLinked(w.Block(), leaf.size())
	keys := make([][]byte, 0, liveBits)
	for rest := w.Live(); rest != 0; rest = rest.Rest() {
		key, value := t.auditEntry(a, leaf, rest.First())
		for _, earlier := range keys {
			if sign := bytes.Compare(earlier, key); sign == 0 || sign > 0 && t.IsOrdered {
				fault.Corrupt("the keys of the leaf at %#x are out of order, or not distinct", w.Block())
			}
		}
		keys = append(keys, key)
		verify(t.KeyOf(key), value)
	}
}

func (t *Table) auditEntry(a *object.Audit, leaf Leaf, i int) (key, value []byte) {
	e := leaf.extent(i)
	key, value = leaf.key(e), leaf.value(e)
	isSound := e&keyOutside == 0
	if e&isLarge != 0 {
		inLeaf := key
		key, value = largeAt(t.Domain.Env, leaf.link(e))
		a.NoteLinked(leaf.link(e), largeSize(shm.Size(len(key)), shm.Size(len(value))))
		isSound = e&keyOutside != 0 || bytes.Equal(inLeaf, key)
	}
	if !isSound || leaf.tag(i) != byte(t.Hash(key)) || t.OrderOf(leaf, i) != t.KeyOf(key).Order {
		fault.Corrupt("the key at %#x does not match its hash", t.Mem.OffsetOf(unsafe.Pointer(leaf.bytes))+e.start())
	}
	return key, value
}

// Contents returns what a protected block holds by itself: the number of small entries in a leaf,
// including dead entries, or the value of a large entry.
func Contents(env *offptr.Env, block offptr.Ptr[offptr.Block]) (small int, largeValue []byte, isLargeEntry bool) {
	switch KindOf(env.Mem, block) {
	case leafBlock:
		leaf := leafAt(env.Mem, block, 0)
		for i := range min(leaf.count(), liveBits) {
			small += int(^leaf.extent(i) & isLarge / isLarge)
		}
	case largeBlock:
		_, value := largeAt(env, block)
		return 0, value, true
	}
	return small, nil, false
}
