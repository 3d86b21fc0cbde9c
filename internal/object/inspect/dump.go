package inspect

import (
	"io"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
)

// Dump writes an object's contents as JSON Lines, a line to each Write, and consumes nothing. While w stalls, a few
// blocks of the object cannot be freed. If the object is removed meanwhile, none of its blocks can be freed.
func Dump(a *object.Attachment, name string, w io.Writer) error {
	return dump(a, name, object.JSONLines{W: w})
}

// DumpValues is Dump with only the value on each line.
func DumpValues(a *object.Attachment, name string, w io.Writer) error {
	return dump(a, name, object.JSONLines{W: w, OnlyValues: true})
}

func dump(a *object.Attachment, name string, out object.JSONLines) error {
	err := a.Directory.Use(object.Spec{Name: name}, func(e object.Entry) error {
		kind, err := e.KnownKind()
		if err != nil {
			return err
		}
		return e.Env().ReadOnly.With(func(reader *offptr.Guard) error {
			kind.Dump(e, reader, &out)
			return nil
		})
	})
	if err != nil {
		return a.WrapUnknown(name, err)
	}
	return out.Err
}
