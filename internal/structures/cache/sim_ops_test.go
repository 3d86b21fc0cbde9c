//go:build sim

package cache_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/casement/casement/internal/object"
	icache "github.com/casement/casement/internal/structures/cache"
	"github.com/casement/casement/internal/testing/simkeyed"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
)

type handle struct {
	*cache.Cache[int, int]
	isTight bool // it has room for only a few of the keys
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
				r.N, r.OK, r.Err = h.Load(coding.Keys[k])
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
				func(h handle) result { return result{Err: h.Store(coding.Keys[k], value, hours(ttl))} },
				func(v view, _ slot) []slot { return v.stored(slot{value: byte(value)}, ttl) })
		}
	}
}

func remove(k int) op {
	return func(c *client) {
		callOn(c, "Delete", k, func(h handle) result { return result{Err: h.Delete(coding.Keys[k])} }, deleteStep)
	}
}

// update is a counter's: it keeps an entry's expiry, and gives a new one an hour.
func update(k int) op { return updateFor(k, 1, true) }

// renew gives an entry longer to live than any store does.
func renew(k int) op { return updateFor(k, 4, false) }

func updateFor(k int, ttl hour, keeps bool) op {
	return func(c *client) {
		value := c.NewValue()
		c.Call(fmt.Sprint("Update to ", value, " of ", k), func(h handle) (r result) {
			_, r.Err = h.Update(coding.Keys[k], func(old int, left time.Duration, loaded bool) (int, time.Duration, cache.Op) {
				r.N, r.OK = old, loaded
				if !loaded || !keeps {
					left = hours(ttl)
				}
				return value, left, cache.Set
			})
			return r
		}, func(r result) []transition {
			if r.Is(segment.ErrNoSpace) { // it deletes the key, whatever has been stored since it looked
				return onKey(k, viewOf(c, r), loadStep, deleteStep)
			}
			return onKey(k, viewOf(c, r), updateStep(byte(value), ttl, keeps))
		})
	}
}

var errCompute = errors.New("the computation has failed")

// compute is a LoadOrCompute. If it computes, it joins a round before that and leaves the round after.
func compute(k int, fails bool) op {
	return func(c *client) {
		value, self, computed := c.NewValue(), peerSet(c.Index), false
		claims := func(r result) []transition { return onKey(k, viewOf(c, r), joinStep(self)) }
		c.Call(fmt.Sprint("LoadOrCompute ", value, " of ", k), func(h handle) (r result) {
			c.Held = 1
			r.N, r.Err = h.LoadOrCompute(c.Context(), coding.Keys[k], func(context.Context) (int, time.Duration, error) {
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
				return onKey(k, v, leaveStep(self, 0))
			case computed:
				return onKey(k, v, leaveStep(self, byte(value)))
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

// coding has what stands for each key in the cache. Their hashes rise, so walks meet them in turn.
var coding = simkeyed.Numbers(simkeyed.HashedInt)

// clearAll deletes each key in turn. Before that it may delete a claim, which has a block of its own,
// or again a key that it has passed, whose cell has been merged with the next.
func clearAll(c *client) {
	c.Call("Clear", func(h handle) result { return result{Err: h.Clear()} }, func(r result) (all []transition) {
		for next := range keys {
			outOfTurn := func(m model) []model {
				after := []model{m}
				for k, s := range m {
					if s.isClaim || k < next && s.value != 0 {
						after = append(after, m.without(k))
					}
				}
				return after
			}
			if r.Overlaps > 0 || r.Killed {
				all = append(all, outOfTurn, outOfTurn)
			}
			all = append(all, onKey(next, viewOf(c, r), deleteStep)...)
		}
		return all
	})
}

// deleteFunc deletes the odd keys. It looks at each key in turn, and then deletes it if it has seen it.
func deleteFunc(c *client) {
	var seen [keys]bool
	c.Call("DeleteFunc", func(h handle) result {
		return result{Err: h.DeleteFunc(func(key int) bool {
			k := coding.Key(key)
			if k < 0 || k >= keys || seen[k] {
				c.Failf("DeleteFunc shows %d after %v", k, seen)
			}
			seen[k] = true
			return k%2 == 1
		})}
	}, func(r result) (all []transition) {
		for k := range keys {
			all = append(all, onKey(k, viewOf(c, r), func(v view, s slot) []slot {
				if seen[k] {
					return only(s, s != slot{})
				}
				return only(s, v.Killed || v.mayMiss(s) && (!s.isClaim || v.mayLapse(s)))
			})...)
			if seen[k] && k%2 == 1 {
				all = append(all, onKey(k, viewOf(c, r), deleteStep)...)
			}
		}
		return all
	})
}

// setMaxBytes may leave too little room only in a tight cache. drain checks the bound.
func setMaxBytes(n int64) op {
	return func(c *client) {
		c.Call(fmt.Sprint("SetMaxBytes ", n), func(h handle) result { return result{Err: h.SetMaxBytes(n)} },
			func(result) []transition { return nil })
	}
}

// evictByPlace is for a tight cache, in which any entry may go.
func evictByPlace(c *client) {
	c.Call("Evict", func(handle) result {
		raw, err := icache.Kind.Open(object.Of(c.Segment), "cache", object.Options{})
		if err != nil {
			return result{Err: err}
		}
		return result{Err: errors.Join(raw.(*icache.Raw).EvictEveryBlock(), raw.Close())}
	}, func(result) []transition { return nil })
}

// rangeAll is a load of each key in turn, that leaves what has expired.
func rangeAll(c *client) {
	c.Call("Range", func(h handle) result {
		r := result{Values: make([]int, keys)}
		r.Err = h.Range(func(key, v int) bool {
			k := coding.Key(key)
			if k < 0 || k >= keys || r.Values[k] != 0 || v == 0 {
				c.Failf("Range shows %d: %d after %v", k, v, r.Values)
			}
			r.Values[k] = v
			return true
		})
		return r
	}, func(r result) (all []transition) {
		for k := range keys {
			all = append(all, onKey(k, viewOf(c, r), func(v view, s slot) []slot {
				return only(s, v.Killed || v.Values[k] == 0 && v.mayMiss(s) || v.mayLoad(s, v.Values[k]))
			})...)
		}
		return all
	})
}

// length may be put off by one by each overlapping call.
func length(c *client) result {
	return c.Call("Len", func(h handle) (r result) {
		r.N, r.Err = h.Len()
		return r
	}, func(r result) []transition {
		return simtest.Atomic(r, func(m model) (model, bool) {
			least, most := viewOf(c, r).count(m)
			return m, r.Err == nil && least-r.Overlaps <= r.N && r.N <= most+r.Overlaps
		})
	})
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
	all, err := c.Segment.Stats()
	if err != nil {
		c.Failf("the segment's Stats: %v", err)
	}
	if s, bound := stats(), int64(all.Objects[0].Limit); s.Bytes > bound && (s.Entries > 0 || bound >= emptiedBytes) {
		c.Failf("%+v is over the bound of %d bytes", s, bound)
	}
	seq(wait(2*computeTimeout), tick)(c)
	// Where there was no room to copy a leaf, its dead entries count too.
	if s, r := stats(), length(c); s.Entries < int64(r.N) || s.Entries > int64(r.N) && !r.HeapFull {
		c.Failf("%d entries have not expired, and the sweep has left %d", r.N, s.Entries)
	}
	seq(load(0, 1, 2, 3, 4), clearAll)(c)
	if s, n := stats(), length(c).N; s.Entries != 0 || n != 0 {
		c.Failf("after Clear there are %d entries, and %+v", n, s)
	}
}
