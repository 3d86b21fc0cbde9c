//go:build !sim

package model_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/casement/casement/txn"

	"pgregory.net/rapid"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

func TestQueueMatchesModel(t *testing.T) {
	t.Run("uint64", func(t *testing.T) { checkQueue(t, 700, func(id uint64, _ int) uint64 { return id }) })
	t.Run("empty", func(t *testing.T) { checkQueue(t, 50, func(uint64, int) struct{} { return struct{}{} }) })
	t.Run("odd width", func(t *testing.T) {
		checkQueue(t, 300, func(id uint64, _ int) [3]byte { return [3]byte(env.Pattern(id, 3)) })
	})
	t.Run("wide", func(t *testing.T) {
		checkQueue(t, 3, func(id uint64, _ int) wide { return wide(env.Pattern(id, len(wide{}))) })
	})
	t.Run("bytes", func(t *testing.T) { checkQueue(t, 4, env.Pattern) })
	t.Run("env.Record", func(t *testing.T) { checkQueue(t, 4, env.NewRecord) })
}

// wide is too large for an ordinary chunk of a small segment.
type wide [5000]byte

func (w wide) Equal(other wide) bool { return w == other }

// place is where a message of the model is.
type place uint8

const (
	inLog place = iota
	leased
	returned
	due
	delayed // for longer than the test
)

type queued[T any] struct {
	value              T
	place              place
	delivery           *queue.Delivery[T] // nil unless it is leased
	holder             int
	attempts, failures int
	lastError          string
	dueNumber          int // orders the messages by their times; zero if it has never had one
}

// queueMachine drives a queue beside its model: a slice of messages, oldest first.
type queueMachine[T any] struct {
	*mappings
	handles  [2]*queue.Queue[T]
	others   [2]*queue.Queue[T] // on a queue that stays empty
	messages []*queued[T]
	dead     []*queued[T]
	attempts int // after which a message is a dead letter; zero for never
	limit    int
	closed   bool
	batch    int
	made     uint64
	build    func(id uint64, size int) T

	dueSoFar  int
	isDueTurn bool // a message has been taken from the log since the last one that was due
}

func checkQueue[T any](t *testing.T, batch int, build func(uint64, int) T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &queueMachine[T]{
			mappings: newMappings(t, rapid.SampledFrom([]int64{4 * env.MiB, 64 * env.MiB}).Draw(t, "size")),
			batch:    batch, build: build, attempts: rapid.SampledFrom([]int{0, 0, 1, 2}).Draw(t, "attempts"),
		}
		m.drawLimit(t)
		m.open(0)
		m.open(1)
		t.Repeat(map[string]func(*rapid.T){
			"push": m.push, "push again": m.push, "push batch": m.pushBatch, "push after": m.pushAfter, "pop": m.pop, "pop batch": m.popBatch,
			"receive": m.receive, "receive otherwise": m.receiveOtherwise, "settle": m.settle, "settle again": m.settle, "disrupt": m.disrupt,
			"": func(t *rapid.T) {
				env.Equal(t, "Len", env.Must(m.handles[len(m.messages)%2].Len()), len(m.messages))
			},
		})
		m.check(t)
		for i := range m.handles {
			env.OK(t, errors.Join(m.handles[i].Close(), m.others[i].Close()))
		}
		env.OK(t, errors.Join(queue.Remove(m.mappings[0], "q"), queue.Remove(m.mappings[0], "r")))
		m.checkDeadLetters(t)
		env.Equal(t, "bytes in use", testseg.Rest(t, m.mappings[:]...).Used, 0)
	})
}

func (m *queueMachine[T]) drawLimit(t *rapid.T) {
	m.limit = cmp.Or(rapid.SampledFrom([]int{0, 0, 1, 5, 2 * m.batch}).Draw(t, "limit"), m.limit)
}

// shortDelay has passed by the time of the next call, if the caller sleeps for it.
const shortDelay = time.Microsecond

func (m *queueMachine[T]) options(deadline time.Duration) []queue.Option {
	opts := []queue.Option{queue.WithLimit(m.limit), queue.WithAckDeadline(deadline), queue.WithBackoff(func(int) time.Duration { return shortDelay })}
	if m.attempts != 0 {
		opts = append(opts, queue.WithDeadLetter("q's dead", m.attempts))
	}
	return opts
}

func (m *queueMachine[T]) open(i int) {
	m.handles[i] = env.Must(queue.Open[T](m.mappings[i], "q", m.options(time.Duration(i)*time.Hour)...))
	m.others[i] = env.Must(queue.Open[T](m.mappings[i], "r"))
}

func (m *queueMachine[T]) checkDeadLetters(t *rapid.T) {
	dead := env.Must(queue.Open[T](m.mappings[0], "q's dead"))
	for _, want := range m.dead {
		d := env.Must(dead.TryReceive())
		want.attempts, want.failures = 1, 0
		want.compare(t, d)
		env.OK(t, d.Ack())
	}
	env.Equal(t, "error", env.Err(dead.TryPop()), queue.ErrEmpty)
	env.OK(t, errors.Join(dead.Close(), queue.Remove(m.mappings[0], "q's dead")))
}

func (m *queued[T]) compare(t *rapid.T, d *queue.Delivery[T]) {
	env.Same(t, "received", d.Value(), m.value)
	env.Equal(t, "attempts and failures", [2]int{d.Attempts(), d.Failures()}, [2]int{m.attempts, m.failures})
	env.Equal(t, "last error", d.LastError(), m.lastError)
}

func (m *queueMachine[T]) next(t *rapid.T, n int) (values []T) {
	size := sizes.Draw(t, "size")
	for range n {
		m.made++
		values = append(values, m.build(m.made, size))
	}
	return values
}

func (m *queueMachine[T]) add(values []T) {
	for _, v := range values {
		m.messages = append(m.messages, &queued[T]{value: v})
	}
}

// refusal returns the error of a push of one more message.
func (m *queueMachine[T]) refusal() error {
	switch {
	case m.closed:
		return queue.ErrSendClosed
	case m.limit != 0 && len(m.messages) >= m.limit:
		return queue.ErrFull
	}
	return nil
}

func (m *queueMachine[T]) push(t *rapid.T) {
	values := m.next(t, 1)
	err := m.handles[side(t)].TryPush(values[0])
	if want := m.refusal(); want != nil {
		env.Is(t, err, want)
		return
	}
	env.OK(t, err)
	m.add(values)
}

func (m *queueMachine[T]) pushAfter(t *rapid.T) {
	if errors.Is(m.refusal(), queue.ErrFull) {
		t.Skip("it would wait")
	}
	values, i := m.next(t, 1), side(t)
	delay := rapid.SampledFrom([]time.Duration{shortDelay, shortDelay, time.Hour}).Draw(t, "delay")
	var err error
	if rapid.Bool().Draw(t, "in a transaction") {
		err = txn.Do(patient(t), m.mappings[i], func(tx *txn.Tx) error { return m.handles[i].In(tx).PushAfter(values[0], delay) })
	} else {
		err = m.handles[i].PushAfter(patient(t), values[0], delay)
	}
	if m.closed {
		env.Is(t, err, queue.ErrSendClosed)
		return
	}
	env.OK(t, err)
	m.add(values)
	m.delay(m.messages[len(m.messages)-1], delay)
}

// delay follows a call that has delayed a message.
func (m *queueMachine[T]) delay(message *queued[T], delay time.Duration) {
	m.dueSoFar++
	message.place, message.dueNumber = delayed, m.dueSoFar
	if delay == shortDelay {
		message.place = due
		time.Sleep(delay)
	}
}

func (m *queueMachine[T]) pushBatch(t *rapid.T) {
	n := rapid.IntRange(0, m.batch).Draw(t, "count")
	if m.limit != 0 {
		n = min(n, max(m.limit-len(m.messages), 0))
	}
	values := m.next(t, n)
	done, err := m.handles[side(t)].PushBatch(patient(t), values)
	if m.closed && n > 0 {
		env.Is(t, err, queue.ErrSendClosed)
		n = 0
	} else if !m.closed {
		env.OK(t, err)
	}
	env.Equal(t, "pushed", done, n)
	m.add(values[:n])
}

// in returns the messages that are in a place. Those that have had a time come first, in the order of those.
func (m *queueMachine[T]) in(p place) (found []*queued[T]) {
	for _, message := range m.messages {
		if message.place == p {
			found = append(found, message)
		}
	}
	if p != inLog {
		slices.SortStableFunc(found, func(a, b *queued[T]) int { return cmp.Compare(uint(a.dueNumber-1), uint(b.dueNumber-1)) })
	}
	return found
}

func (m *queueMachine[T]) first(p place) *queued[T] {
	if i := slices.IndexFunc(m.messages, func(m *queued[T]) bool { return m.place == p }); i >= 0 {
		return m.messages[i]
	}
	return nil
}

// whyNone returns the error of a queue that has nothing to deliver, or nil.
func (m *queueMachine[T]) whyNone() error {
	switch {
	case cmp.Or(m.first(returned), m.first(due), m.first(inLog)) != nil:
		return nil
	case m.closed && len(m.messages) == 0:
		return io.EOF
	}
	return queue.ErrEmpty
}

// take returns the message that a call should have got, which has got this value. A large message keeps
// its age through a delay, so a returned one that has been delayed may come at any time.
func (m *queueMachine[T]) take(got T) *queued[T] {
	if back := m.in(returned); len(back) > 0 {
		i := slices.IndexFunc(back, func(m *queued[T]) bool { return m.dueNumber == 0 || reflect.DeepEqual(m.value, got) })
		return back[max(i, 0)]
	}
	next := m.first(inLog)
	takesDue := m.first(due) != nil && (m.isDueTurn || next == nil)
	m.isDueTurn = !takesDue
	if takesDue {
		return m.in(due)[0]
	}
	return next
}

func (m *queueMachine[T]) remove(gone *queued[T]) {
	i := slices.Index(m.messages, gone)
	m.messages = slices.Delete(m.messages, i, i+1)
}

func (m *queueMachine[T]) popped(t *rapid.T, got T) {
	want := m.take(got)
	env.Same(t, "popped", got, want.value)
	m.remove(want)
}

func (m *queueMachine[T]) pop(t *rapid.T) {
	v, err := m.handles[side(t)].TryPop()
	env.Equal(t, "error", err, m.whyNone())
	if err == nil {
		m.popped(t, v)
	}
}

func (m *queueMachine[T]) popBatch(t *rapid.T) {
	if m.whyNone() != nil {
		t.Skip("it would wait")
	}
	into := make([]T, rapid.IntRange(1, m.batch).Draw(t, "room"))
	n := env.Must(m.handles[side(t)].PopBatch(patient(t), into))
	for _, v := range into[:n] {
		env.OK(t, m.whyNone())
		m.popped(t, v)
	}
	env.Equal(t, "it has taken all that it could", n == len(into) || m.whyNone() != nil, true)
}

func (m *queueMachine[T]) received(t *rapid.T, d *queue.Delivery[T], holder int) *queued[T] {
	want := m.take(d.Value())
	want.place, want.delivery, want.holder, want.attempts = leased, d, holder, want.attempts+1
	want.compare(t, d)
	return want
}

func (m *queueMachine[T]) receive(t *rapid.T) {
	holder := side(t)
	for range rapid.IntRange(1, 5).Draw(t, "count") {
		d, err := m.handles[holder].TryReceive()
		env.Equal(t, "error", err, m.whyNone())
		if err == nil {
			m.received(t, d, holder)
		}
	}
}

// receiveOtherwise takes a message by one of the calls that would wait if there were none.
func (m *queueMachine[T]) receiveOtherwise(t *rapid.T) {
	if m.whyNone() != nil {
		t.Skip("it would wait")
	}
	i := side(t)
	switch rapid.SampledFrom([]string{"any", "in place", "consume", "any", "in place", "expire"}).Draw(t, "how") {
	case "any":
		index, d, err := queue.ReceiveAny(patient(t), m.others[i], m.handles[i])
		env.OK(t, err)
		env.Equal(t, "index", index, 1)
		m.received(t, d, i)
	case "in place":
		m.receiveInPlace(t, i)
	case "consume":
		m.consumeOne(t, i)
	case "expire":
		m.expire(t, i)
	}
}

func (m *queueMachine[T]) receiveInPlace(t *rapid.T, i int) {
	q, isBytes := any(m.handles[i]).(*queue.Queue[[]byte])
	if !isBytes {
		t.Skip("it is for bytes")
	}
	var got *queued[T]
	result := rapid.SampledFrom([]error{nil, io.ErrNoProgress}).Draw(t, "result")
	env.Equal(t, "error", queue.ReceiveInPlace(patient(t), q, func(d *queue.Delivery[[]byte]) error {
		got = m.take(any(append([]byte(nil), d.Value()...)).(T))
		env.Equal(t, "it is the message", bytes.Equal(d.Value(), any(got.value).([]byte)), true)
		return result
	}), result)
	got.attempts++
	if result == nil {
		m.remove(got)
		return
	}
	m.failed(got, result.Error(), shortDelay)
}

// consumeOne has a handler that ends Consume's context, so its error gives the message back.
func (m *queueMachine[T]) consumeOne(t *rapid.T, i int) {
	ctx, cancel := context.WithCancel(patient(t))
	defer cancel()
	var d *queue.Delivery[T]
	result := rapid.SampledFrom([]error{nil, io.ErrNoProgress}).Draw(t, "result")
	env.Is(t, m.handles[i].Consume(ctx, 1, func(_ context.Context, handled *queue.Delivery[T]) error {
		d = handled
		cancel()
		return result
	}), context.Canceled)
	got := m.received(t, d, i)
	got.place = returned
	if result == nil {
		m.remove(got)
	}
}

func (m *queueMachine[T]) expire(t *rapid.T, i int) {
	hasty := env.Must(queue.Open[T](m.mappings[i], "q", m.options(1)...))
	d := env.Must(hasty.TryReceive())
	m.failed(m.received(t, d, i), queue.ErrExpired.Error(), shortDelay)
	for deadline := time.Now().Add(env.Patience); env.Must(m.mappings[i].Stats()).Objects[0].Unacked > len(m.in(leased)); time.Sleep(200 * time.Microsecond) {
		env.Equal(t, "it is overdue for long", time.Now().After(deadline), false)
	}
	env.Is(t, d.Ack(), queue.ErrExpired)
	env.OK(t, hasty.Close())
}

// failed follows a failure, with an error unless that is empty.
func (m *queueMachine[T]) failed(message *queued[T], text string, delay time.Duration) {
	message.failures++
	message.place, message.lastError = returned, cmp.Or(text, message.lastError)
	if message.failures == m.attempts {
		m.dead = append(m.dead, message)
		m.remove(message)
	} else if delay != 0 {
		m.delay(message, delay)
	}
}

func (m *queueMachine[T]) settle(t *rapid.T) {
	held := m.in(leased)
	if len(held) == 0 {
		t.Skip("nothing is leased")
	}
	message := held[rapid.IntRange(0, len(held)-1).Draw(t, "message")]
	d := message.delivery
	env.OK(t, d.Extend())
	delay := rapid.SampledFrom([]time.Duration{0, shortDelay, time.Hour}).Draw(t, "delay")
	switch rapid.SampledFrom([]string{"ack", "nack", "fail", "ack", "postpone", "ack in a transaction"}).Draw(t, "how") {
	case "ack":
		env.OK(t, d.Ack())
		m.remove(message)
	case "ack in a transaction":
		env.OK(t, txn.Do(patient(t), m.mappings[message.holder], d.AckIn))
		m.remove(message)
	case "nack":
		env.OK(t, d.NackAfter(delay))
		m.failed(message, "", delay)
	case "fail":
		text := strings.Repeat("e", rapid.IntRange(1, 1100).Draw(t, "text"))
		env.OK(t, d.Fail(errors.New(text)))
		m.failed(message, text[:min(len(text), 1024)], shortDelay)
	case "postpone":
		env.OK(t, d.Postpone(delay))
		message.place = returned
		if delay != 0 {
			m.delay(message, delay)
		}
	}
	env.Is(t, d.Ack(), fs.ErrInvalid)
}

// disrupt does one of the rare things: a check, a close or a reopening, perhaps with another limit.
func (m *queueMachine[T]) disrupt(t *rapid.T) {
	i := side(t)
	switch rapid.SampledFrom([]string{"check", "reopen", "reattach", "check", "reopen", "close send"}).Draw(t, "how") {
	case "check":
		m.check(t)
		return
	case "close send":
		env.OK(t, m.handles[i].CloseSend())
		m.closed = true
		return
	case "reopen":
		env.OK(t, errors.Join(m.handles[i].Close(), m.others[i].Close()))
		m.drawLimit(t)
	case "reattach":
		m.reattach(t, i)
	}
	for _, message := range m.in(leased) {
		if message.holder == i {
			env.Is(t, message.delivery.Ack(), segment.ErrClosed)
			message.place = returned
		}
	}
	m.open(i)
}

func (m *queueMachine[T]) check(t *rapid.T) {
	got := testseg.Rest(t, m.mappings[side(t)]).Objects[0]
	env.Equal(t, "length, unacked, delayed and limit", [4]int{got.Len, got.Unacked, got.Delayed, got.Limit},
		[4]int{len(m.messages), len(m.in(leased)), len(m.in(delayed)), m.limit})
}

// An auto-removed queue takes pushes while its creator is open, and exists while anybody has it open.
func TestAutoRemovalMatchesModel(t *testing.T) {
	type opened struct {
		*queue.Queue[int]
		side      int
		isCreator bool
	}
	rapid.Check(t, func(t *rapid.T) {
		m := newMappings(t, env.MiB)
		var handles []opened
		pick := func(t *rapid.T) int {
			if len(handles) == 0 {
				t.Skip("nothing is open")
			}
			return rapid.IntRange(0, len(handles)-1).Draw(t, "handle")
		}
		t.Repeat(map[string]func(*rapid.T){
			"open": func(t *rapid.T) {
				i := side(t)
				handles = append(handles, opened{env.Must(queue.Open[int](m[i], "q", queue.WithAutoRemove())), i, len(handles) == 0})
			},
			"look up": func(t *rapid.T) {
				i := side(t)
				q, err := queue.Lookup[int](m[i], "q")
				if len(handles) == 0 {
					env.Is(t, err, fs.ErrNotExist)
					return
				}
				env.OK(t, err)
				handles = append(handles, opened{q, i, false})
			},
			"push": func(t *rapid.T) {
				err := handles[pick(t)].PushAfter(t.Context(), 1, time.Duration(side(t))*time.Hour)
				if handles[0].isCreator {
					env.OK(t, err)
				} else {
					env.Is(t, err, queue.ErrSendClosed)
				}
			},
			"close": func(t *rapid.T) {
				i := pick(t)
				env.OK(t, handles[i].Close())
				handles = slices.Delete(handles, i, i+1)
			},
			"reattach": func(t *rapid.T) {
				i := side(t)
				m.reattach(t, i)
				handles = slices.DeleteFunc(handles, func(h opened) bool { return h.side == i })
			},
			"": func(t *rapid.T) {
				env.Equal(t, "objects", len(testseg.Rest(t, m[:]...).Objects), min(len(handles), 1))
			},
		})
	})
}

// patient returns the context for a call that should not wait.
func patient(t *rapid.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), env.Patience)
	t.Cleanup(cancel)
	return ctx
}
