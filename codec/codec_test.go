//go:build !sim

package codec_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/casement/casement/codec"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/topic"
)

type renamed struct {
	codec.Codec
	name string
}

func (r renamed) Name() string { return r.name }

// jumpy is JSON, but panics at the message 13.
type jumpy struct{ codec.Codec }

func (j jumpy) Unmarshal(data []byte, v any) error {
	env.Require(string(data) != "13", "unlucky")
	return j.Codec.Unmarshal(data, v)
}

var asJSON = queue.WithCodec(codec.JSON)

func TestWhoMayOpen(t *testing.T) {
	s := testseg.New(t, env.MiB)
	anything := env.Must(queue.Open[map[string]any](s, "q", asJSON)) // no layout could record it
	env.OK(t, anything.TryPush(map[string]any{"N": 1}))
	env.OK(t, env.Must(queue.Lookup[[]byte](s, "q", asJSON)).TryPush([]byte{255}))
	raw := env.Must(queue.Lookup[[]byte](s, "q", queue.WithCodec(nil)))
	env.Equal(t, "the raw bytes", string(env.Must(raw.TryPop())), `{"N":1}`)
	env.OK(t, raw.TryPush([]byte(`{"N":2}`)))
	env.Same(t, "bytes through the codec", env.Must(env.Must(queue.Open[[]byte](s, "q", asJSON)).TryPop()), []byte{255})
	env.Equal(t, "another type", env.Must(env.Must(queue.Open[struct{ N int }](s, "q", asJSON)).TryPop()).N, 2)
	env.Equal(t, "the type in Stats", testseg.Rest(t, s).Objects[0].Type, `codec "json"`)

	other := queue.WithCodec(renamed{codec.JSON, "application/x-\x1b"})
	env.Is(t, env.Err(queue.Open[int](s, "q", other)), segment.ErrTypeMismatch, `codec "application/x-\x1b" here`, `codec "json"`)
	env.Is(t, env.Err(queue.Open[string](s, "q")), segment.ErrTypeMismatch, `recorded as codec "json"`)
	env.Must(queue.Open[[]byte](s, "plain"))
	env.Is(t, env.Err(queue.Open[[]byte](s, "plain", asJSON)), segment.ErrTypeMismatch, "recorded as []uint8")
	for _, name := range []string{"", strings.Repeat("n", 1025)} {
		env.Is(t, env.Err(queue.Open[int](s, "new", queue.WithCodec(renamed{codec.JSON, name}))), fs.ErrInvalid, "name")
	}
}

func TestKeysNeverGoThroughTheCodec(t *testing.T) {
	s, asJSON := testseg.New(t, env.MiB), list.WithCodec(codec.JSON)
	l := env.Must(list.Open[int, string](s, "l", asJSON))
	env.OK(t, errors.Join(l.Store(10, "ten"), l.Store(9, "nine")))
	var got []string
	env.OK(t, env.Must(list.Open[int, []byte](s, "l")).Range(func(_ int, v []byte) bool {
		got = append(got, string(v))
		return true
	}))
	env.Same(t, "values", got, []string{`"nine"`, `"ten"`})
	env.Is(t, env.Err(list.Open[uint, string](s, "l", asJSON)), segment.ErrTypeMismatch, "key: ")
}

func TestCallsInPlaceRefuseACodec(t *testing.T) {
	s, ctx := testseg.New(t, env.MiB), env.Context(t)
	touch := func([]byte) error { return errors.New("the callback ran") }
	q := env.Must(queue.Open[[]byte](s, "q", asJSON))
	m := env.Must(hashmap.Open[int, []byte](s, "m", hashmap.WithCodec(codec.JSON)))
	env.OK(t, errors.Join(q.TryPush(nil), m.Store(1, nil)))
	for _, err := range []error{
		queue.PushInPlace(ctx, q, 1, touch), queue.PopInPlace(ctx, q, touch),
		hashmap.StoreInPlace(m, 1, 1, touch), env.Err(hashmap.LoadInPlace(m, 1, touch)),
	} {
		env.Is(t, err, fs.ErrInvalid, "codec")
	}
	env.OK(t, queue.PopInPlace(ctx, env.Must(queue.Open[[]byte](s, "q")), func(raw []byte) error {
		env.Equal(t, "the raw bytes", string(raw), "null")
		return nil
	}))
}

func TestWhatCannotBeEncodedChangesNothing(t *testing.T) {
	s, ctx := testseg.New(t, env.MiB), env.Context(t)
	q := env.Must(queue.Open[any](s, "q", asJSON))
	n, err := q.PushBatch(ctx, []any{1, func() {}, 3})
	env.Is(t, err, fs.ErrInvalid, `queue "q"`, `codec "json"`)
	_, isJSONs := errors.AsType[*json.UnsupportedTypeError](err)
	env.Same(t, "pushed, length, and the codec's own error", []any{n, env.Must(q.Len()), isJSONs}, []any{1, 1, true})
	env.Is(t, q.Push(ctx, strings.Repeat("x", env.MiB)), segment.ErrNoSpace, "never fit")
}

// numbers returns a queue of ints that holds these messages.
func numbers(t *testing.T, c codec.Codec, messages ...string) *queue.Queue[int] {
	s := testseg.New(t, env.MiB)
	q := env.Must(queue.Open[int](s, "q", queue.WithCodec(c)))
	raw := env.Must(queue.Open[[]byte](s, "q"))
	for _, m := range messages {
		env.OK(t, raw.TryPush([]byte(m)))
	}
	t.Cleanup(func() { env.OK(t, s.Check()) })
	return q
}

func TestPopMovesPastWhatItCannotDecode(t *testing.T) {
	q, ctx := numbers(t, codec.JSON, `"a"`, `1`, `{`, `2`, ``, `3`, `4`, `[]`, `5`), env.Context(t)
	err := env.Err(q.Pop(ctx))
	env.Is(t, err, codec.ErrDecode, `queue "q"`, "cannot unmarshal string")
	env.Equal(t, "it is called damage", errors.Is(err, segment.ErrCorrupt), false)

	batch := make([]int, 5)
	n, err := q.PopBatch(ctx, batch)
	env.Is(t, err, codec.ErrDecode)
	env.Same(t, "the good ones", batch[:n], []int{1, 2, 3})

	env.OK(t, q.CloseSend())
	var got []any
	for v, err := range q.All(ctx) {
		got = append(got, v, errors.Is(err, codec.ErrDecode))
	}
	env.Same(t, "All", got, []any{4, false, 0, true, 5, false})
}

func TestReceiveGivesBackWhatItCannotDecode(t *testing.T) {
	t.Parallel()
	q, ctx := numbers(t, codec.JSON, `"a"`, `1`), env.Context(t)
	began := time.Now()
	d, err := q.Receive(ctx)
	env.Is(t, err, codec.ErrDecode)
	env.Equal(t, "the delivery", d, nil)
	env.Equal(t, "length", env.Must(q.Len()), 2)
	env.Equal(t, "the one behind it", env.Must(q.TryPop()), 1)
	env.Is(t, env.Err(q.Receive(ctx)), codec.ErrDecode)
	env.Equal(t, "it stayed away for a second", time.Since(began) >= time.Second, true)
}

// afterPanics returns a queue whose codec has panicked in a Pop and in a Receive.
func afterPanics(t *testing.T, s *segment.Segment) *queue.Queue[int] {
	q := env.Must(queue.Open[int](s, "q", queue.WithCodec(jumpy{codec.JSON})))
	env.OK(t, errors.Join(q.TryPush(13), q.TryPush(13)))
	env.Panics(t, "Pop", func() { _, _ = q.TryPop() })
	env.Panics(t, "Receive", func() { _, _ = q.TryReceive() })
	return q
}

func TestACodecsPanicGivesTheDeliveryBack(t *testing.T) {
	t.Parallel()
	s := testseg.New(t, env.MiB)
	afterPanics(t, s)
	calm := env.Must(queue.Open[int](s, "q", asJSON))
	env.Equal(t, "attempts", env.Must(calm.Receive(env.Context(t))).Attempts(), 2)
}

func TestACodecsPanicEndsItsCall(t *testing.T) {
	s := testseg.New(t, env.MiB)
	env.OK(t, afterPanics(t, s).Close())
	env.OK(t, queue.Remove(s, "q"))
}

func TestValuesThatCannotBeDecodedStay(t *testing.T) {
	s, asJSON := testseg.New(t, env.MiB), hashmap.WithCodec(codec.JSON)
	anything, m := env.Must(hashmap.Open[int, any](s, "m", asJSON)), env.Must(hashmap.Open[int, int](s, "m", asJSON))
	const keys = 40
	for k := range keys {
		env.OK(t, anything.Store(k, []any{"text", k}[k%2]))
	}
	failure := func(v int, ok bool, err error) error {
		env.Same(t, "what comes with an error", []any{v, ok}, []any{0, false})
		return err
	}
	for _, err := range []error{
		failure(m.Load(0)), failure(m.LoadOrStore(0, 1)), failure(m.LoadAndDelete(0)),
		env.Err(m.Update(0, func(int, bool) (int, hashmap.Op) { panic("it has no value to show") })),
	} {
		env.Is(t, err, codec.ErrDecode, `map "m"`)
	}
	seen := 0
	env.Is(t, m.Range(func(k, v int) bool {
		env.Equal(t, "value", v, k)
		seen++
		return true
	}), codec.ErrDecode)
	env.Same(t, "keys seen, and kept", []int{seen, env.Must(m.Len())}, []int{keys / 2, keys})

	env.OK(t, errors.Join(m.Store(0, 7), m.Delete(2)))
	env.Equal(t, "updated", env.Must(m.Update(0, func(old int, _ bool) (int, hashmap.Op) { return old + 1, hashmap.Set })), 8)
	env.OK(t, m.Clear())
	env.OK(t, s.Check())
}

func TestADecodeErrorHoldsTheMessageAndTheCause(t *testing.T) {
	s := testseg.New(t, env.MiB)
	numbers, raw := env.Must(topic.Open[int](s, "t", topic.WithCodec(codec.JSON))), env.Must(topic.Open[[]byte](s, "t"))
	sub := env.Must(numbers.Subscribe(topic.Upcoming))
	env.OK(t, raw.Publish([]byte(`"seven"`)))
	_, _, err := sub.TryNext()
	env.Is(t, err, codec.ErrDecode, `topic "t"`, "7 bytes", `codec "json"`)
	env.OK(t, s.Close()) // the bytes are a copy
	refused, _ := errors.AsType[*codec.DecodeError](err)
	env.Equal(t, "the message", string(refused.Data), `"seven"`)
	_, isJSONs := errors.AsType[*json.UnmarshalTypeError](refused.Err)
	env.Equal(t, "the cause is the codec's error", isJSONs, true)
	env.Is(t, &codec.DecodeError{Err: fs.ErrInvalid}, codec.ErrDecode)
	env.Is(t, &codec.DecodeError{Err: fs.ErrInvalid}, fs.ErrInvalid)
}
