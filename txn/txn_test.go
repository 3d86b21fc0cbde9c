package txn_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/txn"
)

// world is a segment with a map and a skip list.
type world struct {
	*segment.Segment
	hash    *hashmap.Map[int, int]
	ordered *skiplist.Map[int, int]
}

// newWorld checks the segment when the test ends.
func newWorld(t testing.TB, size int64) world {
	s := testseg.New(t, size)
	t.Cleanup(func() {
		env.Check(s.Check())
		env.Check(s.Close())
	})
	return world{s, env.Must(hashmap.Open[int, int](s, "hash")), env.Must(skiplist.Open[int, int](s, "ordered"))}
}

func (w world) do(f func(*txn.Tx) error) error { return txn.Do(context.Background(), w.Segment, f) }

type txMap interface {
	Load(int) (int, bool, error)
	Store(int, int) error
	Delete(int) error
}

// in returns the map for even keys, and the skip list for odd ones.
func (w world) in(tx *txn.Tx, key int) txMap {
	if key%2 == 0 {
		return w.hash.In(tx)
	}
	return w.ordered.In(tx)
}

func (w world) plain(key int) txMap {
	if key%2 == 0 {
		return w.hash
	}
	return w.ordered
}

func (w world) add(tx *txn.Tx, key, amount int) error {
	v, _, err := w.in(tx, key).Load(key)
	return errors.Join(err, w.in(tx, key).Store(key, v+amount))
}

func (w world) sum(tx *txn.Tx, keys int) (sum int, err error) {
	for k := 0; k < keys && err == nil; k++ {
		var v int
		v, _, err = w.in(tx, k).Load(k)
		sum += v
	}
	return sum, err
}

func (w world) len() int { return env.Must(w.hash.Len()) + env.Must(w.ordered.Len()) }

func show(v int, ok bool, err error) string { return fmt.Sprint(v, ok, err) }

func TestChangesAreSeenInsideAndOnlyThenOutside(t *testing.T) {
	w := newWorld(t, env.MiB)
	for k := range 2 {
		env.Check(w.plain(k).Store(k+2, 5))
		runs := 0
		env.Check(w.do(func(tx *txn.Tx) error {
			runs++
			m := w.in(tx, k)
			env.Check(errors.Join(m.Store(k, 1), m.Store(k, 7), m.Delete(k+2), m.Delete(k+4)))
			env.Equal(t, "a stored key", show(m.Load(k)), "7 true <nil>")
			env.Equal(t, "a deleted key", show(m.Load(k+2)), "0 false <nil>")
			env.Equal(t, "outside", show(w.plain(k).Load(k))+show(w.plain(k).Load(k+2)), "0 false <nil>5 true <nil>")
			return nil
		}))
		env.Equal(t, "afterwards", show(w.plain(k).Load(k))+show(w.plain(k).Load(k+2)), "7 true <nil>0 false <nil>")
		env.Equal(t, "runs", runs, 1)
	}
}

func TestTwoHandlesOnOneMapShareTheirChanges(t *testing.T) {
	w := newWorld(t, env.MiB)
	second := env.Must(hashmap.Open[int, int](w.Segment, "hash"))
	env.Check(w.do(func(tx *txn.Tx) error {
		env.Check(w.hash.In(tx).Store(0, 1))
		env.Equal(t, "through the second", show(second.In(tx).Load(0)), "1 true <nil>")
		return nil
	}))
	env.Check(second.Close())
	env.Is(t, w.do(func(tx *txn.Tx) error {
		_, _ = w.hash.In(tx).Store(2, 1), second.In(tx).Store(4, 1)
		return nil
	}), segment.ErrClosed, "hash")
	env.Equal(t, "keys", w.len(), 1)
}

func TestAnErrorOrAPanicChangesNothing(t *testing.T) {
	w := newWorld(t, env.MiB)
	own := errors.New("own")
	env.Equal(t, "the error", w.do(func(tx *txn.Tx) error {
		env.Check(w.add(tx, 0, 1))
		return own
	}), own)
	func() {
		defer func() { env.Equal(t, "the panic", recover(), any(own)) }()
		_ = w.do(func(tx *txn.Tx) error {
			_, _ = w.sum(tx, 100)
			env.Check(w.add(tx, 0, 1))
			panic(own)
		})
	}()
	env.Equal(t, "keys", w.len(), 0)
}

func TestAConflictRunsTheFunctionAgainWhateverItDoes(t *testing.T) {
	for name, end := range map[string]func(error) error{
		"nil":   func(error) error { return nil },
		"error": func(error) error { return errors.New("another") },
		"panic": func(err error) error { panic(err) },
	} {
		for _, reads := range []int{1, 100} {
			t.Run(fmt.Sprint(name, reads), func(t *testing.T) {
				w := newWorld(t, env.MiB)
				runs := 0
				env.Check(w.do(func(tx *txn.Tx) error {
					runs++
					env.Must(w.sum(tx, reads))
					env.Check(w.hash.Store(0, 1))
					if err := w.add(tx, 1001, runs); err != nil {
						return end(err)
					}
					return nil
				}))
				env.Equal(t, "the run that has committed", show(w.ordered.Load(1001)), "2 true <nil>")
			})
		}
	}
}

func TestAChangeOfANeighbourIsNoConflict(t *testing.T) {
	w := newWorld(t, env.MiB)
	runs := 0
	env.Check(w.do(func(tx *txn.Tx) error {
		runs++
		for k := range 40 {
			env.Check(w.add(tx, k, 1))
			env.Check(w.plain(k).Store(-2-k, 1))
		}
		return nil
	}))
	env.Equal(t, "runs and keys", [2]int{runs, w.len()}, [2]int{1, 80})
}

func TestMisuseIsNamed(t *testing.T) {
	w, other := newWorld(t, env.MiB), newWorld(t, env.MiB)
	var kept *txn.Tx
	var keptMap hashmap.TxMap[int, int]
	env.Is(t, w.do(func(tx *txn.Tx) error {
		kept, keptMap = tx, w.hash.In(tx)
		return other.hash.In(tx).Store(0, 0)
	}), fs.ErrInvalid, "another Segment")
	env.Check(w.do(func(*txn.Tx) error { // which may use the same memory
		env.Is(t, w.ordered.In(kept).Delete(0), fs.ErrInvalid, "function has returned")
		env.Is(t, keptMap.Store(0, 0), fs.ErrInvalid, "function has returned")
		return nil
	}))
	env.Is(t, w.hash.In(nil).Store(0, 0), fs.ErrInvalid, "nil")
	env.Is(t, w.do(nil), fs.ErrInvalid, "nil")

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	env.Equal(t, "with an ended context", txn.Do(ended, w.Segment, func(tx *txn.Tx) error { return w.add(tx, 0, 1) }), context.Canceled)
	env.Equal(t, "keys", w.len(), 0)
}

func TestTheLimits(t *testing.T) {
	const keys, objects = 1 << 16, 256
	w := newWorld(t, 64*env.MiB)
	fill := func(n int) error {
		return w.do(func(tx *txn.Tx) error {
			for k := range n {
				_ = w.add(tx, k, 1)
			}
			return nil
		})
	}
	env.Is(t, fill(keys+1), txn.ErrTooLarge, "65536 keys")
	env.Equal(t, "keys after too many", w.len(), 0)
	env.Check(fill(keys))
	env.Equal(t, "keys", w.len(), keys)
	env.Check(w.do(func(tx *txn.Tx) (err error) {
		for k := 0; k < keys && err == nil; k++ {
			err = w.in(tx, k).Delete(k)
		}
		return err
	}))
	env.Equal(t, "keys after deleting", w.len(), 0)

	var maps []*hashmap.Map[int, int]
	for i := range objects + 1 {
		maps = append(maps, env.Must(hashmap.Open[int, int](w.Segment, fmt.Sprint(i))))
	}
	span := func(n int) error {
		return w.do(func(tx *txn.Tx) error {
			for _, m := range maps[:n] {
				v, _, _ := m.In(tx).Load(0)
				_ = m.In(tx).Store(0, v+1)
			}
			return nil
		})
	}
	env.Is(t, span(objects+1), txn.ErrTooLarge, "256 objects")
	env.Check(span(objects))
	env.Equal(t, "the last object", show(maps[objects-1].Load(0)), "1 true <nil>")
}

func TestLargeKeysAndValues(t *testing.T) {
	w := newWorld(t, 16*env.MiB)
	m := env.Must(skiplist.Open[string, string](w.Segment, "large"))
	key := func(i int) string { return strings.Repeat("k", 300) + fmt.Sprintf("%03d", i) }
	for _, size := range []int{1, 200, 100_000, 3} {
		env.Check(w.do(func(tx *txn.Tx) (err error) {
			for i := range 50 {
				_, _, loadErr := m.In(tx).Load(key(i))
				err = errors.Join(err, loadErr, m.In(tx).Store(key(i), strings.Repeat("v", size)))
			}
			return err
		}))
		bytes := 0
		env.Check(w.do(func(tx *txn.Tx) error {
			return m.In(tx).Range(func(_, v string) bool { bytes += len(v); return true })
		}))
		env.Equal(t, "bytes", bytes, 50*size)
	}
	env.Is(t, w.do(func(tx *txn.Tx) error { return m.In(tx).Store("", strings.Repeat("v", 17*env.MiB)) }), segment.ErrNoSpace, "never fit")
}

func TestARangeHasTheTransactionsChangesOnTop(t *testing.T) {
	w := newWorld(t, env.MiB)
	for k := range 100 {
		env.Check(w.ordered.Store(10*k, k))
	}
	env.Check(w.do(func(tx *txn.Tx) error {
		m := w.ordered.In(tx)
		env.Check(errors.Join(m.Delete(500), m.Store(505, -1), m.Store(510, -2), m.Store(2000, -3)))
		var seen []int
		upTo := func(n int) func(k, v int) bool {
			seen = nil
			return func(k, v int) bool { seen = append(seen, k, v); return len(seen) < 2*n }
		}
		env.Check(m.RangeFrom(490, upTo(4)))
		env.Equal(t, "upwards", fmt.Sprint(seen), "[490 49 505 -1 510 -2 520 52]")
		env.Check(m.ReverseRangeFrom(510, upTo(3)))
		env.Equal(t, "downwards", fmt.Sprint(seen), "[510 -2 505 -1 490 49]")
		env.Check(m.ReverseRange(upTo(2)))
		env.Equal(t, "from the end", fmt.Sprint(seen), "[2000 -3 990 99]")

		visited := 0
		env.Check(m.Range(func(k, _ int) bool {
			visited++
			env.Check(errors.Join(m.Delete(k), m.Delete(k+10), m.Store(-1-k, 0)))
			return true
		}))
		env.Equal(t, "visits while it deletes ahead and stores behind", visited, 52)
		return nil
	}))
	env.Equal(t, "keys", w.len(), 52)
}

func TestOnlyAKeyThatComesIntoTheVisitedRangeIsAConflict(t *testing.T) {
	for newKey, wantRuns := range map[int]int{5: 1, 15: 2, 25: 1} {
		w := newWorld(t, env.MiB)
		env.Check(errors.Join(w.ordered.Store(10, 0), w.ordered.Store(20, 0), w.ordered.Store(30, 0)))
		runs := 0
		env.Check(w.do(func(tx *txn.Tx) error {
			runs++
			err := w.ordered.In(tx).RangeFrom(10, func(k, _ int) bool { return k < 20 })
			return errors.Join(err, w.ordered.Store(newKey, 0), w.hash.In(tx).Store(0, 0))
		}))
		env.Equal(t, fmt.Sprint("runs beside key ", newKey), runs, wantRuns)
	}
}

// Each function must see a balance, even in a run that is going to be repeated.
func TestTransfersKeepTheBalance(t *testing.T) {
	for _, accounts := range []int{4, env.Scale(1000, 100)} {
		w := newWorld(t, 64*env.MiB)
		var movers, auditors sync.WaitGroup
		var isOver atomic.Bool
		for g := range 200 {
			movers.Go(func() {
				for r, i := rand.New(rand.NewPCG(1, uint64(g))), 0; i < 50 || !isOver.Load() && g < 4; i++ {
					from, to := r.IntN(accounts), r.IntN(accounts)
					env.Check(w.do(func(tx *txn.Tx) error { return errors.Join(w.add(tx, from, -g), w.add(tx, to, g)) }))
				}
			})
		}
		for range 2 {
			auditors.Go(func() {
				for range 10 {
					env.Check(w.do(func(tx *txn.Tx) error {
						sum, err := w.sum(tx, accounts)
						if err == nil && sum != 0 {
							t.Errorf("%d accounts add up to %d", accounts, sum)
						}
						return errors.Join(err, w.add(tx, -2, 1))
					}))
				}
			})
		}
		auditors.Wait()
		isOver.Store(true)
		movers.Wait()
		env.Equal(t, "audits", show(w.hash.Load(-2)), "20 true <nil>")
	}
}

// Min merges the empty leaves that the transaction has made for its keys.
func TestManyInsertionsCommitBesideMin(t *testing.T) {
	w := newWorld(t, 16*env.MiB)
	var poller sync.WaitGroup
	poller.Go(func() {
		for ok := false; !ok; {
			_, _, ok, _ = w.ordered.Min()
		}
	})
	env.Check(w.do(func(tx *txn.Tx) (err error) {
		for k := 0; k < 3000 && err == nil; k++ {
			err = w.ordered.In(tx).Store(k, k)
		}
		return err
	}))
	poller.Wait()
	env.Equal(t, "keys", w.len(), 3000)
}

func TestTrimTakesBackTheCellsOfKeysThatNeverCame(t *testing.T) {
	for odd := range 2 {
		w := newWorld(t, 64*env.MiB)
		used := func() int64 {
			env.Check(w.Trim())
			return env.Must(w.Stats()).Used
		}
		before, refused := used(), errors.New("refused")
		err := w.do(func(tx *txn.Tx) error {
			if _, found, _ := w.hash.In(tx).Load(-2); found {
				return refused
			}
			for k := range 60000 {
				env.Check(w.in(tx, odd).Store(k, 1))
			}
			return w.hash.Store(-2, 1) // a conflict, which is seen only after the splits
		})
		if !errors.Is(err, refused) {
			t.Fatal(err)
		}
		if left := used() - before; left > 32<<10 {
			t.Errorf("%d bytes are left", left)
		}
	}
}

func TestInAFullSegment(t *testing.T) {
	w := newWorld(t, 2*env.MiB)
	keys := 0
	for w.plain(keys).Store(keys, 1) == nil {
		keys++
	}
	env.Is(t, w.do(func(tx *txn.Tx) (err error) {
		for k := keys; k < keys+20_000 && err == nil; k++ {
			err = w.in(tx, k).Store(k, 1)
		}
		return err
	}), segment.ErrNoSpace)
	env.Equal(t, "keys", w.len(), keys)
	env.Check(w.do(func(tx *txn.Tx) error {
		sum, err := w.sum(tx, 500)
		env.Equal(t, "the sum", sum, 500)
		return err
	}))
	for k := 0; k+1 < keys; k += 2 {
		env.Check(w.do(func(tx *txn.Tx) error { return errors.Join(w.hash.In(tx).Delete(k), w.ordered.In(tx).Delete(k+1)) }))
	}
	env.Equal(t, "keys after draining", w.len(), keys%2)
}

func TestTransactionsInOppositeOrdersShareAFullSegmentsContexts(t *testing.T) {
	const goroutines, each = 20, 20
	w := newWorld(t, 4*env.MiB)
	for k := range 2 * goroutines * each {
		env.Check(w.plain(k).Store(k, 1))
	}
	testseg.Fill(t, w.Segment)
	env.OK(t, env.Together(goroutines, func(i int) (err error) {
		for n := i * each; n < (i+1)*each && err == nil; n++ {
			first, second := 2*n+i%2, 2*n+1-i%2
			err = w.do(func(tx *txn.Tx) error {
				err := w.in(tx, first).Delete(first)
				time.Sleep(100 * time.Microsecond) // so that the others take all contexts of the second map
				return errors.Join(err, w.in(tx, second).Delete(second))
			})
		}
		return err
	})())
	env.Equal(t, "keys", w.len(), 0)
}
