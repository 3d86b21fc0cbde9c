package object

import (
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/shm"
)

// Spec says which object is wanted, and how to make it if it is missing.
type Spec struct {
	Name string
	// Kind is nil if an existing object of any kind will do.
	Kind Kind
	// Types has a type for each of the kind's roles. If it is nil, the object must exist,
	// and any types will do.
	Types     []*layout.Type
	MustExist bool
	// Ephemeral, if not nil, is Kind, and makes the object end with the handle that creates it.
	Ephemeral Ephemeral

	BodySize shm.Size
	// Init, if not nil, fills in the zeroed body of an entry that nobody else can see yet.
	Init func(Entry) error

	made entryPtr // the entry that the latest search has created, if any
}

// ValidName returns an error unless an object, or a part of an object, may have this name.
func ValidName(name string) error {
	if name == "" || len(name) > MaxName {
		return fmt.Errorf("%w: a name must have 1 to %d bytes, not %d", fs.ErrInvalid, MaxName, len(name))
	}
	return nil
}

func (spec *Spec) valid() error {
	if err := ValidName(spec.Name); err != nil {
		return err
	}
	if spec.Types != nil && len(spec.Types) != len(spec.Kind.Roles()) {
		return fmt.Errorf("%w: a %s has %d types, not %d", fs.ErrInvalid, spec.Kind.Name(), len(spec.Kind.Roles()), len(spec.Types))
	}
	return nil
}

func (spec *Spec) accept(e Entry) error {
	if spec.Kind == nil {
		return nil
	}
	if err := e.requireKind(spec.Kind); err != nil || spec.Types == nil {
		return err
	}
	return e.requireTypes(spec.Kind, spec.Types)
}
