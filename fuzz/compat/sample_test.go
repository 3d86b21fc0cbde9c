//go:build !sim

package compat_test

// testdata/v1.segment.gz is a segment as version 1 of the format has it, left by a
// process that died in the middle of several things. Every release must read it
// and go on writing to it. A later version adds a file; this one stays.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/casement/casement/internal/testing/formattest"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/sync"
)

const formatFixture = "testdata/v1.segment.gz"

// formatElement has every kind that a container's element may hold.
type formatElement struct {
	Bool    bool
	Int     int
	Int8    int8
	Int16   int16
	Int32   int32
	Int64   int64
	Uint    uint
	Uint8   uint8
	Uint16  uint16
	Uint32  uint32
	Uint64  uint64
	Uintptr uintptr
	F32     float32
	F64     float64
	C64     complex64
	C128    complex128
	Text    string
	When    time.Time
	Bytes   []byte
	Padded  []formatPadded
	Texts   [2]string
	Ptr     offptr.Ptr[int64]
	Slice   offptr.Slice[uint16]
}

type formatPadded struct {
	A uint8
	B int32
}

type formatKey struct {
	formatPadded
	Name   string
	Weight float64
	When   time.Time
}

// formatRoot has every kind that only lives in place.
type formatRoot struct {
	Mutex sync.Mutex
	Event sync.Event
	Flag  atomic.Bool
	I32   atomic.Int32
	I64   atomic.Int64
	U32   atomic.Uint32
	U64   atomic.Uint64
	Uptr  atomic.Uintptr
	Link  offptr.Atomic[int64]
	Slice offptr.Slice[uint16]
}

type formatNode struct {
	Next  offptr.Atomic[formatNode]
	Value int64
}

// formatObjects is all that the segment holds.
type formatObjects struct {
	root     *formatRoot
	stack    *offptr.Domain[formatNode]
	elements *queue.Queue[formatElement]
	numbers  *queue.Queue[int32] // batches, a limit, and closed
	blobs    *queue.Queue[[]byte]
	words    *list.List[string, formatElement]
	signed   *list.List[int16, bool]
	unsigned *list.List[uint64, bool]
	floats   *list.List[float64, bool]
	squares  *hashmap.Map[int64, int64] // enough for a bucket page
	texts    *hashmap.Map[string, []int32]
	structs  *hashmap.Map[formatKey, string]
}

func formatOpen(s *segment.Segment) formatObjects {
	reachable := func(g *offptr.Guard[formatNode], p offptr.Ptr[formatNode]) bool {
		at := g.Root(1).Load() // nothing else runs, so nothing needs protecting
		for at != p && !at.IsNil() {
			at = g.Deref(at).Next.Load()
		}
		return at == p
	}
	return formatObjects{
		env.Must(offptr.Named[formatRoot](s, "root", nil)).Deref(s),
		env.Must(offptr.OpenDomain(s, "stack", reachable)),
		env.Must(queue.Open[formatElement](s, "elements")),
		env.Must(queue.Open[int32](s, "numbers", queue.WithLimit(500))),
		env.Must(queue.Open[[]byte](s, "blobs")),
		env.Must(list.Open[string, formatElement](s, "words")),
		env.Must(list.Open[int16, bool](s, "signed")),
		env.Must(list.Open[uint64, bool](s, "unsigned")),
		env.Must(list.Open[float64, bool](s, "floats")),
		env.Must(hashmap.Open[int64, int64](s, "squares")),
		env.Must(hashmap.Open[string, []int32](s, "texts")),
		env.Must(hashmap.Open[formatKey, string](s, "structs")),
	}
}

func (o *formatObjects) element(i int) formatElement {
	link, _ := o.root.Link.LoadMarked()
	return formatElement{
		true, i, -8, -16, -32, math.MinInt64, 1, 8, 16, 32, math.MaxUint64, 64, 0.5, math.Inf(-1), 1 + 2i, -3i,
		"é\xff", time.Unix(1e9, 7).UTC(), bytes.Repeat([]byte{0, 1}, 100), []formatPadded{{1, 2}, {3, 4}}, [2]string{"", "b"},
		link, o.root.Slice,
	}
}

func (o *formatObjects) pushNode(value int64, beforeLinking func()) {
	env.Check(o.stack.Do(func(g *offptr.Guard[formatNode]) error {
		n, top := env.Must(g.New()), g.Root(1).Load()
		g.Deref(n).Value = value
		g.Deref(n).Next.Store(top)
		beforeLinking()
		g.Link(g.Root(1), top, n)
		return nil
	}))
}

// The contents. The keys of lists are in order.
var (
	formatWords    = []string{"", "a", "a\x00", "eight bytes and more", "eight bytes and most", "é"}
	formatSigned   = []int16{math.MinInt16, -1, 0, 7}
	formatUnsigned = []uint64{0, 1 << 63, math.MaxUint64}
	formatFloats   = []float64{math.Inf(-1), -1.5, 0, 1e-300, math.Inf(1)}
	formatTexts    = map[string][]int32{"": nil, "8 bytes!": {8}, strings.Repeat("long", 20): {1, -2, 3}}
	formatStructs  = map[formatKey]string{{formatPadded{1, 2}, "k", 0.25, time.Unix(5, 6).UTC()}: "v"}
	formatBlobs    = [][]byte{[]byte("first"), nil, bytes.Repeat([]byte("three pages "), 3000), []byte("last")}
)

func formatCount[T int32 | int64](from, to T) (numbers []T) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

func formatBuild(t *testing.T) (image []byte) {
	path, ctx := filepath.Join(t.TempDir(), "original"), env.Context(t)
	s := testseg.Keep(t, env.Must(segment.Create(path, env.MiB, segment.WithPlacement(segment.PreferSymmetric))))
	o := formatOpen(s)

	number := env.Must(offptr.New[int64](s))
	*number.Deref(s), o.root.Slice = -42, env.Must(offptr.MakeSlice[uint16](s, 3))
	copy(o.root.Slice.Deref(s), []uint16{1, 2, 3})
	o.root.Link.StoreMarked(number, true)
	o.root.Flag.Store(true)
	o.root.I32.Store(-1)
	o.root.I64.Store(-2)
	o.root.U32.Store(3)
	o.root.U64.Store(4)
	o.root.Uptr.Store(5)
	env.Must(o.root.Mutex.Lock(ctx, s))

	for i := range 8 {
		env.Check(o.elements.Push(ctx, o.element(i)))
	}
	env.Check(env.Must(o.elements.Receive(ctx)).Ack())
	env.Must(o.elements.Receive(ctx))
	nacked := env.Must(o.elements.Receive(ctx))
	env.Must(o.elements.Pop(ctx))
	env.Check(nacked.Nack())

	env.Must(o.numbers.PushBatch(ctx, formatCount[int32](0, 300)))
	env.Must(o.numbers.PopBatch(ctx, make([]int32, 5)))
	env.Check(o.numbers.CloseSend())

	for i, word := range formatWords {
		env.Check(o.words.Store(word, o.element(i)))
	}
	formatFill(o.signed, formatSigned)
	formatFill(o.unsigned, formatUnsigned)
	formatFill(o.floats, formatFloats)
	for n := range int64(100) {
		env.Check(o.squares.Store(n, n*n))
	}
	for k, v := range formatTexts {
		env.Check(o.texts.Store(k, v))
	}
	for k, v := range formatStructs {
		env.Check(o.structs.Store(k, "replaced"))
		env.Check(o.structs.Store(k, v))
	}
	o.pushNode(1, func() {})
	o.pushNode(2, func() {})

	env.Must(o.blobs.PushBatch(ctx, formatBlobs[:3]))
	abort := errors.New("abort")
	env.Is(t, queue.PushInPlace(ctx, o.blobs, 9, func([]byte) error { return abort }), abort)
	env.Check(queue.PushInPlace(ctx, o.blobs, 9, func([]byte) error {
		env.Check(o.blobs.Push(ctx, formatBlobs[3]))
		o.pushNode(3, func() { image = imageOf(s, path) })
		return nil
	}))
	return image
}

func formatFill[K int16 | uint64 | float64](l *list.List[K, bool], keys []K) {
	for _, k := range slices.Backward(keys) {
		env.Check(l.Store(k, true))
	}
}

func formatSame[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	pointers := cmp.Options{
		cmp.Comparer(func(a, b offptr.Ptr[int64]) bool { return a == b }),
		cmp.Comparer(func(a, b offptr.Slice[uint16]) bool { return a == b }),
	}
	if diff := cmp.Diff(want, got, pointers, cmpopts.EquateComparable(netip.Addr{}, netip.AddrPort{})); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

type formatKeyed[K comparable, V any] interface {
	Load(K) (V, bool, error)
	Range(func(K, V) bool) error
}

// formatContents returns the keys of a list or map in order, having looked each up too, and its values.
func formatContents[K comparable, V any](t *testing.T, keyed formatKeyed[K, V]) (keys []K, all map[K]V) {
	t.Helper()
	all = map[K]V{}
	env.OK(t, keyed.Range(func(k K, v V) bool {
		keys, all[k] = append(keys, k), v
		return true
	}))
	env.Equal(t, "distinct keys", len(all), len(keys))
	for _, k := range keys {
		v, found, err := keyed.Load(k)
		env.OK(t, err)
		env.Equal(t, fmt.Sprint("found ", k), found, true)
		formatSame(t, fmt.Sprint("the value of ", k), v, all[k])
	}
	return keys, all
}

func formatKeys[K comparable](t *testing.T, l formatKeyed[K, bool], want []K) {
	t.Helper()
	keys, all := formatContents(t, l)
	formatSame(t, "keys", keys, want)
	for k, v := range all {
		env.Equal(t, fmt.Sprint("the value of ", k), v, true)
	}
}

func formatDrain[T any](t *testing.T, q *queue.Queue[T], end error) (messages []T) {
	t.Helper()
	for {
		m, err := q.TryPop()
		if err != nil {
			env.Is(t, err, end)
			return messages
		}
		messages = append(messages, m)
	}
}

// formatCheckStats takes how many deliveries and new nodes the dead peer still has, until somebody
// opens their objects: one of each, or none after an upgrade.
func formatCheckStats(t *testing.T, s *segment.Segment, unrecovered int) {
	stats := env.Must(s.Stats())
	var objects []string
	for _, o := range stats.Objects {
		objects = append(objects, fmt.Sprintf("%s %s %d %d %d", o.Kind, o.Name, o.Len, o.Unacked, o.Limit))
	}
	formatSame(t, "objects", objects, []string{
		"queue blobs 4 0 0", fmt.Sprintf("queue elements 6 %d 0", unrecovered), "list floats 5 0 0", "queue numbers 295 0 500", "value root 1 0 0",
		"list signed 4 0 0", "map squares 100 0 0", fmt.Sprintf("domain stack %d 0 0", 2+unrecovered), "map structs 1 0 0", "map texts 3 0 0",
		"list unsigned 3 0 0", "list words 6 0 0",
	})
	env.Equal(t, "live peers", len(stats.Peers), 1)
}

func (o *formatObjects) checkInPlace(t *testing.T, s *segment.Segment) {
	r := o.root
	number, marked := r.Link.LoadMarked()
	env.Equal(t, "the root", fmt.Sprint(r.Flag.Load(), r.I32.Load(), r.I64.Load(), r.U32.Load(), r.U64.Load(), r.Uptr.Load(),
		*number.Deref(s), marked, r.Slice.Deref(s)), "true -1 -2 3 4 5 -42 true [1 2 3]")
	env.Equal(t, "the mutex's owner died", env.Must(r.Mutex.Lock(env.Context(t), s)), true)
	env.OK(t, r.Mutex.Unlock(s))
	notified := env.Go(func() error { return r.Event.Wait(env.Context(t), s, func() bool { return !r.Flag.Load() }) })
	r.Flag.Store(false)
	r.Event.Notify(s)
	env.OK(t, notified())

	o.pushNode(4, func() {})
	var values []int64
	env.OK(t, o.stack.Do(func(g *offptr.Guard[formatNode]) error {
		for p := g.Root(1).Load(); !p.IsNil(); p = g.Deref(p).Next.Load() {
			values = append(values, g.Deref(p).Value)
		}
		return nil
	}))
	formatSame(t, "the stack", values, []int64{4, 2, 1})
}

func (o *formatObjects) checkQueues(t *testing.T) {
	env.OK(t, o.elements.TryPush(o.element(8)))
	for _, want := range []struct{ i, attempts int }{{1, 2}, {2, 2}, {4, 1}, {5, 1}, {6, 1}, {7, 1}, {8, 1}} {
		d := env.Must(o.elements.TryReceive())
		formatSame(t, "a delivery", d.Value(), o.element(want.i))
		env.Equal(t, "attempts", d.Attempts(), want.attempts)
		env.OK(t, d.Ack())
	}
	env.Equal(t, "elements left", env.Must(o.elements.Len()), 0)

	env.Is(t, o.numbers.TryPush(0), queue.ErrSendClosed)
	formatSame(t, "numbers", formatDrain(t, o.numbers, io.EOF), formatCount[int32](5, 300))

	env.Must(o.blobs.PushBatch(env.Context(t), formatBlobs))
	formatSame(t, "blobs", formatDrain(t, o.blobs, queue.ErrEmpty), slices.Repeat(formatBlobs, 2))
}

func (o *formatObjects) checkKeyed(t *testing.T) {
	keys, words := formatContents(t, o.words)
	formatSame(t, "words", keys, formatWords)
	for i, word := range formatWords {
		formatSame(t, word, words[word], o.element(i))
	}
	formatKeys(t, o.signed, formatSigned)
	formatKeys(t, o.unsigned, formatUnsigned)
	formatKeys(t, o.floats, formatFloats)
	_, texts := formatContents(t, o.texts)
	formatSame(t, "texts", texts, formatTexts)
	_, structs := formatContents(t, o.structs)
	formatSame(t, "structs", structs, formatStructs)

	env.OK(t, o.signed.Store(3, true))
	_, _, err := o.signed.LoadAndDelete(-1)
	env.OK(t, err)
	formatKeys(t, o.signed, []int16{math.MinInt16, 0, 3, 7})
	for _, n := range formatCount[int64](100, 2000) { // the buckets double several times
		env.OK(t, o.squares.Store(n, n*n))
	}
	_, squares := formatContents(t, o.squares)
	env.Equal(t, "squares", len(squares), 2000)
	for n := range int64(2000) {
		env.Equal(t, "a square", squares[n], n*n)
	}
}

func formatCheck(t *testing.T, image []byte, unrecovered int) {
	const firstPeerAt = 36864
	env.Equal(t, "the dead peer", binary.LittleEndian.Uint64(image[firstPeerAt:]), 1<<12)
	path := filepath.Join(t.TempDir(), "copy")
	env.OK(t, os.WriteFile(path, image, 0o600))
	s := testseg.Keep(t, env.Must(segment.Open(path)))
	formatCheckStats(t, s, unrecovered)
	env.OK(t, s.Check())

	o := formatOpen(s)
	o.checkInPlace(t, s)
	o.checkQueues(t)
	o.checkKeyed(t)
	env.OK(t, s.Check())

	number, _ := o.root.Link.LoadMarked()
	env.OK(t, errors.Join(offptr.Free(s, number), offptr.FreeSlice(s, o.root.Slice), s.Close()))
	requireRemovable(t, path)
}

func TestFormatFixture(t *testing.T) { formatCheck(t, readSample(formatFixture), 0) }

// If this passes and TestFormatFixture fails, the fault is in the upgrade.
func TestFormatOfThisRelease(t *testing.T) {
	image := formatBuild(t)
	formatCheck(t, image, 1)
	storeSample(t, image)
}

func TestFormatOfPublicTypes(t *testing.T) {
	formattest.Struct[sync.Mutex](t, 16, "shared@0")
	formattest.Struct[sync.Event](t, 8, "shared@0")
	formattest.Struct[offptr.Ptr[int]](t, 8, "off@0")
	formattest.Struct[offptr.Atomic[int]](t, 8, "word@0")
	formattest.Struct[offptr.Slice[int]](t, 16, "off@0 len@8")
	formattest.Number(t, "a domain's roots", offptr.Roots, 8)
}
