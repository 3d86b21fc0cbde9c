//go:build sim

package cache_test

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
)

type handle struct {
	*cache.Cache[int, int]
	maxBytes int64
	isTight  bool // it has room for only a few of the keys
}

type (
	client     = simtest.Client[handle, model]
	op         = simtest.Op[handle, model]
	result     = simtest.Result
	transition = simtest.Transition[model]
)

func seq(ops ...op) op { return simtest.Seq(ops...) }

func hours(n hour) time.Duration { return time.Duration(n) * time.Hour }

func wait(n hour) op { return simtest.MoveClock[handle, model](hours(n)) }

func viewOf(c *client, r result) view {
	return view{r, hourOf(r.Earliest), hourOf(r.Latest), c.Handle.isTight || r.HeapFull}
}

func onKey(k int, v view, steps ...step) (all []transition) {
	for _, s := range steps {
		all = append(all, func(m model) (next []model) {
			for _, m[k] = range s(v, m[k]) {
				next = append(next, m)
			}
			return next
		})
	}
	return all
}

// callOn makes a call that is one step on one key.
func callOn(c *client, name string, k int, call func(handle) result, s step) {
	c.Call(fmt.Sprint(name, " of ", k), call, func(r result) []transition { return onKey(k, viewOf(c, r), s) })
}

func load(ks ...int) op {
	return func(c *client) {
		for _, k := range ks {
			callOn(c, "Load", k, func(h handle) (r result) {
				r.N, r.OK, r.Err = h.Load(k)
				return r
			}, loadStep)
		}
	}
}

func store(ks ...int) op { return storeFor(never, ks...) }

func storeFor(ttl hour, ks ...int) op {
	return func(c *client) {
		for _, k := range ks {
			value := c.NewValue()
			callOn(c, fmt.Sprint("Store ", value, " for ", ttl, " h"), k,
				func(h handle) result { return result{Err: h.Store(k, value, hours(ttl))} },
				func(v view, _ slot) []slot { return v.stored(slot{value: byte(value)}, ttl) })
		}
	}
}

func remove(k int) op {
	return func(c *client) {
		callOn(c, "Delete", k, func(h handle) result { return result{Err: h.Delete(k)} }, deleteStep)
	}
}

// update is a rate limiter's: it keeps an entry's expiry, and gives a new one an hour.
func update(k int) op { return updateFor(k, 1, true) }

// renew gives an entry longer to live than any store does.
func renew(k int) op { return updateFor(k, 4, false) }

func updateFor(k int, ttl hour, keeps bool) op {
	return func(c *client) {
		value := c.NewValue()
		callOn(c, fmt.Sprint("Update to ", value), k, func(h handle) (r result) {
			_, r.Err = h.Update(k, func(old int, left time.Duration, loaded bool) (int, time.Duration, cache.Op) {
				r.N, r.OK = old, loaded
				if !loaded || !keeps {
					left = hours(ttl)
				}
				return value, left, cache.Set
			})
			return r
		}, updateStep(byte(value), ttl, keeps))
	}
}

var errCompute = errors.New("the computation has failed")

// compute is a LoadOrCompute. If it computes, it claims the key before that and resolves the claim after.
func compute(k int, fails bool) op {
	return func(c *client) {
		value, claimant, computed := c.NewValue(), byte(c.Index+1), false
		claims := func(r result) []transition { return onKey(k, viewOf(c, r), claimStep(claimant)) }
		c.Call(fmt.Sprint("LoadOrCompute ", value, " of ", k), func(h handle) (r result) {
			c.Held = 1
			r.N, r.Err = h.LoadOrCompute(c.Context(), k, func(context.Context) (int, time.Duration, error) {
				computed = true
				c.Callback(claims)
				if fails {
					return 0, 0, errCompute
				}
				return value, 0, nil
			})
			c.Held = 0
			if computed && !fails && r.N != value {
				c.Failf("it has computed %d, and returned %d", value, r.N)
			}
			return r
		}, func(r result) []transition {
			v := viewOf(c, r)
			switch {
			case computed && fails:
				return onKey(k, v, resolveStep(claimant, 0))
			case computed:
				return onKey(k, v, resolveStep(claimant, byte(value)))
			case r.Killed:
				return claims(r)
			case r.Is(context.Canceled):
				return onKey(k, v, waitStep)
			case r.Is(segment.ErrNoSpace):
				return nil
			}
			v.OK = true
			return onKey(k, v, loadStep)
		})
	}
}

// inChainOrder has the keys as walks meet them. Under the scheduler the hash's seed is zero.
var inChainOrder = func() (all []int) {
	for k := range keys {
		all = append(all, k)
	}
	order := func(k int) uint64 { return xxhash.Sum64(binary.LittleEndian.AppendUint64(nil, uint64(k))) }
	slices.SortFunc(all, func(a, b int) int { return cmp.Compare(order(a), order(b)) })
	return all
}()

// clearAll finds each key missing, or deletes it, in the chain's order. It reads a key before it
// deletes the one that is next, so another call may store in between.
func clearAll(c *client) {
	c.Call("Clear", func(h handle) result { return result{Err: h.Clear()} }, func(r result) (all []transition) {
		for _, k := range inChainOrder {
			all = append(all, onKey(k, viewOf(c, r), deleteStep)...)
		}
		return all
	})
}

// rangeAll is a load of each key in turn, that leaves what has expired.
func rangeAll(c *client) {
	c.Call("Range", func(h handle) result {
		r := result{Values: make([]int, keys)}
		r.Err = h.Range(func(k, v int) bool {
			if k < 0 || k >= keys || r.Values[k] != 0 || v == 0 {
				c.Failf("Range shows %d: %d after %v", k, v, r.Values)
			}
			r.Values[k] = v
			return true
		})
		return r
	}, func(r result) (all []transition) {
		for _, k := range inChainOrder {
			all = append(all, onKey(k, viewOf(c, r), func(v view, s slot) []slot {
				return only(s, v.Killed || v.Values[k] == 0 && v.mayMiss(s) || v.mayLoad(s, v.Values[k]))
			})...)
		}
		return all
	})
}

// length may be put off by one by each overlapping call.
func length(c *client) int {
	return c.Call("Len", func(h handle) (r result) {
		r.N, r.Err = h.Len()
		return r
	}, func(r result) []transition {
		return simtest.Atomic(r, func(m model) (model, bool) {
			least, most := viewOf(c, r).count(m)
			return m, r.Err == nil && least-r.Overlaps <= r.N && r.N <= most+r.Overlaps
		})
	}).N
}

func tick(c *client) {
	c.Call("Tick", func(handle) result { return result{Err: object.Of(c.Segment).Maintenance.Tick()} },
		func(result) []transition { return nil })
}

// drain runs when all else has ended and been recovered. Check has compared the tally with the blocks.
func drain(c *client) {
	if !c.IsOpen {
		return
	}
	stats := func() cache.Stats {
		s, err := c.Handle.Stats()
		if err != nil {
			c.Failf("Stats: %v", err)
		}
		return s
	}
	if s := stats(); s.Bytes > c.Handle.maxBytes && s.Entries > 0 { // the scheduler's pages are as large as ever
		c.Failf("%+v is over the bound of %d bytes", s, c.Handle.maxBytes)
	}
	seq(wait(2*computeTimeout), tick)(c)
	if s, n := stats(), length(c); s.Entries != int64(n) {
		c.Failf("%d entries have not expired, and the sweep has left %d", n, s.Entries)
	}
	seq(load(inChainOrder...), clearAll)(c)
	if s, n := stats(), length(c); s.Entries != 0 || n != 0 {
		c.Failf("after Clear there are %d entries, and %+v", n, s)
	}
}
