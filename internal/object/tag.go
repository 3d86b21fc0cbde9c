package object

import (
	"fmt"

	"github.com/casement/casement/internal/fault"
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

// KnownKind is Kind that returns an error in place of nil.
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
	case found != TagOf(k):
		return fmt.Errorf("%w: it has version %d, and this release knows version %d", fault.ErrVersion, found.version(), k.Version())
	}
	return nil
}
