//go:build !sim

package model_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"testing"

	"pgregory.net/rapid"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/txn"
)

// topicMachine drives a topic beside its model: every message that was ever published.
type topicMachine struct {
	*mappings
	handles       [2]*topic.Topic[[]byte]
	retention     int
	sizes         []int // by number; the contents follow from both
	closed        bool
	oldestAtRaise int                     // the oldest message when the retention was last raised
	readers       map[string]*topicReader // those whose names begin with a dash have none in the topic
}

type topicReader struct {
	subscription *topic.Subscription[[]byte] // nil if it is closed
	side         int
	next, done   int
	mustRepeat   bool // a transaction has failed to commit the message in hand
}

var (
	readerNames = rapid.SampledFrom([]string{"a", "b", "-1", "-2"})
	retentions  = rapid.SampledFrom([]int{0, 100, 5000, 300_000})
)

func TestTopicMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &topicMachine{
			mappings:  newMappings(t, 64*env.MiB),
			retention: retentions.Draw(t, "retention"),
			readers:   map[string]*topicReader{},
		}
		m.open(0)
		m.open(1)
		t.Repeat(map[string]func(*rapid.T){
			"publish": m.publish, "publish again": m.publish, "read": m.read, "read again": m.read,
			"subscribe": m.subscribe, "unsubscribe": m.unsubscribe, "forget": m.forget,
			"transact": m.transact, "transact again": m.transact, "commit": m.commit, "cancel": m.cancel, "retain": m.retain, "disrupt": m.disrupt,
			"": m.checkStats,
		})
		testseg.Rest(t, m.mappings[:]...)
		env.OK(t, errors.Join(m.handles[0].Close(), m.handles[1].Close(), topic.Remove(m.mappings[0], "t")))
		env.Equal(t, "bytes in use", testseg.Rest(t, m.mappings[:]...).Used, 0)
	})
}

func (m *topicMachine) open(i int) {
	m.handles[i] = env.Must(topic.Open[[]byte](m.mappings[i], "t", topic.WithRetention(int64(m.retention))))
}

func (m *topicMachine) publish(t *rapid.T) {
	size, handle := sizes.Draw(t, "size"), m.handles[side(t)]
	for range rapid.IntRange(1, 1+min(100, 100_000/(size+1))).Draw(t, "messages") {
		err := handle.Publish(env.Pattern(uint64(len(m.sizes)), size))
		if m.closed {
			env.Is(t, err, topic.ErrSendClosed)
			return
		}
		env.OK(t, err)
		m.sizes = append(m.sizes, size)
	}
}

func (m *topicMachine) oldest() int {
	return len(m.sizes) - env.Must(m.handles[0].Len())
}

func (m *topicMachine) subscribe(t *rapid.T) {
	name, from, i := readerNames.Draw(t, "name"), topic.Start(rapid.IntRange(0, 2).Draw(t, "from")), side(t)
	start := [...]int{topic.Upcoming: len(m.sizes), topic.Latest: max(len(m.sizes)-1, 0), topic.Oldest: m.oldest()}[from]
	old := m.readers[name]
	if name[0] == '-' {
		m.readers[name] = &topicReader{subscription: env.Must(m.handles[i].Subscribe(from)), side: i, next: start, done: start}
		return
	}
	subscription, err := m.handles[i].Resume(name, from)
	if old != nil && old.subscription != nil {
		env.Is(t, err, segment.ErrBusy, name)
		return
	}
	env.OK(t, err)
	if old != nil {
		start = old.done
	}
	m.readers[name] = &topicReader{subscription: subscription, side: i, next: start, done: start}
}

func (m *topicMachine) drawReader(t *rapid.T) *topicReader {
	r := m.readers[readerNames.Draw(t, "name")]
	if r == nil || r.subscription == nil {
		t.Skip("it is not subscribed")
	}
	return r
}

func (m *topicMachine) read(t *rapid.T) {
	r, oldest := m.drawReader(t), m.oldest()
	for range rapid.IntRange(1, 200).Draw(t, "messages") {
		if r.mustRepeat {
			r.next = r.done
		}
		r.done, r.mustRepeat = r.next, false
		message, missed, err := r.subscription.TryNext()
		if r.next == len(m.sizes) {
			env.Equal(t, "error", err, map[bool]error{false: topic.ErrEmpty, true: io.EOF}[m.closed])
			return
		}
		env.OK(t, err)
		number := r.next + missed
		env.Equal(t, "it has missed only what was dropped", missed >= 0 && number <= max(r.next, oldest), true)
		env.Equal(t, "message", string(message), string(env.Pattern(uint64(number), m.sizes[number])))
		r.next = number + 1
	}
}

func (m *topicMachine) commit(t *rapid.T) {
	r := m.drawReader(t)
	env.OK(t, r.subscription.Commit())
	r.done, r.mustRepeat = r.next, false
}

// transact publishes some messages, and commits each message that is in hand on one side.
func (m *topicMachine) transact(t *rapid.T) {
	i, refuses := side(t), rapid.Bool().Draw(t, "refuses")
	published := rapid.SliceOfN(sizes, 0, rapid.SampledFrom([]int{2, 50}).Draw(t, "most")).Draw(t, "sizes")
	var committed []*topicReader
	for _, name := range []string{"a", "b"} {
		if r := m.readers[name]; r != nil && r.subscription != nil && r.side == i && r.done < r.next {
			committed = append(committed, r)
		}
	}
	err := txn.Do(context.Background(), m.mappings[i], func(tx *txn.Tx) error {
		for _, r := range committed {
			env.OK(t, r.subscription.CommitIn(tx))
		}
		for k, size := range published {
			env.OK(t, m.handles[i].In(tx).Publish(env.Pattern(uint64(len(m.sizes)+k), size)))
		}
		if refuses {
			return fs.ErrPermission
		}
		return nil
	})
	switch {
	case refuses:
		env.Is(t, err, fs.ErrPermission)
	case m.closed && len(published) > 0:
		env.Is(t, err, topic.ErrSendClosed)
	default:
		env.OK(t, err)
		m.sizes = append(m.sizes, published...)
	}
	for _, r := range committed {
		r.mustRepeat = err != nil
		if err == nil {
			r.done = r.next
		}
	}
}

func (m *topicMachine) cancel(t *rapid.T) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_, _, err := m.drawReader(t).subscription.Next(ended)
	env.Equal(t, "error", err, context.Canceled)
}

func (m *topicMachine) retain(t *rapid.T) {
	retention := retentions.Draw(t, "retention")
	env.OK(t, env.Must(topic.Open[[]byte](m.mappings[side(t)], "t", topic.WithRetention(int64(retention)))).Close())
	if retention > m.retention {
		m.oldestAtRaise = m.oldest()
	}
	m.retention = cmp.Or(retention, m.retention)
}

func (m *topicMachine) unsubscribe(t *rapid.T) {
	r := m.drawReader(t)
	env.OK(t, r.subscription.Close())
	r.subscription = nil
}

func (m *topicMachine) forget(t *rapid.T) {
	name := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "name")
	err := m.handles[side(t)].Forget(name)
	switch r := m.readers[name]; {
	case r == nil:
		env.Is(t, err, fs.ErrNotExist, name)
	case r.subscription != nil:
		env.Is(t, err, segment.ErrBusy, name)
	default:
		env.OK(t, err)
		delete(m.readers, name)
	}
}

func (m *topicMachine) disrupt(t *rapid.T) {
	i := side(t)
	switch rapid.IntRange(0, 9).Draw(t, "how") {
	case 5:
		env.OK(t, m.handles[i].CloseSend())
		m.closed = true
	case 6, 7, 8:
		env.OK(t, m.handles[i].Close())
		m.open(i)
		for _, r := range m.readers {
			if r.side == i {
				r.subscription = nil
			}
		}
	default:
		testseg.Rest(t, m.mappings[:]...)
	}
}

func (m *topicMachine) checkStats(t *rapid.T) {
	stats := env.Must(m.mappings[1].QuickStats())
	env.Equal(t, "Len", stats.Objects[0].Len, len(m.sizes)-m.oldest())
	env.Equal(t, "MaxBytes", stats.Objects[0].MaxBytes, int64(m.retention))
	env.Equal(t, "Added", stats.Objects[0].Added, int64(len(m.sizes)))
	env.Equal(t, "SendClosed", stats.Objects[0].SendClosed, m.closed)
	kept := 0
	for _, size := range m.sizes[m.oldest():] {
		kept += max(size, 8)
	}
	env.Equal(t, "enough is kept", m.oldest() == m.oldestAtRaise || kept >= max(m.retention, 1), true)

	var want []segment.SubscriberStats
	for _, name := range []string{"a", "b"} {
		if r := m.readers[name]; r != nil {
			want = append(want, segment.SubscriberStats{Topic: "t", Name: name, Lag: int64(len(m.sizes) - r.done), Active: r.subscription != nil})
		}
	}
	env.Same(t, "subscribers", stats.Subscribers, want)
}
