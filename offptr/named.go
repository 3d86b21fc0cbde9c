package offptr

import (
	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/segment"
)

// Named finds the T of this name, or constructs it. All the objects of a segment
// share one set of names, each of 1 to 255 bytes.
//
// init, which may be nil, runs on a zeroed copy in the segment that nobody else
// can see. It may run in several processes at once, and one copy wins. If it fails,
// or its process dies, the copy is freed; what init itself allocated is not.
func Named[T any](s *segment.Segment, name string, init func(*T) error) (Ptr[T], error) {
	spec := core.Spec{Name: name, Size: shm.SizeOf[T]()}
	if init != nil {
		spec.Init = func(e names.Entry) error { return init(body[T](e).Deref(s)) }
	}
	return find[T](s, spec)
}

// Lookup finds the T of this name, or fails with fs.ErrNotExist.
func Lookup[T any](s *segment.Segment, name string) (Ptr[T], error) {
	return find[T](s, core.Spec{Name: name, MustExist: true})
}

func body[T any](e names.Entry) Ptr[T] { return Ptr[T]{off: uint64(e.Body(shm.SizeOf[T]()))} }

func find[T any](s *segment.Segment, spec core.Spec) (p Ptr[T], err error) {
	c := (*core.Segment)(s)
	t, err := layout.Flat[T]()
	if err == nil {
		spec.Kind, spec.Types = names.Value, []*layout.Type{t}
		err = c.Use(spec, func(_ *hazard.Guard, e names.Entry) (bool, error) {
			p = body[T](e)
			return true, nil
		})
	}
	return p, c.WrapObject(names.Value, spec.Name, err)
}

// RemoveNamed removes the name and frees the value, or fails with fs.ErrNotExist.
// As with Free, nobody may use the value afterwards. If the caller dies, both
// have happened or neither.
func RemoveNamed(s *segment.Segment, name string) error {
	return (*core.Segment)(s).RemoveObject(names.Value, name)
}
