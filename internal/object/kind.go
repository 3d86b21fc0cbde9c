package object

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
)

// Kind is one version of one structure, as tools need it: without Go types. Each structure's package has a Kind, and
// package structures lists them. Kind is an interface so that a kind with a method missing does not compile.
//
// The methods that take an entry read the object without opening it, through a read-only guard. They may run while
// other peers change the object, and report damage by fault.Corrupt.
//
// If a kind is also an offptr.ElementCounter, its objects' tallies count their elements too.
type Kind interface {
	// ID and Version are recorded in each object of the kind, as its Tag.
	ID() uint32
	Version() uint32
	// Name is for people.
	Name() string
	// Roles says what each of an object's recorded types is the type of.
	Roles() []Role

	// Open returns the validated byte-level API of an object.
	Open(a *Attachment, name string, opts Options) (Container, error)
	// Audit calls NoteLinked for the object's blocks, and reports whether it was able to find them all.
	Audit(a *Audit, e Entry, reader *offptr.Guard) (complete bool)
	// Count measures the contents.
	Count(e Entry, reader *offptr.Guard) Counts
	// Estimate is Count in a time that does not grow with the contents. A figure for which
	// the structure has no counter is Unknown.
	Estimate(e Entry, reader *offptr.Guard) Counts
	// Mover returns the way to move the object's blocks, or nil if no block can move.
	Mover(e Entry) Mover
	// Dump writes the contents, a line for each element.
	Dump(e Entry, reader *offptr.Guard, out *JSONLines)
}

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

// Counts is what a kind says of an object's contents.
type Counts struct {
	Len, Unacked, Limit                  int
	Delayed                              int // the part of Len that is not yet due
	MaxBytes                             int64
	Added                                int64 // the messages ever pushed, cancelled ones included
	SendClosed                           bool
	AutoRemove                           bool
	Hits, Misses, Evictions, Expirations int64 // of a cache
	// LenIsLiveBlocks says that Len is the number of the object's live blocks. The caller counts those blocks, in
	// its one pass over the heap.
	LenIsLiveBlocks bool
	// UnackedBy has the deliveries that each peer holds.
	UnackedBy map[peer.ID]int
	// PermitsBy has the permits that each peer holds.
	PermitsBy   map[peer.ID]int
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
