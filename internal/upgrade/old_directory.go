package upgrade

import (
	"encoding/binary"
	"fmt"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/shm"
)

// The value of a directory's node.
const (
	entryStateAt     = 0
	entryTagAt       = 8
	entryTypesSizeAt = 16
	entryBodySizeAt  = 24
	entryGuardsAt    = 32
	entryHeaderSize  = 48

	removedState = ^uint64(0)
	maxName      = 255
)

// oldKind is the kind of an object.
type oldKind uint32

const (
	valueKind oldKind = 1 + iota
	domainKind
	queueKind
	listKind
	mapKind
	skipListKind
	cacheKind
	topicKind
)

// oldKinds has each kind's name, its number of types, and the least size of its body.
var oldKinds = map[oldKind]struct {
	name     string
	types    int
	bodySize shm.Size
}{
	valueKind:    {"value", 1, 0},
	domainKind:   {"domain", 1, 64},
	queueKind:    {"queue", 1, firstChunkAt + firstChunkSize},
	listKind:     {"list", 2, 8},
	mapKind:      {"map", 2, mapBodySize},
	skipListKind: {"skiplist", 2, skipListHeadAt + 8},
	cacheKind:    {"cache", 2, cacheHistoryAt + pageTableSize},
	topicKind:    {"topic", 1, firstChunkAt + firstChunkSize},
}

// oldObject is an object that has not been removed.
type oldObject struct {
	*oldDomain
	entry block
	name  string
	kind  oldKind
	types []*layout.Type
	body  shm.Offset
}

func (o *oldObject) String() string { return fmt.Sprintf("%s %q", oldKinds[o.kind].name, o.name) }

// directoryReader lists the objects, and accounts for every block that is not one of theirs.
type directoryReader struct {
	*oldDomain
	liveBlocks map[shm.Offset]int  // how many name each guard
	unlisted   map[shm.Offset]bool // the directory's live blocks that have yet to be found
	removed    map[shm.Offset]bool // the entries that are linked, but whose objects are gone
}

// readDirectory verifies the heap and the directory, and returns the objects.
func (f *oldFile) readDirectory() (objects []*oldObject) {
	f.checkPages()
	r := directoryReader{newOldDomain(f), map[shm.Offset]int{}, map[shm.Offset]bool{}, map[shm.Offset]bool{}}
	for guard := range f.guardsFrom(directoryGuardsAt) {
		if guard-guardPoolAt >= guardPoolSize || guard%guardSize != 0 {
			fault.Corrupt("the directory lists %#x, which is not one of its guards", guard)
		}
		r.guards[guard] = true
	}
	r.countBlocks()
	r.openAccount(r.liveBlocks)
	for bucket := range f.buckets {
		r.walkChain(f.word(f.bucketsAt+shm.Offset(bucket*shm.WordSize)), nil, func(n node) {
			requireHashed(n, 0)
			if n.order>>1%f.buckets != bucket || len(n.key) == 0 || len(n.key) > maxName {
				fault.Corrupt("the name at %#x is impossible, or in the wrong bucket", n.At)
			}
			if o := r.readEntry(n); o != nil {
				objects = append(objects, o)
			}
		})
	}
	r.explainTheRest(objects)
	return objects
}

func (r *directoryReader) countBlocks() {
	for b := range r.blocks {
		switch {
		case b.state.isLive():
			r.liveBlocks[b.state.guard()]++
		case b.state != looseState && !b.state.isRetired():
			fault.Corrupt("the block at %#x has the impossible state %#x", b.At, b.state)
		}
		if r.owns(b) {
			r.unlisted[b.At] = true
		}
	}
}

// readEntry returns nil if the object is gone.
func (r *directoryReader) readEntry(n node) *oldObject {
	delete(r.unlisted, n.At)
	header := r.read(n.block, n.valueAt, entryHeaderSize)
	if wordIn(header, entryStateAt) == removedState {
		r.removed[n.At] = true
		return nil
	}
	if n.isDeleted {
		fault.Corrupt("the entry of %q is deleted, and its object has not been removed", n.key)
	}
	o := &oldObject{oldDomain: newOldDomain(r.oldFile), entry: n.block, name: string(n.key)}
	explain(fmt.Sprintf("object %q", o.name), func() {
		o.readHeader(n, header)
		for guard := range r.guardsFrom(n.At.Plus(n.valueAt + entryGuardsAt)) {
			if r.claim(guard).Size < guardSize || r.link(guard+guardObjectAt) != n.At {
				fault.Corrupt("it lists %#x, which is not one of its guards", guard)
			}
			delete(r.unlisted, guard)
			o.guards[guard] = true
		}
		o.openAccount(r.liveBlocks)
	})
	return o
}

func (o *oldObject) readHeader(n node, header []byte) {
	tag := wordIn(header, entryTagAt)
	o.kind = oldKind(tag)
	kind, isKnown := oldKinds[o.kind]
	if version := tag >> 32; !isKnown || version < 1 || version > 2 {
		fault.Corrupt("it has the unknown kind %d, in version %d", o.kind, version)
	}
	typesAt, typesSize := n.valueAt+entryHeaderSize, shm.Size(wordIn(header, entryTypesSizeAt))
	o.types = parseTypes(o.read(n.block, typesAt, typesSize), kind.types)

	least := kind.bodySize
	isFlat := o.types[0].Width() >= 0
	if (o.kind == valueKind || o.kind == domainKind) && !isFlat {
		fault.Corrupt("its recorded type, %v, is not pointer-free", o.types[0])
	}
	if o.kind == valueKind {
		least = shm.Size(o.types[0].Width())
	}
	bodyAt, bodySize := shm.Align(typesAt+typesSize, 64), shm.Size(wordIn(header, entryBodySizeAt))
	end := n.valueAt + n.valueSize
	if bodySize < least || end > n.Size || bodyAt > end || bodySize > end-bodyAt {
		fault.Corrupt("it is too small for its kind")
	}
	o.body = n.At.Plus(bodyAt)
}

func parseTypes(b []byte, count int) (types []*layout.Type) {
	for range count {
		if len(b) < 4 || uint64(binary.LittleEndian.Uint32(b)) > uint64(len(b)-4) {
			fault.Corrupt("the recorded type is cut short")
		}
		end := 4 + int(binary.LittleEndian.Uint32(b))
		t, err := layout.Parse(b[4:end])
		if err != nil {
			fault.Corrupt("the recorded type: %v", err)
		}
		types, b = append(types, t), b[end:]
	}
	return types
}

// explainTheRest requires that each live block outside the listed objects belongs to an unfinished
// step of the directory's, or to an object that was being torn down.
func (r *directoryReader) explainTheRest(objects []*oldObject) {
	for at := range r.unlisted {
		if !r.isUnfinished(at) && !r.isGuardOfRemoved(at) {
			fault.Corrupt("the directory has lost an entry or a guard")
		}
	}
	for _, o := range objects {
		for guard := range o.guards {
			delete(r.liveBlocks, guard)
		}
	}
	for guard := range r.liveBlocks {
		if !r.guards[guard] && !r.isGuardOfRemoved(guard) {
			fault.Corrupt("some blocks belong to nothing")
		}
	}
}

func (r *directoryReader) isGuardOfRemoved(at shm.Offset) bool {
	if guard := r.blockAt(at); !r.guards[guard.state.guard()] || guard.Size < guardSize {
		return false
	}
	entry := r.link(at + guardObjectAt)
	return r.removed[entry] || r.isUnfinished(entry) || r.blockAt(entry).state.isRetired()
}

// explain runs read, and adds to any damage that it meets the name of what was being read.
func explain(what string, read func()) {
	if err := fault.Try(read); err != nil {
		fault.Corrupt("%s: %s", what, string(err.(fault.Damage))) //nolint:errorlint // Try returns nothing else
	}
}
