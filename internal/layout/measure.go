package layout

// A value's encoding can be far larger than its memory, since each reference to a shared part gets
// a copy: sixty nodes that each point twice to the next make 2^60 copies. So a long encoding is
// measured before it is built. The measurer remembers the size of each part that was costly to
// walk, which bounds its time by a multiple of the value's memory.

import (
	"math/bits"
	"unsafe"

	"github.com/casement/casement/internal/fault"
)

// worthRemembering is the work after which a part's size is remembered. Remembering every part
// would make the table the greater cost for a large value that shares nothing.
const worthRemembering = 64

type measurer struct {
	size, largest int
	work          int // about the number of words read, outside the parts remembered
	sizes         map[reference]int
}

// A reference identifies what a pointer, map or nested slice leads to.
type reference struct {
	typ   *Type
	to    unsafe.Pointer
	count int
}

// A trail is the way from the top of a value to one of its parts.
type trail struct {
	depth int
	// mark is the reference at the last depth that was a power of two. In a cycle the mark comes
	// again (Brent's method), long before the depth reaches its limit.
	mark reference
}

// measure returns the size of the encoding of the t at v. It fails as soon as the size passes
// largest.
func (t *Type) measure(v unsafe.Pointer, largest int) (int, error) {
	m := measurer{largest: largest, sizes: map[reference]int{}}
	err := m.value(t, v, trail{})
	return m.size, err
}

// RequireFit returns an error if an encoding is larger than the largest block.
func RequireFit(size, largest int) error {
	if size > largest {
		return fault.TooLarge(uint64(size), uint64(largest))
	}
	return nil
}

func (m *measurer) add(size int) error {
	m.size += size
	m.work++
	return RequireFit(m.size, m.largest)
}

func (m *measurer) value(t *Type, v unsafe.Pointer, from trail) error {
	const word = 8
	switch {
	case t.planned:
		m.work += t.size / word
		return m.add(t.plan.size(v))
	case t.kind == KindPackedStruct:
		for _, f := range t.fields {
			if err := m.value(f.Type, unsafe.Add(v, f.Offset), from); err != nil {
				return Within("."+f.Name, err)
			}
		}
		return nil
	case t.kind == KindArray:
		return m.elements(t.elem, v, t.count, from)
	case t.kind == KindMarshaler:
		b, err := t.marshal(v)
		if err != nil {
			return err
		}
		m.work += len(b) / word
		return m.add(countedSize(len(b), 1))
	}
	return m.reference(t, v, from)
}

func (m *measurer) elements(elem *Type, first unsafe.Pointer, count int, from trail) error {
	for i := range count {
		if err := m.value(elem, unsafe.Add(first, i*elem.size), from); err != nil {
			return WithinElement(i, err)
		}
	}
	return nil
}

func (m *measurer) reference(t *Type, v unsafe.Pointer, from trail) error {
	r, header := t.referenceAt(v)
	if err := m.add(varintSize(header)); err != nil || r.count == 0 {
		return err
	}
	if t.NeedsFiller() {
		return m.add(min(r.count, maxSize))
	}
	if size, ok := m.sizes[r]; ok {
		return m.add(size)
	}
	next, err := from.follow(r)
	if err != nil {
		return err
	}

	sizeBefore, workBefore := m.size, m.work
	switch t.kind {
	case KindGoPointer:
		err = m.value(t.elem, r.to, next)
	case KindNestedSlice:
		err = m.elements(t.elem, r.to, r.count, next)
	default:
		err = t.eachKeyAndValue(t.valueAt(v), func(part *Type, v unsafe.Pointer) error { return m.value(part, v, next) })
	}
	if m.work-workBefore >= worthRemembering {
		m.sizes[r], m.work = m.size-sizeBefore, workBefore
	}
	return err
}

// referenceAt returns the reference at v, and the number with which its encoding begins.
func (t *Type) referenceAt(v unsafe.Pointer) (r reference, header int) {
	to := *(*unsafe.Pointer)(v) // pointers, slices and maps all begin with a pointer
	switch {
	case to == nil:
		return reference{}, 0
	case t.kind == KindGoPointer:
		return reference{t, to, 1}, 1
	case t.kind == KindNestedSlice:
		count := (*sliceHeader)(v).len
		return reference{t, to, count}, count
	}
	count := t.valueAt(v).Len()
	return reference{t, to, count}, count + 1
}

func (t trail) follow(r reference) (trail, error) {
	t.depth++
	switch {
	case r == t.mark:
		return t, errCycle
	case t.depth > MaxNesting:
		return t, errTooDeep
	case t.depth&(t.depth-1) == 0:
		t.mark = r
	}
	return t, nil
}

func countedSize(count, size int) int { return varintSize(count) + count*size }

func varintSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }
