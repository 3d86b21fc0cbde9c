package object

import (
	"bytes"
	"encoding/binary"
	"sync"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
)

// NewEncoder returns the encoder for the messages or values of an object in a's segment. c may be nil.
func NewEncoder[T any](a *Attachment, c codec.Codec) (*layout.Encoder[T], error) {
	return layout.NewEncoder[T](c, int(a.Segment.Heap.Largest()))
}

// marshalTypes joins descriptors, each after its length in four bytes.
func marshalTypes(types []*layout.Type) (b []byte) {
	for _, t := range types {
		descriptor := t.Marshal()
		b = binary.LittleEndian.AppendUint32(b, uint32(len(descriptor)))
		b = append(b, descriptor...)
	}
	return b
}

// typeCache remembers the recorded types that an attachment has met, and which of the program's types they match.
// Parsing and comparing would take most of the time of opening an object, which a server does for each reply.
type typeCache struct {
	mu       sync.Mutex
	parsed   map[string][]*layout.Type // by their descriptors
	matching map[[2]*layout.Type]bool  // the wanted type, and the recorded type
}

// mostCached is how many results of each sort are kept, before all are forgotten.
const mostCached = 256

func (c *typeCache) parse(descriptors []byte, n int) []*layout.Type {
	c.mu.Lock()
	defer c.mu.Unlock()
	if types, ok := c.parsed[string(descriptors)]; ok && len(types) == n {
		return types
	}
	if c.parsed == nil || len(c.parsed) >= mostCached {
		c.parsed = map[string][]*layout.Type{}
	}
	copied := bytes.Clone(descriptors) // which damage cannot change meanwhile
	types := parseTypes(copied, n)
	c.parsed[string(copied)] = types
	return types
}

// diff names the first difference that keeps a wanted type from opening a recorded type, or
// returns "" if there is none.
func (c *typeCache) diff(wanted, recorded *layout.Type) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	pair := [2]*layout.Type{wanted, recorded}
	if c.matching[pair] {
		return ""
	}
	if diff := wanted.Diff(recorded); diff != "" && !wanted.IsRawFormOf(recorded) {
		return diff
	}
	if c.matching == nil || len(c.matching) >= mostCached {
		c.matching = map[[2]*layout.Type]bool{}
	}
	c.matching[pair] = true
	return ""
}

func parseTypes(b []byte, n int) []*layout.Type {
	types := make([]*layout.Type, n)
	for i := range types {
		if len(b) < 4 || int(binary.LittleEndian.Uint32(b)) > len(b)-4 {
			fault.Corrupt("the recorded type is cut short")
		}
		end := 4 + int(binary.LittleEndian.Uint32(b))
		t, err := layout.Parse(b[4:end])
		if err != nil {
			fault.Corrupt("the recorded type: %v", err)
		}
		types[i], b = t, b[end:]
	}
	return types
}
