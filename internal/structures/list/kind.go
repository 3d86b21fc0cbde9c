package list

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/structures/keyed"
)

// Kind describes lists to the tools. Its Open returns a *keyed.Raw.
var Kind object.Kind = kind{}

type kind struct{}

func (kind) ID() uint32           { return 4 }
func (kind) Version() uint32      { return 1 }
func (kind) Name() string         { return "list" }
func (kind) Roles() []object.Role { return keyed.Roles() }

func (kind) Open(a *object.Attachment, name string, opts object.Options) (object.Container, error) {
	return keyed.AsRaw(open(a, name, opts))
}

func (kind) Audit(a *object.Audit, e object.Entry, reader *offptr.Guard) (complete bool) {
	nodes := &listOf(e).chain
	noteLinked := func(n chain.Node) { a.NoteLinked(n.At.Block(), nodes.Size(n)) }
	nodes.Walk(reader, nodes.Start, chain.Key{}, func(n chain.Node) bool {
		noteLinked(n)
		return true
	}, noteLinked)
	return true
}

func (kind) Count(e object.Entry, reader *offptr.Guard) object.Counts {
	return listOf(e).view.Count(reader)
}

func (kind) Estimate(object.Entry, *offptr.Guard) object.Counts {
	return object.Counts{Len: object.Unknown}
}

func (kind) Mover(e object.Entry) object.Mover { return listOf(e) }

func (kind) Dump(e object.Entry, reader *offptr.Guard, out *object.JSONLines) {
	listOf(e).view.Dump(reader, out)
}
