package window

import (
	"cmp"
	"context"
	"fmt"

	"github.com/casement/casement/internal/object"
	ihashmap "github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/keyed"
	ilist "github.com/casement/casement/internal/structures/list"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/window/internal/agent"
)

// List is a [list.List] on any node, and each method keeps the promises of its
// namesake there. The set of methods is frozen, so a fake may implement it; a
// method that [list.List] gains is not added here.
//
// On another node each call waits for one round trip, with these exceptions. Update takes a
// round trip to read and another for each attempt to write, and so does LoadAndDelete if V
// has marshalers. Range takes a round trip for each 64 KiB, and shows entries as they were
// when their page was fetched.
type List[K cmp.Ordered, V any] interface {
	Load(k K) (v V, ok bool, err error)
	Store(k K, v V) error
	LoadOrStore(k K, v V) (actual V, loaded bool, err error)
	LoadAndDelete(k K) (v V, loaded bool, err error)
	Update(k K, f func(old V, loaded bool) (V, list.Op)) (V, error)
	Range(f func(K, V) bool) error
	RangeFrom(from K, f func(K, V) bool) error
	Len() (int, error)
	Close() error
}

// Map is a [hashmap.Map] on any node, as [List] is a list. Its set of methods is
// frozen too.
type Map[K comparable, V any] interface {
	Load(k K) (v V, ok bool, err error)
	Store(k K, v V) error
	LoadOrStore(k K, v V) (actual V, loaded bool, err error)
	LoadAndDelete(k K) (v V, loaded bool, err error)
	Update(k K, f func(old V, loaded bool) (V, hashmap.Op)) (V, error)
	Range(f func(K, V) bool) error
	Len() (int, error)
	Close() error
}

// OpenList is [list.Open] on the segment of a rank's node. See [OpenQueue].
func OpenList[K cmp.Ordered, V any](ctx context.Context, g *Group, rank int, name string, opts ...list.Option) (List[K, V], error) {
	if object.Configure(opts).Codec != nil {
		return nil, unsupportedOption("OpenList", "WithCodec")
	}
	if onNode, err := g.locate("OpenList", rank); err != nil {
		return nil, err
	} else if onNode {
		l, err := list.Open[K, V](g.Segment(), name, opts...)
		return orNil[List[K, V]](l, err)
	}
	t := new(agent.Keyed[K, V])
	var err error
	t.Keys, err = keyed.OrderedKeys[K]()
	if err != nil {
		return nil, wrap("OpenList", err)
	}
	return orNil[List[K, V]](remoteKeyed[K, V]{t}, openKeyed(ctx, g, rank, ilist.Kind, name, t))
}

// OpenMap is [hashmap.Open] on the segment of a rank's node. See [OpenQueue].
func OpenMap[K comparable, V any](ctx context.Context, g *Group, rank int, name string, opts ...hashmap.Option) (Map[K, V], error) {
	if object.Configure(opts).Codec != nil {
		return nil, unsupportedOption("OpenMap", "WithCodec")
	}
	if onNode, err := g.locate("OpenMap", rank); err != nil {
		return nil, err
	} else if onNode {
		m, err := hashmap.Open[K, V](g.Segment(), name, opts...)
		return orNil[Map[K, V]](m, err)
	}
	t := new(agent.Keyed[K, V])
	var err error
	t.Keys, err = keyed.UnorderedKeys[K]()
	if err != nil {
		return nil, wrap("OpenMap", err)
	}
	return orNil[Map[K, V]](remoteKeyed[K, V]{t}, openKeyed(ctx, g, rank, ihashmap.Kind, name, t))
}

// remoteKeyed is a list or a map on another node.
type remoteKeyed[K comparable, V any] struct{ *agent.Keyed[K, V] }

func openKeyed[K comparable, V any](
	ctx context.Context, g *Group, rank int, kind object.Kind, name string, t *agent.Keyed[K, V],
) (err error) {
	t.Values, err = remoteEncoder[V]()
	if err != nil {
		return fmt.Errorf("window: %.300q: %w", name, err)
	}
	t.Handle, err = g.open(ctx, rank, kind, name, 0, t.Keys.Type(), t.Values.Type())
	return err
}
