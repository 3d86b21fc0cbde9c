package object

import (
	"fmt"
	"slices"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
)

// Kind is one version of one structure, as tools need it: without Go types. Each
// structure's package has a value of it, and package structures lists them. It is an
// interface so that a kind with a part missing does not compile.
//
// The methods that take an entry read the object without opening it, through a
// read-only guard. They may run while others change it, and report damage by fault.Corrupt.
//
// If a kind is also an offptr.Tallier, its objects' guards keep tallies.
type Kind interface {
	// ID and Version are recorded in each object of the kind, as its Tag. The next
	// version belongs to the kind too, so a later layout of the structure must add two.
	ID() uint32
	Version() uint32
	// Name is for people.
	Name() string
	// Roles says what each of an object's recorded types is the type of.
	Roles() []Role

	// Open returns the validated byte-level API of an object.
	Open(a *Attachment, name string, opts Options) (Container, error)
	// Audit claims the object's blocks, and reports whether it was able to find them all.
	Audit(a *Audit, e Entry, reader *offptr.Guard) (complete bool)
	// Count measures the contents.
	Count(e Entry, reader *offptr.Guard) Counts
	// Estimate is Count in a time that does not grow with the contents. A figure for which
	// the structure has no counter is Unknown.
	Estimate(e Entry, reader *offptr.Guard) Counts
	// Mover returns the way to move the blocks, or nil if none can move.
	Mover(e Entry) Mover
	// Dump writes the contents, a line for each element.
	Dump(e Entry, reader *offptr.Guard, out *JSONLines)
}

// EarlyRetirer is a Kind whose domains need offptr.Domain.RetiresEarly.
type EarlyRetirer interface{ RetiresEarly() }

// Role says what a recorded type is the type of.
type Role uint8

// The roles.
const (
	Element Role = iota // a message, a node, or a named value
	Key
	Value
)

// prefix introduces a difference between two types of this role.
func (r Role) prefix() string { return [...]string{Element: "", Key: "key: ", Value: "value: "}[r] }

// Options say how to open an object by its kind.
type Options struct {
	// Types has a type for each of the kind's roles, and the object is made if it is
	// missing. If it is nil, the object must exist, and any types will do.
	Types []*layout.Type
	// MustExist keeps a missing object from being made, though there are types.
	MustExist bool
	// Limit is that of a queue which has to be made, or the bytes of such a topic or cache.
	Limit int
}

// Container is an object opened by its kind. Its concrete type has the rest of the
// byte-level API, which checks all that it is given against the recorded types.
type Container interface {
	Len() (int, error)
	// Clear takes out what was there, in many steps. It works in a full segment.
	Clear() error
	Close() error
}

// Keyed is the Container of each kind whose roles are Key and Value. Whatever the structure, a key
// is given in a hash map's encoding, as layout.Type.ParseKeyJSON returns it. A malformed key or
// value changes nothing, and gives layout.ErrMalformed.
type Keyed interface {
	Container
	// Types returns the recorded types.
	Types() (key, value *layout.Type)
	// Load shows read the value of a key, in place, if there is one.
	Load(key []byte, read func(value []byte)) (found bool, err error)
	// Store takes a cache's ttl. A kind whose entries never expire refuses any but 0.
	Store(key, value []byte, ttl time.Duration) error
	// Delete reports whether this call deleted the key's value.
	Delete(key []byte) (found bool, err error)
}

// Counts is what a kind says of an object's contents.
type Counts struct {
	Len, Unacked, Limit int
	Added               int64 // the messages ever pushed, cancelled ones included
	SendClosed          bool
	// LenIsLiveBlocks says that Len is the number of the object's live blocks. The caller
	// counts those, in its one pass over the heap.
	LenIsLiveBlocks bool
	// UnackedBy has the deliveries that each peer holds.
	UnackedBy   map[peer.ID]int
	Subscribers []Subscriber
}

// Subscriber is a named position in a topic.
type Subscriber struct {
	Name  string
	Lag   int64
	Owner peer.ID // zero if nobody has it
}

// Unknown stands for a figure that an estimate lacks.
const Unknown = -1

// Tag is how an object records its kind: the version in the high half, and the ID in the low.
//
// An object with an extended type or a codec has the version after its kind's. The structure
// is the same. But a release that cannot parse the types then leaves the object alone, where
// it would otherwise call the segment corrupt.
type Tag uint64

// TagOf returns the tag of a kind's objects that have these types.
func TagOf(k Kind, types ...*layout.Type) Tag {
	version := k.Version()
	if slices.ContainsFunc(types, (*layout.Type).Extended) {
		version++
	}
	return Tag(version)<<32 | Tag(k.ID())
}

// isOf reports whether an object of kind k may have this tag.
func (t Tag) isOf(k Kind) bool {
	return t.id() == k.ID() && (t.version() == k.Version() || t.version() == k.Version()+1)
}

func (t Tag) id() uint32      { return uint32(t) }
func (t Tag) version() uint32 { return uint32(t >> 32) }

// Kinds is the kinds that a release knows. It leaves objects of any other alone.
type Kinds []Kind

// Find returns the kind with a tag, or nil.
func (ks Kinds) Find(t Tag) Kind {
	for _, k := range ks {
		if t.isOf(k) {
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

// KnownKind is Kind, with an error for nil.
func (e Entry) KnownKind() (Kind, error) {
	kind := e.Kind()
	if kind == nil {
		return nil, fmt.Errorf("%w: a later release made this %s", fault.ErrVersion, e.KindName())
	}
	return kind, nil
}

// KindOf returns the kind of the object with a name.
func (a *Attachment) KindOf(name string) (kind Kind, err error) {
	err = a.Directory.Use(Spec{Name: name}, func(e Entry) (err error) {
		kind, err = e.KnownKind()
		return err
	})
	if err != nil {
		return nil, a.WrapUnknown(name, err)
	}
	return kind, nil
}

// requireKind returns an error unless the object is of kind k.
func (e Entry) requireKind(k Kind) error {
	switch found := e.tag(); {
	case found.id() != k.ID():
		return fmt.Errorf("%w: that name belongs to a %s", fault.ErrTypeMismatch, e.KindName())
	case !found.isOf(k):
		return fmt.Errorf("%w: it has version %d, and this release knows versions %d and %d",
			fault.ErrVersion, found.version(), k.Version(), k.Version()+1)
	}
	return nil
}
