// Package value is a named, pointer-free value, which is the body of its directory entry.
// It has no algorithm of its own: the directory makes and removes it in one step each.
package value

import (
	"errors"
	"fmt"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// Find returns the T of this name.
func Find[T any](a *object.Attachment, name string) (offptr.Ptr[T], error) {
	return use[T](a, object.Spec{Name: name, MustExist: true})
}

// FindOrMake returns the T of this name. If there is none it makes a T. Unless init is nil, init
// runs on that T before other calls can see it.
func FindOrMake[T any](a *object.Attachment, name string, init func(*T) error) (offptr.Ptr[T], error) {
	spec := object.Spec{Name: name, BodySize: shm.SizeOf[T]()}
	if init != nil {
		spec.Init = func(e object.Entry) error { return init(object.BodyOf[T](e).Deref(e.Env().Mem)) }
	}
	return use[T](a, spec)
}

func use[T any](a *object.Attachment, spec object.Spec) (p offptr.Ptr[T], err error) {
	t, err := layout.Flat[T]()
	if err != nil {
		return 0, a.Wrap(Kind, spec.Name, err)
	}
	spec.Kind, spec.Types = Kind, []*layout.Type{t}
	err = a.Directory.Use(spec, func(e object.Entry) error {
		p = object.BodyOf[T](e)
		return nil
	})
	return p, a.Wrap(Kind, spec.Name, err)
}

// Kind describes named values to the tools.
var Kind object.Kind = kind{}

type kind struct{}

func (kind) ID() uint32           { return 1 }
func (kind) Version() uint32      { return 1 }
func (kind) Name() string         { return "value" }
func (kind) Roles() []object.Role { return []object.Role{object.Element} }

func (kind) Open(a *object.Attachment, name string, _ object.Options) (object.Container, error) {
	return nil, a.Wrap(Kind, name, fmt.Errorf("%w: it is used in place, through its Go type", errors.ErrUnsupported))
}

func (kind) Audit(_ *object.Audit, e object.Entry, _ *offptr.Guard) (complete bool) {
	e.Types(Kind) // this verifies the types
	return true
}

func (kind) Count(object.Entry, *offptr.Guard) object.Counts { return object.Counts{Len: 1} }

func (kind) Estimate(object.Entry, *offptr.Guard) object.Counts { return object.Counts{Len: 1} }

func (kind) Mover(object.Entry) object.Mover { return nil }

func (kind) Dump(e object.Entry, _ *offptr.Guard, out *object.JSONLines) {
	t := e.Types(Kind)[0]
	out.ValueAt(t, e.Env().Mem, e.Body(object.FlatSize(t)))
}
