package object

import (
	"fmt"
)

// Tag is how an object records its kind: the version in the high half, and the ID in the low.
type Tag uint64

// TagOf returns the tag of a kind's objects.
func TagOf(k Kind) Tag { return Tag(k.Version())<<32 | Tag(k.ID()) }

func (t Tag) id() uint32      { return uint32(t) }
func (t Tag) version() uint32 { return uint32(t >> 32) }

// Kinds is the kinds that a release knows. The release leaves objects of any other kind alone.
type Kinds []Kind

// Find returns the kind with a tag, or nil.
func (ks Kinds) Find(t Tag) Kind {
	for _, k := range ks {
		if t == TagOf(k) {
			return k
		}
	}
	return nil
}

// name names the kind with a tag, whatever its version.
func (ks Kinds) name(t Tag) string {
	for _, k := range ks {
		if k.ID() == t.id() {
			return k.Name()
		}
	}
	return fmt.Sprintf("object of kind %d", t.id())
}
