package offptr

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/value"
	"github.com/casement/casement/segment"
)

// Named finds the T of this name, or constructs it. All the objects of a segment share one
// set of names, and a name has 1 to 255 bytes.
//
// init, which may be nil, runs on a zeroed copy in the segment that nobody else can see. It
// may run in several processes at once, and one copy wins. If init fails, or its process
// dies, the copy is freed; but what init itself allocated is not.
func Named[T any](s *segment.Segment, name string, init func(*T) error) (Ptr[T], error) {
	p, err := value.FindOrMake(object.Of(s), name, init)
	return Ptr[T]{off: uint64(p)}, err
}

// Lookup finds the T of this name, or fails with fs.ErrNotExist.
func Lookup[T any](s *segment.Segment, name string) (Ptr[T], error) {
	p, err := value.Find[T](object.Of(s), name)
	return Ptr[T]{off: uint64(p)}, err
}

// RemoveNamed removes the name and frees the value, or fails with fs.ErrNotExist.
// As with Free, nobody may use the value afterwards. If the caller dies, both
// have happened or neither.
func RemoveNamed(s *segment.Segment, name string) error {
	return object.Of(s).Remove(value.Kind, name)
}
