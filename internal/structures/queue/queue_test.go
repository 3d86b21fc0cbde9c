//go:build !sim

package queue_test

import (
	"errors"
	"io"
	"io/fs"
	"regexp"
	"strings"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/object/inspect"
	"github.com/casement/casement/internal/structures/queue"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
)

// bothViews opens a new queue with its Go type, and through another attachment without.
func bothViews[T any](t *testing.T) (*queue.Typed[T], *queue.Raw) {
	s := testseg.New(t, env.MiB)
	typed := env.Must(queue.Open[T](object.Of(s), "q", queue.Options{}))
	return typed, env.Must(queue.OpenRaw(object.Of(testseg.Attach(t, s)), "q", object.Options{}))
}

// letter is a message of fixed width whose runs can be read as text.
type letter = [2]byte

func push(t *testing.T, r *queue.Raw, records ...string) {
	for _, record := range records {
		count := 1
		if width := r.Type().Width(); width > 0 {
			count = len(record) / width
		}
		env.Equal(t, "pushed", env.Must(r.Push(t.Context(), false, []byte(record), count)), count)
	}
}

func take(t *testing.T, r *queue.Raw, most int) string {
	taken := env.Must(r.Take(t.Context(), 0, most))
	defer taken.Done()
	env.Equal(t, "count", taken.Count, len(taken.Bytes())/r.Type().Width())
	return string(taken.Bytes())
}

func receive(t *testing.T, r *queue.Raw, want string, attempts int) *queue.Delivery {
	t.Helper()
	taken, d := env.Must(r.Take(t.Context(), queue.Lease, 1)), new(queue.Delivery)
	defer taken.Done()
	taken.Deliver(d)
	env.Equal(t, "message", string(taken.Bytes()), want)
	env.Equal(t, "attempts", d.Attempts(), attempts)
	return d
}

// popBatch returns the runs that PopBatch shows.
func popBatch(t *testing.T, r *queue.Raw, most int) (runs []string) {
	shown := 0
	popped := env.Must(r.PopBatch(t.Context(), false, most, func(messages []byte, n int) {
		runs = append(runs, string(messages))
		shown += n
	}))
	env.Equal(t, "popped", popped, shown)
	return runs
}

func TestRawRefusesAPayloadThatIsNotItsCountOfMessages(t *testing.T) {
	_, r := bothViews[uint64](t)
	for _, c := range []struct{ size, count int }{{7, 1}, {9, 1}, {16, 1}, {8, 2}, {8, 0}, {0, 1}, {8, -1}} {
		env.Is(t, env.Err(r.Push(t.Context(), false, make([]byte, c.size), c.count)), layout.ErrMalformed, `queue "q"`)
	}
	env.Equal(t, "length", env.Must(r.Len()), 0)

	_, r = bothViews[struct{}](t)
	env.Is(t, env.Err(r.Push(t.Context(), false, nil, -1)), layout.ErrMalformed)
}

func TestRawRefusesACountWhoseSizeOverflows(t *testing.T) {
	_, r := bothViews[uint64](t)
	_, err := r.Push(t.Context(), false, make([]byte, 8), 1<<61+1)
	env.Is(t, err, layout.ErrMalformed)
	env.Equal(t, "length", env.Must(r.Len()), 0)
}

func TestRawPushesOnlyWhatATypedConsumerCanDecode(t *testing.T) {
	typed, r := bothViews[env.Record](t)
	sent := env.NewRecord(3, 20)
	encoded, _, err := env.Must(layout.NewEncoder[env.Record](nil, env.MiB)).Encode(&sent)
	env.OK(t, err)
	for n := range encoded {
		env.Is(t, env.Err(r.Push(t.Context(), false, encoded[:n], 1)), layout.ErrMalformed)
	}
	env.Is(t, env.Err(r.Push(t.Context(), false, append(encoded, 0), 1)), layout.ErrMalformed)
	env.Is(t, env.Err(r.Push(t.Context(), false, encoded, 2)), layout.ErrMalformed)
	push(t, r, string(encoded))

	var got env.Record
	env.OK(t, typed.TakeValue(t.Context(), 0, &got, nil))
	env.Same(t, "message", got, sent)
	env.Equal(t, "error", typed.TakeValue(t.Context(), 0, &got, nil), fault.ErrEmpty)
}

func TestUndecodableMessageIsDamageAndBlocksNoOther(t *testing.T) {
	typed, _ := bothViews[[]int16](t)
	for _, message := range []string{"odd", "\x07\x00", "odd", "\x08\x00"} {
		env.Must(typed.Untyped.Push(t.Context(), false, []byte(message), 1)) // which trusts its caller
	}
	env.Is(t, typed.TakeValue(t.Context(), 0, new([]int16), nil), fault.ErrCorrupt, `queue "q"`)
	into := make([][]int16, 4)
	n, err := typed.PopValues(t.Context(), into)
	env.Is(t, err, fault.ErrCorrupt)
	env.Same(t, "the good messages", into[:n], [][]int16{{7}, {8}})
}

func TestOpenRawMakesAQueueOnlyWithTypes(t *testing.T) {
	a := object.Of(testseg.New(t, env.MiB))
	types := []*layout.Type{env.Must(layout.Flat[letter]())}
	env.Is(t, env.Err(queue.OpenRaw(a, "q", object.Options{})), fs.ErrNotExist)
	env.Is(t, env.Err(queue.OpenRaw(a, "q", object.Options{Types: types, Limit: -1})), fs.ErrInvalid, "limit")
	r := env.Must(queue.OpenRaw(a, "q", object.Options{Types: types, Limit: 2}))
	n, err := r.Push(t.Context(), false, []byte("aabbcc"), 3)
	env.Equal(t, "error", err, fault.ErrFull)
	env.Equal(t, "pushed", n, 2)
}

func TestTakeStaysWithinOneRecord(t *testing.T) {
	_, r := bothViews[letter](t)
	push(t, r, "aabbccdd", "eeff")
	for _, c := range []struct {
		most int
		want string
	}{{1, "aa"}, {2, "bbcc"}, {9, "dd"}, {9, "eeff"}} {
		env.Equal(t, "taken", take(t, r, c.most), c.want)
	}
	env.Equal(t, "error", env.Err(r.Take(t.Context(), 0, 1)), fault.ErrEmpty)
}

// The first delivery is the slow path's, the second the fast path's, and the last a redelivery.
func TestEachDeliveryStandsForItsOwnMessage(t *testing.T) {
	_, r := bothViews[letter](t)
	push(t, r, "aabbcc")
	first, second := receive(t, r, "aa", 1), receive(t, r, "bb", 1)
	env.OK(t, errors.Join(first.Nack(), second.Ack()))
	env.Is(t, first.Ack(), fs.ErrInvalid, "already")
	env.Is(t, second.Nack(), fs.ErrInvalid, "already")
	env.OK(t, receive(t, r, "aa", 2).Nack())
	again := receive(t, r, "aa", 3)
	env.Equal(t, "length", env.Must(r.Len()), 2)
	env.OK(t, again.Ack())
	env.Equal(t, "taken", take(t, r, 9), "cc")
	env.Equal(t, "length", env.Must(r.Len()), 0)
}

func TestAckThatCannotBeginMayBeRepeated(t *testing.T) {
	typed, r := bothViews[letter](t)
	push(t, r, "aa")
	d := receive(t, r, "aa", 1)
	env.OK(t, r.Close())
	env.Is(t, d.Ack(), fault.ErrClosed)
	env.Is(t, d.Ack(), fault.ErrClosed) // and not that it has been acked
	env.Equal(t, "length", env.Must(typed.Untyped.Len()), 1)
}

func TestPopBatchShowsReturnedMessagesAndThenRuns(t *testing.T) {
	_, r := bothViews[letter](t)
	push(t, r, "aabbcc", "ddee", "ff")
	env.OK(t, receive(t, r, "aa", 1).Nack())
	env.Same(t, "runs", popBatch(t, r, 0), nil)
	env.Same(t, "runs", popBatch(t, r, 4), []string{"aa", "bbcc", "dd"})
	env.OK(t, r.CloseSend())
	env.Same(t, "runs", popBatch(t, r, 9), []string{"ee", "ff"})
	env.Equal(t, "error", env.Err(r.PopBatch(t.Context(), false, 9, nil)), io.EOF)
}

func TestPopBatchCrossesChunks(t *testing.T) {
	_, r := bothViews[[]byte](t)
	var want []string
	for i, size := range []int{0, 1, 100, 100, 100, 100, 50_000, 8, 3000, 50_000} {
		want = append(want, string(env.Pattern(uint64(i), size)))
	}
	push(t, r, want...)
	env.Same(t, "messages", popBatch(t, r, 99), want)
}

func TestPopBatchSurvivesItsCallbacksPanic(t *testing.T) {
	s := testseg.New(t, env.MiB)
	r := env.Must(queue.OpenRaw(object.Of(s), "q", object.Options{Types: []*layout.Type{env.Must(layout.Flat[letter]())}}))
	push(t, r, "aa", "bb")
	env.Panics(t, "read", func() { _, _ = r.PopBatch(t.Context(), false, 9, func([]byte, int) { panic(io.EOF) }) })
	env.Equal(t, "taken", take(t, r, 9), "bb")
	env.OK(t, errors.Join(r.Close(), object.Of(s).Remove(queue.Kind, "q"))) // so no context is still lent
}

func TestDumpHasDeliveredMessagesFirst(t *testing.T) {
	a := object.Of(testseg.New(t, env.MiB))
	env.Must(env.Must(queue.Open[uint8](a, "q", queue.Options{})).PushValues(t.Context(), []uint8{1, 2, 3, 4}))
	r := env.Must(queue.OpenRaw(a, "q", object.Options{}))
	take(t, r, 1)
	env.OK(t, receive(t, r, "\x02", 1).Nack())
	receive(t, r, "\x02", 2)
	receive(t, r, "\x03", 1)
	var dump strings.Builder
	env.OK(t, inspect.Dump(a, "q", &dump))
	holder := regexp.MustCompile(`"holder":\{"pid":\d+,"program":"[^"]+"\},"age":\d+\.\d,`)
	env.Same(t, "lines", strings.Fields(holder.ReplaceAllString(dump.String(), "...")), []string{
		`{"attempts":2,"state":"held",..."failures":1,"value":2}`,
		`{"attempts":1,"state":"held",..."failures":0,"value":3}`,
		`{"attempts":0,"state":"ready","failures":0,"value":4}`,
	})
}
