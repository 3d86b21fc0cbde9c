//go:build sim

// Package simkeyed is the model and the operations that keyed structures, such as
// the list and the map, share under package simtest.
package simkeyed

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
)

// The keys are 0 to keys-1.
const keys = 10

// Model is the state of a keyed structure.
type Model struct {
	values [keys]byte // zero if the key is absent
	// Range is no snapshot: each value that it shows must be current at some moment of
	// the call. For each peer in a Range, and each key, this is the value shown plus
	// one, until the key has had that value. Then it is zero.
	unproven [peers][keys]byte
	// Nor is a count. For each peer in one, these are the keys that have been present, and absent, since it began.
	present, absent [peers]keySet
}

// peers is how many clients may walk or count.
const peers = 5

// keySet has bit k for the key k.
type keySet uint16

func (s Model) set(k int, v byte) Model {
	s.values[k] = v
	for peer := range peers {
		switch {
		case s.present[peer]|s.absent[peer] == 0: // it is not counting
		case v == 0:
			s.absent[peer] |= 1 << k
		default:
			s.present[peer] |= 1 << k
		}
	}
	for peer := range s.unproven {
		if s.unproven[peer][k] == v+1 {
			s.unproven[peer][k] = 0
		}
	}
	return s
}

// Map is the methods that keyed structures share. Update is apart, since each
// package has its own type for its callback's result.
type Map interface {
	Load(k int) (int, bool, error)
	Store(k, v int) error
	LoadOrStore(k, v int) (int, bool, error)
	LoadAndDelete(k int) (int, bool, error)
	Delete(k int) error
	Clear() error
	Range(f func(k, v int) bool) error
	Len() (int, error)
	Close() error
}

// Handle is an open keyed structure.
type Handle struct {
	Map
	Toggle  func(k, v int) (int, error) // see [ToggleWith]
	Ordered bool                        // Range must show the keys in ascending order
	Ends    Ends                        // nil unless it has those calls
}

// Client is a client of a keyed structure.
type Client = simtest.Client[Handle, Model]

// Op is something that a Client does.
type Op = simtest.Op[Handle, Model]

// Scenario is a race between Clients.
type Scenario = simtest.Scenario[Handle, Model]

// Seq is one op after another.
func Seq(ops ...Op) Op { return simtest.Seq(ops...) }

// onKey is a call on one key, with a new value v that it may store. model returns the
// key's next value, and what the call must return.
func onKey(name string, k int, call func(h Handle, v int) (int, bool, error), model func(old, v int) (next, n int, ok bool)) Op {
	return func(c *Client) {
		v := c.NewValue()
		c.Call(fmt.Sprint(name, " ", k, " with ", v), func(h Handle) (r simtest.Result) {
			r.N, r.OK, r.Err = call(h, v)
			return r
		}, func(r simtest.Result) []simtest.Transition[Model] {
			return simtest.Atomic(r, func(s Model) (Model, bool) {
				next, n, ok := model(int(s.values[k]), v)
				if r.Err != nil {
					return s, r.Is(segment.ErrNoSpace) && next == v
				}
				return s.set(k, byte(next)), r.N == n && r.OK == ok
			})
		})
	}
}

// Load loads k.
func Load(k int) Op {
	return onKey("Load", k, func(h Handle, _ int) (int, bool, error) { return h.Load(k) },
		func(old, _ int) (int, int, bool) { return old, old, old != 0 })
}

// Store stores a new value under each key in turn.
func Store(ks ...int) Op {
	var ops []Op
	for _, k := range ks {
		ops = append(ops, onKey("Store", k, func(h Handle, v int) (int, bool, error) { return 0, false, h.Store(k, v) },
			func(_, v int) (int, int, bool) { return v, 0, false }))
	}
	return Seq(ops...)
}

// LoadOrStore loads k, or stores a new value under it.
func LoadOrStore(k int) Op {
	return onKey("LoadOrStore", k, func(h Handle, v int) (int, bool, error) { return h.LoadOrStore(k, v) },
		func(old, v int) (int, int, bool) {
			if old != 0 {
				return old, old, true
			}
			return v, v, false
		})
}

// LoadAndDelete deletes k.
func LoadAndDelete(k int) Op {
	return onKey("LoadAndDelete", k, func(h Handle, _ int) (int, bool, error) { return h.LoadAndDelete(k) },
		func(old, _ int) (int, int, bool) { return 0, old, old != 0 })
}

// Delete deletes k, and is not told what it had.
func Delete(k int) Op {
	return onKey("Delete", k, func(h Handle, _ int) (int, bool, error) { return 0, false, h.Delete(k) },
		func(int, int) (int, int, bool) { return 0, 0, false })
}

// Clear deletes keys one by one, in any order. Each must be absent at some moment of the call.
func Clear(c *Client) {
	c.Call("Clear", func(h Handle) simtest.Result { return simtest.Result{Err: h.Clear()} }, func(r simtest.Result) []simtest.Transition[Model] {
		if r.Overlaps == 0 && !r.Killed { // which spares the checker all those orders
			return simtest.Atomic(r, func(s Model) (Model, bool) {
				s.values = [keys]byte{}
				return s, r.Err == nil
			})
		}
		return slices.Concat(mustBeSeen(c, r, make([]int, keys)), slices.Repeat([]simtest.Transition[Model]{deleteAny}, keys), haveBeenSeen(c, r))
	})
}

// deleteAny deletes one key, or none.
func deleteAny(s Model) []Model {
	next := []Model{s}
	for k, v := range s.values {
		if v != 0 {
			next = append(next, s.set(k, 0))
		}
	}
	return next
}

// mustBeSeen begins a call during which each key must have its value among these at some moment.
func mustBeSeen(c *Client, r simtest.Result, values []int) []simtest.Transition[Model] {
	return simtest.Atomic(r, func(s Model) (Model, bool) {
		for k, v := range values {
			s.unproven[c.Index][k] = byte(v + 1)
			s = s.set(k, s.values[k]) // it may have that value already
		}
		return s, r.Err == nil
	})
}

// haveBeenSeen ends such a call.
func haveBeenSeen(c *Client, r simtest.Result) []simtest.Transition[Model] {
	return simtest.Atomic(r, func(s Model) (Model, bool) { return s, s.unproven[c.Index] == [keys]byte{} })
}

// Toggle is an Update that deletes k if it is there, and otherwise sets it.
func Toggle(k int) Op {
	return onKey("Update", k, func(h Handle, v int) (int, bool, error) {
		n, err := h.Toggle(k, v)
		return n, false, err
	}, func(old, v int) (int, int, bool) {
		if old != 0 {
			return 0, 0, false
		}
		return v, v, false
	})
}

type direction string

const (
	up   direction = "up"
	down direction = "down"
)

// callRange calls Range or ReverseRange, and returns each key's value. If deleting is set, the
// callback deletes the first key that it is shown.
func callRange(c *Client, d direction, deleting bool) simtest.Result {
	first := -1
	return c.Call(fmt.Sprint("Range ", d, ", deleting ", deleting), func(h Handle) simtest.Result {
		r, last, visitAll := simtest.Result{Values: make([]int, keys)}, -1, h.Range
		if d == down {
			last, visitAll = keys, h.Ends.ReverseRange
		}
		var inner error
		err := visitAll(func(k, v int) bool {
			if k < 0 || k >= keys || r.Values[k] != 0 || v == 0 || h.Ordered && (k < last) != (d == down) {
				c.Failf("Range shows %d: %d after %v", k, v, r.Values)
			}
			r.Values[k], last = v, k
			if deleting && first < 0 {
				first = k
				r.N, _, inner = h.LoadAndDelete(k)
			}
			return true
		})
		r.Err = errors.Join(err, inner)
		return r
	}, func(r simtest.Result) []simtest.Transition[Model] {
		transitions := mustBeSeen(c, r, r.Values)
		if first >= 0 {
			transitions = append(transitions, simtest.Atomic(r, func(s Model) (Model, bool) { return s.set(first, 0), r.N == int(s.values[first]) })...)
		}
		return append(transitions, haveBeenSeen(c, r)...)
	})
}

// Range visits all the keys.
func Range(c *Client) { callRange(c, up, false) }

// RangeDeleting is a Range whose callback deletes the first key.
func RangeDeleting(c *Client) { callRange(c, up, true) }

// Len counts the keys.
func Len(c *Client) { count(c, "Len", keys, Handle.Len) }

// count is a call that counts the keys below a limit. It must count each that stays, and none twice.
func count(c *Client, name string, limit int, call func(Handle) (int, error)) {
	c.Call(name, func(h Handle) (r simtest.Result) {
		r.N, r.Err = call(h)
		return r
	}, func(r simtest.Result) []simtest.Transition[Model] {
		begin := simtest.Atomic(r, func(s Model) (Model, bool) {
			for k, v := range s.values {
				if v == 0 {
					s.absent[c.Index] |= 1 << k
				} else {
					s.present[c.Index] |= 1 << k
				}
			}
			return s, r.Err == nil
		})
		end := simtest.Atomic(r, func(s Model) (Model, bool) {
			size := func(ks keySet) int { return bits.OnesCount16(uint16(ks & (1<<limit - 1))) }
			least, most := size(^s.absent[c.Index]), size(s.present[c.Index])
			s.present[c.Index], s.absent[c.Index] = 0, 0
			return s, least <= r.N && r.N <= most
		})
		return append(begin, end...)
	})
}

// Scatter leaves the keys 1 and 2 in a slab with room, and 5 in a higher one, which Trim empties.
var Scatter = Seq(Store(1, 2, 3, 4, 5), LoadAndDelete(3), LoadAndDelete(4))

// ToggleWith makes a Handle's Toggle from a structure's Update and its constants Set and Delete.
// It fails if its callback is run again, though the key has not changed.
func ToggleWith[O any](update func(int, func(int, bool) (int, O)) (int, error), set, remove O) func(k, v int) (int, error) {
	return func(k, v int) (int, error) {
		var repeated error
		shown := -1
		n, err := update(k, func(old int, loaded bool) (int, O) {
			if old == shown {
				repeated = fmt.Errorf("its callback was shown %d twice", old)
			}
			shown = old
			if loaded {
				return 0, remove
			}
			return v, set
		})
		return n, cmp.Or(repeated, err)
	}
}

// Object is the name of the structure under test.
const Object = "keyed"

// Subject returns the subject for a keyed structure. open and remove are given the object's name.
func Subject(name string, open func(*segment.Segment, string) (Handle, error), remove func(*segment.Segment, string) error,
	scenarios []Scenario,
) simtest.Subject[Handle, Model] {
	sub := simtest.Subject[Handle, Model]{
		Name:    name,
		Open:    func(s *segment.Segment) (Handle, error) { return open(s, Object) },
		Close:   Handle.Close,
		Remove:  func(s *segment.Segment) error { return remove(s, Object) },
		Inspect: Seq(Len, Range),
		Drain: func(c *Client) {
			for k, v := range callRange(c, up, false).Values {
				if v != 0 {
					LoadAndDelete(k)(c)
				}
			}
			Len(c)
		},
		Churn:     Seq(Store(2, 1, 1), LoadAndDelete(2), Toggle(3), Toggle(3)),
		Random:    []Op{Range, RangeDeleting, Len, Clear, Delete(2), Store(4, 5, 6)},
		Scenarios: scenarios,
	}
	for k := 1; k <= 3; k++ {
		sub.Random = append(sub.Random, Load(k), Store(k), LoadOrStore(k), LoadAndDelete(k), Toggle(k))
	}
	return sub
}
