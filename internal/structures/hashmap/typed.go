package hashmap

import (
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
	isync "github.com/casement/casement/internal/sync"
)

// Typed is a map from Ks to Vs.
type Typed[K comparable, V any] struct {
	Keyed *keyed.Typed[K, V]

	// These are copied from Keyed, to be at hand for the fast path.
	index               *Index
	calls               *isync.Pool[keyed.Call]
	root                shm.Offset
	keys                layout.Key[K]
	hasFastPath, isFlat bool
}

// Open finds or makes a map from Ks to Vs.
func Open[K comparable, V any](a *object.Attachment, name string, o keyed.Options) (*Typed[K, V], error) {
	t, err := keyed.OpenTyped[K, V](a, Kind, name, o, open, keyed.UnorderedKeys[K])
	if err != nil {
		return nil, err
	}
	keys := t.Keys.Unordered()
	return &Typed[K, V]{
		Keyed: t, index: indexBehind(t.Untyped), calls: t.Untyped.Calls(), root: t.Untyped.Root, keys: *keys,
		hasFastPath: keys.IsPlain() && !t.Values.MayRunUserCode(), isFlat: t.Values.IsFlat(),
	}, nil
}

// Generic code is compiled in the user's package. That package can inline a function from a package
// that it does not import only if each package in between has inlined the function too. So this
// package and the public package instantiate their types.
var _ *Typed[int, int]
