//go:build capi

package main_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/casement/casement/codec"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/topic"
)

type order struct {
	ID    uint64
	At    time.Time
	Tags  map[string][]string
	Photo []byte
	Next  *order
}

type place struct {
	Host netip.Addr
	Port int16
}

type otherCodec struct{ codec.Codec }

func (otherCodec) Name() string { return "other" }

// testdata/go_types.py has the other half.
func TestPythonSharesGoTypes(t *testing.T) {
	name := testseg.Name(t)
	s := testseg.Keep(t, env.Must(segment.Create(name, 1<<26)))
	sent := order{1<<64 - 1, time.Unix(1, 5).UTC(), map[string][]string{"a": {"é"}}, make([]byte, 3000), &order{ID: 2}}
	orders := env.Must(queue.Open[order](s, "orders"))
	other := env.Must(queue.Open[int](s, "other", queue.WithCodec(otherCodec{codec.JSON})))
	points := env.Must(topic.Open[[2]float32](s, "points"))
	names := env.Must(hashmap.Open[place, string](s, "names"))
	squares := env.Must(cache.Open[int, int](s, "squares", 1<<20))
	env.OK(t, orders.TryPush(sent))
	env.OK(t, other.TryPush(7))
	env.OK(t, points.Publish([2]float32{0.5, -1}))
	env.OK(t, names.Store(place{netip.IPv6Loopback(), 80}, "web"))
	env.OK(t, squares.Store(3, 9, 0))

	env.Program(t, "python3", "testdata/go_types.py", name).Start().Wait()

	env.Same(t, "the order that came back", env.Must(orders.TryPop()), sent)
	point, _, err := env.Must(points.Subscribe(topic.Latest)).TryNext()
	env.OK(t, err)
	env.Equal(t, "the point", point, [2]float32{2, 3})
	stored, _, err := names.Load(place{netip.MustParseAddr("10.0.0.1"), 22})
	env.OK(t, err)
	env.Equal(t, "the name", stored, "shell")
	square, _, err := squares.Load(4)
	env.OK(t, err)
	env.Equal(t, "the square", square, 16)

	env.Equal(t, "bytes", string(env.Must(env.Must(queue.Lookup[[]byte](s, "bytes")).TryPop())), "a")
	env.Equal(t, "a string", env.Must(env.Must(queue.Lookup[string](s, "str")).TryPop()), "é")
	env.Equal(t, "JSON", env.Must(env.Must(queue.Lookup[order](s, "json", queue.WithCodec(codec.JSON))).TryPop()).ID, 1)
	env.Equal(t, "keys", env.Must(env.Must(hashmap.Lookup[string, []byte](s, "seen")).Len()), 1)
	testseg.Rest(t, s)
}
