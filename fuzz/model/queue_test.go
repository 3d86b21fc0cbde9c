//go:build !sim

package model_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"testing"
	"time"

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

type message[T any] struct {
	value     T
	attempts  int
	delivery  *queue.Delivery[T] // nil unless it is leased
	holder    int
	failures  int
	isDelayed bool // for longer than the test
}

func (m *message[T]) isReady() bool { return m.delivery == nil && !m.isDelayed }

// queueMachine drives a queue beside its model: a slice of messages, oldest first.
type queueMachine[T any] struct {
	*mappings
	handles  [2]*queue.Queue[T]
	messages []*message[T]
	dead     []T
	attempts int // after which a message is a dead letter; zero for never
	limit    int
	closed   bool
	batch    int
	made     uint64
	build    func(id uint64, size int) T
}

func checkQueue[T any](t *testing.T, batch int, build func(uint64, int) T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &queueMachine[T]{
			mappings: newMappings(t, rapid.SampledFrom([]int64{4 * env.MiB, 64 * env.MiB}).Draw(t, "size")),
			limit:    rapid.SampledFrom([]int{0, 0, 1, 5, 2 * batch}).Draw(t, "limit"), batch: batch, build: build,
			attempts: rapid.SampledFrom([]int{0, 0, 1, 2}).Draw(t, "attempts"),
		}
		m.open(0)
		m.open(1)
		t.Repeat(map[string]func(*rapid.T){
			"push": m.push, "push again": m.push, "push batch": m.pushBatch, "pop": m.pop, "pop batch": m.popBatch,
			"receive": m.receive, "settle": m.settle, "disrupt": m.disrupt,
			"": func(t *rapid.T) {
				env.Equal(t, "Len", env.Must(m.handles[len(m.messages)%2].Len()), len(m.messages))
			},
		})
		m.check(t)
		env.OK(t, errors.Join(m.handles[0].Close(), m.handles[1].Close(), queue.Remove(m.mappings[0], "q")))
		m.checkDeadLetters(t)
		env.Equal(t, "bytes in use", testseg.Rest(t, m.mappings[:]...).Used, 0)
	})
}

func (m *queueMachine[T]) open(i int) {
	opts := []queue.Option{queue.WithLimit(m.limit)}
	if m.attempts != 0 {
		opts = append(opts, queue.WithDeadLetter("q's dead", m.attempts), queue.WithAckDeadline(time.Duration(i)*time.Hour))
	}
	m.handles[i] = env.Must(queue.Open[T](m.mappings[i], "q", opts...))
}

func (m *queueMachine[T]) checkDeadLetters(t *rapid.T) {
	dead := env.Must(queue.Open[T](m.mappings[0], "q's dead"))
	for _, want := range m.dead {
		env.Same(t, "dead letter", env.Must(dead.TryPop()), want)
	}
	env.Equal(t, "error", env.Err(dead.TryPop()), queue.ErrEmpty)
	env.OK(t, errors.Join(dead.Close(), queue.Remove(m.mappings[0], "q's dead")))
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
		m.messages = append(m.messages, &message[T]{value: v})
	}
}

func (m *queueMachine[T]) push(t *rapid.T) {
	values := m.next(t, 1)
	err := m.handles[side(t)].TryPush(values[0])
	switch {
	case m.closed:
		env.Is(t, err, queue.ErrSendClosed)
	case m.limit != 0 && len(m.messages) >= m.limit:
		env.Equal(t, "error", err, queue.ErrFull)
	default:
		env.OK(t, err)
		m.add(values)
	}
}

func (m *queueMachine[T]) pushBatch(t *rapid.T) {
	n := rapid.IntRange(0, m.batch).Draw(t, "count")
	if m.limit != 0 {
		n = min(n, m.limit-len(m.messages))
	}
	values := m.next(t, n)
	ctx, cancel := context.WithTimeout(t.Context(), env.Patience)
	defer cancel()
	done, err := m.handles[side(t)].PushBatch(ctx, values)
	if m.closed && n > 0 {
		env.Is(t, err, queue.ErrSendClosed)
		n = 0
	} else if !m.closed {
		env.OK(t, err)
	}
	env.Equal(t, "pushed", done, n)
	m.add(values[:n])
}

// front returns the index of the next message, or the error of a queue that has none.
func (m *queueMachine[T]) front() (int, error) {
	switch i := slices.IndexFunc(m.messages, (*message[T]).isReady); {
	case i >= 0:
		return i, nil
	case m.closed && len(m.messages) == 0:
		return 0, io.EOF
	}
	return 0, queue.ErrEmpty
}

func (m *queueMachine[T]) pop(t *rapid.T) {
	v, err := m.handles[side(t)].TryPop()
	i, want := m.front()
	env.Equal(t, "error", err, want)
	if err == nil {
		env.Same(t, "popped", v, m.messages[i].value)
		m.messages = slices.Delete(m.messages, i, i+1)
	}
}

func (m *queueMachine[T]) popBatch(t *rapid.T) {
	if _, err := m.front(); err != nil {
		t.Skip("it would wait")
	}
	into := make([]T, rapid.IntRange(1, m.batch).Draw(t, "room"))
	var want []T
	m.messages = slices.DeleteFunc(m.messages, func(m *message[T]) bool {
		taken := m.isReady() && len(want) < len(into)
		if taken {
			want = append(want, m.value)
		}
		return taken
	})
	ctx, cancel := context.WithTimeout(t.Context(), env.Patience)
	defer cancel()
	env.Same(t, "popped", into[:env.Must(m.handles[side(t)].PopBatch(ctx, into))], want)
}

func (m *queueMachine[T]) receive(t *rapid.T) {
	holder := side(t)
	for range rapid.IntRange(1, 5).Draw(t, "count") {
		d, err := m.handles[holder].TryReceive()
		i, want := m.front()
		env.Equal(t, "error", err, want)
		if err == nil {
			got := m.messages[i]
			got.delivery, got.holder, got.attempts = d, holder, got.attempts+1
			env.Same(t, "received", d.Value(), got.value)
			env.Equal(t, "attempts", d.Attempts(), got.attempts)
		}
	}
}

func (m *queueMachine[T]) leased() (indexes []int) {
	for i, message := range m.messages {
		if message.delivery != nil {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (m *queueMachine[T]) settle(t *rapid.T) {
	if len(m.leased()) == 0 {
		t.Skip("nothing is leased")
	}
	i := rapid.SampledFrom(m.leased()).Draw(t, "message")
	d := m.messages[i].delivery
	m.messages[i].delivery = nil
	env.OK(t, d.Extend())
	defer func() { env.Is(t, d.Ack(), fs.ErrInvalid) }()
	switch rapid.SampledFrom([]string{"ack", "nack", "ack", "short delay", "ack", "long delay"}).Draw(t, "how") {
	case "ack":
		env.OK(t, d.Ack())
		m.messages = slices.Delete(m.messages, i, i+1)
		return
	case "nack":
		env.OK(t, d.Nack())
	case "short delay":
		env.OK(t, d.NackAfter(time.Microsecond))
		time.Sleep(time.Microsecond)
	case "long delay":
		env.OK(t, d.NackAfter(time.Hour))
		m.messages[i].isDelayed = true
	}
	m.messages[i].failures++
	if m.messages[i].failures == m.attempts {
		m.dead = append(m.dead, m.messages[i].value)
		m.messages = slices.Delete(m.messages, i, i+1)
	}
}

// disrupt does one of the rare things: a check, a close or a reopening.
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
		env.OK(t, m.handles[i].Close())
	case "reattach":
		m.reattach(t, i)
	}
	for _, message := range m.messages {
		if message.delivery != nil && message.holder == i {
			env.Is(t, message.delivery.Ack(), segment.ErrClosed)
			message.delivery = nil
		}
	}
	m.open(i)
}

func (m *queueMachine[T]) check(t *rapid.T) {
	got := testseg.Rest(t, m.mappings[side(t)]).Objects[0]
	env.Equal(t, "length, unacked and limit", [3]int{got.Len, got.Unacked, got.Limit}, [3]int{len(m.messages), len(m.leased()), m.limit})
}
