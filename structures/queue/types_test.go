//go:build !sim

package queue_test

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/casement/casement/codec"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

type order struct {
	Tags    []string
	Prices  map[string]float64
	Limit   *int
	From    netip.Addr
	Parts   []*order
	Context context.Context `casement:"-"`
}

func TestExtendedTypesGoThrough(t *testing.T) {
	s, in, out := ends[order](t, 16*env.MiB)
	ctx := env.Context(t)
	sent := []order{
		{Tags: []string{"a"}, Prices: map[string]float64{}, Limit: new(0), From: netip.IPv6Loopback(), Parts: []*order{nil, {}}},
		{},
		{Tags: strings.Fields(strings.Repeat("many ", 100_000))},
	}
	env.Must(in.PushBatch(ctx, sent))
	got := []order{{}, {Tags: []string{"stale"}, Context: ctx}, {}}
	got[0] = env.Must(out.Receive(ctx)).Value()
	env.Equal(t, "popped", env.Must(out.PopBatch(ctx, got[1:])), 2)
	env.Equal(t, "they came back the same", reflect.DeepEqual(got, sent), true)
	env.OK(t, s.Check())
}

func TestAddingAFieldIsAMismatchThatNamesIt(t *testing.T) {
	type before struct{ ID int }
	type after struct {
		ID   int
		Tags []string
	}
	s := testseg.New(t, env.MiB)
	env.OK(t, env.Must(queue.Open[before](s, "before")).Close())
	env.OK(t, env.Must(queue.Open[after](s, "after")).Close())
	env.Is(t, env.Err(queue.Open[after](s, "before")), segment.ErrTypeMismatch, "field Tags: not in the recorded type")
	env.Is(t, env.Err(queue.Open[before](s, "after")), segment.ErrTypeMismatch, "field Tags: recorded, but missing here")
	env.OK(t, queue.Remove(s, "after"))
}

func TestBadValuesAreRefusedAndTheRestGoOn(t *testing.T) {
	s, in, out := ends[order](t, env.MiB)
	ctx := env.Context(t)
	cyclic := &order{}
	cyclic.Parts = []*order{cyclic}
	n, err := in.PushBatch(ctx, []order{{}, *cyclic, {}})
	env.Is(t, err, fs.ErrInvalid, "field Parts[0]", "cyclic")
	env.Equal(t, "pushed", n, 1)

	doubling := &order{}
	for range 100 {
		doubling = &order{Parts: []*order{doubling, doubling}}
	}
	env.Is(t, in.Push(ctx, *doubling), segment.ErrNoSpace, "never fit") // though the queue is not empty
	env.Equal(t, "length", env.Must(out.Len()), 1)
	env.Is(t, env.Err(queue.Open[struct{ Done chan int }](s, "new")), fs.ErrInvalid, "field Done", `casement:"-"`)
}

// A producer without the tag stores a batch as one record, with the field set.
func TestAFlatTypeMayOmitAField(t *testing.T) {
	type plain struct{ N, Secret int }
	type tagged struct {
		N      int
		Secret int `casement:"-"`
	}
	s, ctx := testseg.New(t, env.MiB), env.Context(t)
	plains, tags := env.Must(queue.Open[plain](s, "q")), env.Must(queue.Open[tagged](s, "q"))
	env.Must(plains.PushBatch(ctx, []plain{{1, 9}, {2, 9}, {3, 9}}))
	env.OK(t, tags.Push(ctx, tagged{4, 9}))
	env.Equal(t, "the first", env.Must(tags.Pop(ctx)), tagged{N: 1})
	got := make([]tagged, 2)
	env.Equal(t, "popped", env.Must(tags.PopBatch(ctx, got)), 2)
	env.Same(t, "the batch", got, []tagged{{N: 2}, {N: 3}})
	env.Equal(t, "what was stored", env.Must(plains.Pop(ctx)), plain{N: 4})
}

func TestPopKeepsTheBytesOfWhatItCannotDecode(t *testing.T) {
	s := testseg.New(t, env.MiB)
	q := env.Must(queue.Open[int](s, "q", queue.WithCodec(codec.JSON)))
	raw := env.Must(queue.Open[[]byte](s, "q"))
	env.Must(raw.PushBatch(t.Context(), [][]byte{[]byte("one"), []byte("two"), []byte("3"), []byte("four")}))
	bytesIn := func(err error) string {
		env.Is(t, err, codec.ErrDecode, `"q"`)
		refusal, _ := errors.AsType[*codec.DecodeError](err)
		return string(refusal.Data)
	}
	env.Equal(t, "bytes", bytesIn(env.Err(q.TryPop())), "one")
	n, err := q.PopBatch(t.Context(), make([]int, 9))
	each := err.(interface{ Unwrap() []error }).Unwrap()
	env.Same(t, "the good and the bad", []any{n, bytesIn(each[0]), bytesIn(each[1])}, []any{1, "two", "four"})
}
