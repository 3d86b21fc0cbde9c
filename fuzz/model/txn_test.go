//go:build !sim

package model_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/txn"
)

// TestTransactionsMatchModel runs random functions, and between their calls changes the maps by plain calls. Each run
// must see one of the states that there have been since it began, and a commit must find all its reads still true.
func TestTransactionsMatchModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := env.Must(segment.Anonymous(64 * env.MiB))
		defer s.Close()
		m := &txnMachine{
			s:       s,
			hash:    env.Must(hashmap.Open[string, string](s, "hash")),
			ordered: env.Must(skiplist.Open[string, string](s, "ordered")),
			news:    env.Must(topic.Open[string](s, "news")),
			jobs:    env.Must(queue.Open[string](s, "jobs")),
			now:     txnState{maps: [2]map[string]string{{}, {}}},
		}
		m.follower = env.Must(m.news.Subscribe(topic.Oldest))
		t.Repeat(map[string]func(*rapid.T){
			"transaction": m.transaction,
			"plain":       func(t *rapid.T) { m.applyPlainly(m.drawChange(t)) },
			"compact":     func(t *rapid.T) { env.OK(t, s.Trim()) },
			"":            m.compare,
		})
		env.OK(t, s.Check())
	})
}

type txnMachine struct {
	s        *segment.Segment
	hash     *hashmap.Map[string, string]
	ordered  *skiplist.Map[string, string]
	news     *topic.Topic[string]
	jobs     *queue.Queue[string]
	follower *topic.Subscription[string]

	now    txnState
	values int // how many have been drawn
}

// txnState is the model.
type txnState struct {
	maps              [2]map[string]string // the hash map and the ordered map
	published, pushed []string             // and not yet read
}

const orderedMap = 1

func (s txnState) clone() txnState {
	return txnState{[2]map[string]string{maps.Clone(s.maps[0]), maps.Clone(s.maps[1])}, slices.Clone(s.published), slices.Clone(s.pushed)}
}

// txnView is a state, or the segment, as calls see it.
type txnView struct {
	maps [2]txnMap
	walk func(from string, isUp bool, visit func(k, v string) bool) error // from an end if that is empty
	send func(isToQueue bool, message string) error
}

type txnMap interface {
	Load(k string) (string, bool, error)
	Store(k, v string) error
	Delete(k string) error
}

type modelMap map[string]string

func (m modelMap) Load(k string) (string, bool, error) {
	v, ok := m[k]
	return v, ok, nil
}

func (m modelMap) Store(k, v string) error {
	m[k] = v
	return nil
}

func (m modelMap) Delete(k string) error {
	delete(m, k)
	return nil
}

// walk looks for each key afresh, since visit may change the map.
func (m modelMap) walk(from string, isUp bool, visit func(k, v string) bool) error {
	sign := 1
	if !isUp {
		sign = -1
	}
	for least := 0; ; least = 1 { // the first key may be from itself
		next := ""
		for k := range m {
			isAhead := from == "" || sign*strings.Compare(k, from) >= least
			if isAhead && (next == "" || sign*strings.Compare(k, next) < 0) {
				next = k
			}
		}
		if next == "" || !visit(next, m[next]) {
			return nil
		}
		from = next
	}
}

func (s *txnState) view() txnView {
	return txnView{[2]txnMap{modelMap(s.maps[0]), modelMap(s.maps[1])}, modelMap(s.maps[orderedMap]).walk, func(isToQueue bool, message string) error {
		if isToQueue {
			s.pushed = append(s.pushed, message)
		} else {
			s.published = append(s.published, message)
		}
		return nil
	}}
}

func (m *txnMachine) viewIn(tx *txn.Tx) txnView {
	ordered := m.ordered.In(tx)
	walk := func(from string, isUp bool, visit func(k, v string) bool) error {
		switch {
		case from == "" && isUp:
			return ordered.Range(visit)
		case from == "":
			return ordered.ReverseRange(visit)
		case isUp:
			return ordered.RangeFrom(from, visit)
		}
		return ordered.ReverseRangeFrom(from, visit)
	}
	return txnView{[2]txnMap{m.hash.In(tx), ordered}, walk, sender(m.jobs.In(tx).Push, m.news.In(tx).Publish)}
}

func sender(push, publish func(string) error) func(bool, string) error {
	return func(isToQueue bool, message string) error {
		if isToQueue {
			return push(message)
		}
		return publish(message)
	}
}

// noting returns a view that sets a flag at each change.
func (v txnView) noting(hasChanged *bool) txnView {
	return txnView{[2]txnMap{notingMap{v.maps[0], hasChanged}, notingMap{v.maps[1], hasChanged}}, v.walk, func(isToQueue bool, message string) error {
		*hasChanged = true
		return v.send(isToQueue, message)
	}}
}

type notingMap struct {
	txnMap
	hasChanged *bool
}

func (m notingMap) Store(k, v string) error {
	*m.hasChanged = true
	return m.txnMap.Store(k, v)
}

func (m notingMap) Delete(k string) error {
	*m.hasChanged = true
	return m.txnMap.Delete(k)
}

// txnCall is some calls on a view. It tells see all that they show.
type txnCall func(v txnView, see func(...any)) error

const txnKeys = 200

// txnKey is too long for a leaf now and then.
func txnKey(n int) string {
	n %= txnKeys
	if n%16 == 5 {
		return fmt.Sprintf("%03d%0200d", n, 0)
	}
	return fmt.Sprintf("%03d", n)
}

func (m *txnMachine) drawValue(t *rapid.T) string {
	m.values++
	return fmt.Sprint(m.values, strings.Repeat(".", rapid.SampledFrom([]int{0, 0, 0, 100, 300}).Draw(t, "size")))
}

// drawRow draws a row of keys in one map, and returns a call on each of them.
func drawRow(t *rapid.T, call func(m txnMap, k string, see func(...any)) error) txnCall {
	which, first := rapid.IntRange(0, 1).Draw(t, "map"), rapid.IntRange(0, txnKeys).Draw(t, "first")
	count := rapid.SampledFrom([]int{1, 1, 1, 3, 20, 90}).Draw(t, "count")
	return func(v txnView, see func(...any)) (err error) {
		for i := 0; i < count && err == nil; i++ {
			err = call(v.maps[which], txnKey(first+i), see)
		}
		return err
	}
}

func (m *txnMachine) drawChange(t *rapid.T) txnCall {
	value := m.drawValue(t)
	switch rapid.IntRange(0, 4).Draw(t, "change") {
	case 3:
		return drawRow(t, func(m txnMap, k string, _ func(...any)) error { return m.Delete(k) })
	case 4:
		isToQueue, count := rapid.Bool().Draw(t, "to the queue"), rapid.SampledFrom([]int{1, 1, 3, 50}).Draw(t, "messages")
		return func(v txnView, _ func(...any)) (err error) {
			for i := 0; i < count && err == nil; i++ {
				err = v.send(isToQueue, fmt.Sprint(i, value))
			}
			return err
		}
	}
	return drawRow(t, func(m txnMap, k string, _ func(...any)) error { return m.Store(k, value) })
}

func drawLoads(t *rapid.T) txnCall {
	return drawRow(t, func(m txnMap, k string, see func(...any)) error {
		v, ok, err := m.Load(k)
		if err == nil {
			see(k, v, ok)
		}
		return err
	})
}

// drawWalk draws a range, whose callback makes another call at one of its keys.
func (m *txnMachine) drawWalk(t *rapid.T, depth int) txnCall {
	from, isUp := "", rapid.Bool().Draw(t, "up")
	if rapid.Bool().Draw(t, "has a start") {
		from = txnKey(rapid.IntRange(0, txnKeys).Draw(t, "from"))
	}
	most, innerAt, inner := rapid.SampledFrom([]int{1, 2, 30, txnKeys}).Draw(t, "most"), rapid.IntRange(1, 3).Draw(t, "at"), m.drawCall(t, depth+1)
	return func(v txnView, see func(...any)) error {
		var innerErr error
		visited := 0
		err := v.walk(from, isUp, func(k, value string) bool {
			see(k, value)
			visited++
			if visited == innerAt {
				innerErr = inner(v, see)
			}
			return visited < most && innerErr == nil
		})
		err = errors.Join(err, innerErr)
		if err == nil {
			see("the end")
		}
		return err
	}
}

func (m *txnMachine) drawCall(t *rapid.T, depth int) txnCall {
	switch kind := rapid.IntRange(0, 2).Draw(t, "call"); {
	case kind == 0:
		return m.drawChange(t)
	case kind == 1 && depth < 2:
		return m.drawWalk(t, depth)
	}
	return drawLoads(t)
}

func (m *txnMachine) applyPlainly(change txnCall) {
	env.Check(change(txnView{maps: [2]txnMap{m.hash, m.ordered}, send: sender(m.jobs.TryPush, m.news.Publish)}, nil))
	env.Check(change(m.now.view(), nil))
}

// replay makes calls on a copy of a state. It returns that, and what they have seen.
func replay(s txnState, calls []txnCall) (after txnState, seen string) {
	after = s.clone()
	var log strings.Builder
	for _, call := range calls {
		env.Check(call(after.view(), func(shown ...any) { fmt.Fprintln(&log, shown...) }))
	}
	return after, log.String()
}

func (m *txnMachine) transaction(t *rapid.T) {
	calls := make([]txnCall, rapid.IntRange(1, 6).Draw(t, "calls"))
	rivals := map[int]txnCall{} // each comes once, after a call
	for i := range calls {
		calls[i] = m.drawCall(t, 0)
		if rapid.IntRange(0, 2).Draw(t, "has a rival") == 2 {
			rivals[i] = m.drawChange(t)
		}
	}
	var own error
	if rapid.IntRange(0, 5).Draw(t, "fails") == 5 {
		own = errors.New("the function's own error")
	}
	var seen strings.Builder
	runs, mostRuns, hasChanged := 0, len(rivals)+1, false
	err := txn.Do(context.Background(), m.s, func(tx *txn.Tx) (err error) {
		runs++
		seen.Reset()
		hasChanged = false
		view, states := m.viewIn(tx).noting(&hasChanged), []txnState{m.now.clone()}
		for i := 0; i < len(calls) && err == nil; i++ {
			err = calls[i](view, func(shown ...any) { fmt.Fprintln(&seen, shown...) })
			if rival := rivals[i]; rival != nil {
				delete(rivals, i)
				m.applyPlainly(rival)
				states = append(states, m.now.clone())
			}
		}
		isOpaque := slices.ContainsFunc(states, func(s txnState) bool {
			_, expected := replay(s, calls)
			return strings.HasPrefix(expected, seen.String())
		})
		if !isOpaque {
			t.Errorf("run %d has seen what never was:\n%s", runs, &seen)
		}
		return errors.Join(err, own)
	})
	env.Is(t, err, own)
	if runs > mostRuns {
		t.Fatalf("it has run %d times, beside %d changes", runs, mostRuns-1)
	}
	if err == nil && hasChanged { // one that only reads takes effect at its last read
		var expected string
		m.now, expected = replay(m.now, calls)
		env.Equal(t, "what the run that has committed has seen", seen.String(), expected)
	}
}

func (m *txnMachine) compare(t *rapid.T) {
	for i, visitAll := range []func(func(k, v string) bool) error{m.hash.Range, m.ordered.Range} {
		found := map[string]string{}
		env.OK(t, visitAll(func(k, v string) bool {
			found[k] = v
			return true
		}))
		if !maps.Equal(found, m.now.maps[i]) {
			t.Fatalf("map %d has %v, want %v", i, found, m.now.maps[i])
		}
	}
	for _, expected := range m.now.published {
		message, _, err := m.follower.TryNext()
		env.OK(t, err)
		env.Equal(t, "the next message", message, expected)
	}
	for _, expected := range m.now.pushed {
		message, err := m.jobs.TryPop()
		env.OK(t, err)
		env.Equal(t, "the next job", message, expected)
	}
	m.now.published, m.now.pushed = nil, nil
	env.Is(t, env.Err(m.jobs.TryPop()), queue.ErrEmpty)
	_, _, err := m.follower.TryNext()
	env.Is(t, err, topic.ErrEmpty)
}
