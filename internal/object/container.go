package object

import (
	"time"

	"github.com/casement/casement/internal/layout"
)

// Options say how to open an object by its kind.
type Options struct {
	// Types has a type for each of the kind's roles, and the object is made if it is
	// missing. If it is nil, the object must exist, and any types will do.
	Types []*layout.Type
	// MustExist keeps a missing object from being made, though there are types.
	MustExist bool
	// Limit is the limit of a queue that has to be made, or the most bytes of such a topic or cache.
	Limit int
}

// Container is an object opened by its kind. Its concrete type has the rest of the
// byte-level API, which checks all that it is given against the recorded types.
type Container interface {
	Len() (int, error)
	// Clear takes out what the object held when Clear began, in many steps. It works in a full segment.
	Clear() error
	Close() error
}

// Keyed is the Container of each kind whose roles are Key and Value. Whatever the structure, a key
// is given in a hash map's encoding, as typejson.ParseKey returns it. A malformed key or
// value changes nothing, and gives layout.ErrMalformed.
type Keyed interface {
	Container
	// Types returns the recorded types.
	Types() (key, value *layout.Type)
	// Load calls read with the value of a key, in place, if the key has a value.
	Load(key []byte, read func(value []byte)) (found bool, err error)
	// Store takes a cache's ttl. A kind whose entries never expire refuses any ttl but 0.
	Store(key, value []byte, ttl time.Duration) error
	// Delete reports whether this call deleted the key's value.
	Delete(key []byte) (found bool, err error)
}
