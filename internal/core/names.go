package core

import (
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/shm"
)

// Spec says which object is wanted, and how to make it if it is missing.
type Spec struct {
	Name string
	Kind names.Kind
	// Types are those of its elements: one, or a key's and a value's. If nil, the
	// object must exist, and any types will do.
	Types     []*layout.Type
	MustExist bool
	Size      shm.Offset
	Init      func(names.Entry) error
}

// Use finds or makes an object, and runs f while it cannot be freed. If f reports
// false, the object has been removed, and Use starts again.
func (s *Segment) Use(spec Spec, f func(g *hazard.Guard, e names.Entry) (bool, error)) error {
	if err := names.Valid(spec.Name); err != nil {
		return err
	}
	return s.write(func(g *hazard.Guard) error {
		for {
			e, found := s.dir.Find(g, spec.Name)
			if !found && (spec.MustExist || spec.Types == nil) {
				return fs.ErrNotExist
			}
			if !found {
				b := names.Blueprint{Kind: spec.Kind, Layout: marshal(spec.Types), Size: spec.Size, Init: spec.Init}
				if err := s.dir.Create(g, spec.Name, b); err != nil {
					return err
				}
				continue
			}
			if err := spec.accept(e); err != nil {
				return err
			}
			if done, err := f(g, e); done || err != nil {
				return err
			}
		}
	})
}

func (spec *Spec) accept(e names.Entry) error {
	if spec.Kind == 0 {
		return nil
	}
	if err := spec.Kind.Accept(e.Kind()); err != nil || spec.Types == nil {
		return err
	}
	for i, recorded := range Types(e) {
		if diff := spec.Types[i].Diff(recorded); diff != "" {
			role := [][]string{1: {""}, 2: {"key: ", "value: "}}[len(spec.Types)][i]
			return fmt.Errorf("%w: %s%s", fault.ErrTypeMismatch, role, diff)
		}
	}
	return nil
}

// RemoveObject removes a name and frees what it holds.
func (s *Segment) RemoveObject(kind names.Kind, name string) error {
	return s.WrapObject(kind, name, s.Use(Spec{Name: name, Kind: kind}, s.dir.Remove))
}

// Each calls visit for each object, with an eye to read it by.
func (s *Segment) Each(visit func(e names.Entry, eye *hazard.Guard)) error {
	return s.each(visit, func(names.Entry) {})
}

func (s *Segment) each(visit func(names.Entry, *hazard.Guard), dying func(names.Entry)) error {
	s.walking.Lock() // a crowd that held one eye each would wait for ever for a second
	defer s.walking.Unlock()
	return s.Look(func(outer *hazard.Guard) error {
		return s.Look(func(eye *hazard.Guard) error {
			s.dir.Each(outer, func(e names.Entry) { visit(e, eye) }, dying)
			return nil
		})
	})
}
