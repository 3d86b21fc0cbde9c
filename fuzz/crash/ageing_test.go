//go:build !sim

package crash_test

import (
	"bytes"
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
)

var age = flag.Duration("age", 0, "how long TestAgeing runs (default: a few epochs)")

const (
	agedSize    = 16 * env.MiB
	agedLargest = agedSize / 64
	mapKeys     = 1 << 14
	listKeys    = 1 << 7
)

var agedPattern = env.Pattern(1, agedLargest+mapKeys)

// agedValue follows from its key and its size.
func agedValue(key, size int) []byte { return agedPattern[key:][:size] }

// shelf is a map or a list, and how many keys are used in it.
type shelf struct {
	contents interface {
		Store(int, []byte) error
		LoadAndDelete(int) ([]byte, bool, error)
		Range(func(int, []byte) bool) error
	}
	keys int
}

func (s shelf) remove(key int) {
	value, _, err := s.contents.LoadAndDelete(key)
	env.Check(err)
	env.Require(bytes.Equal(value, agedValue(key, len(value))), "key %d is torn", key)
}

// aged is the objects of an ageing segment.
type aged struct {
	s       *segment.Segment
	shelves []shelf
	jobs    *queue.Queue[[]byte]
}

func openAged(s *segment.Segment) *aged {
	return &aged{s, []shelf{
		{env.Must(hashmap.Open[int, []byte](s, "a")), mapKeys},
		{env.Must(hashmap.Open[int, []byte](s, "b")), mapKeys},
		{env.Must(list.Open[int, []byte](s, "list")), listKeys},
	}, env.Must(queue.Open[[]byte](s, "jobs", queue.WithLimit(8)))}
}

// ageingWorker keeps the segment full of values of about the size given, as a cache would.
var ageingWorker = env.NewRole("ageing-worker", func(args []string) {
	a, typical := openAged(testseg.Inherited(0)), env.Must(strconv.Atoi(args[0]))
	go func() {
		for n := 0; ; n++ {
			a.step(min(typical/2+rand.N(typical), agedLargest))
			if n == 100 {
				env.Say("working")
			}
		}
	}()
	env.Await()
})

func (a *aged) step(size int) {
	shelf := a.shelves[rand.N(len(a.shelves))]
	key := rand.N(shelf.keys)
	err := shelf.contents.Store(key, agedValue(key, size))
	if errors.Is(err, segment.ErrNoSpace) {
		for range 64 {
			shelf.remove(rand.N(shelf.keys))
		}
		return
	}
	env.Check(err)
	if rand.N(8) != 0 {
		return
	}
	err = a.jobs.TryPush(agedValue(0, size))
	if errors.Is(err, segment.ErrNoSpace) || errors.Is(err, queue.ErrFull) {
		err = a.finishJob()
	}
	env.Require(err == nil || errors.Is(err, queue.ErrEmpty), "the queue: %v", err)
}

func (a *aged) finishJob() error {
	d, err := a.jobs.TryReceive()
	if err != nil {
		return err
	}
	env.Require(bytes.Equal(d.Value(), agedValue(0, len(d.Value()))), "a job is torn")
	return d.Ack()
}

// TestAgeing has workers keep a segment full while the sizes of their values shift and they are
// killed. After each epoch it thins the contents, which it never clears, and measures what age
// might have worn.
func TestAgeing(t *testing.T) {
	a := openAged(testseg.New(t, agedSize))
	probe := env.Must(hashmap.Open[int, []byte](a.s, "probe"))
	sizes := []int{600, 100_000, 3000, 20_000, 1000, agedLargest, 9000}
	var costs []time.Duration
	kills := 0
	for start := time.Now(); len(costs) < env.Scale(4, 2) || time.Since(start) < *age; {
		epoch := len(costs)
		kills += a.work(t, sizes[epoch%len(sizes)])
		stats := a.thin(t)
		excess := stats.Committed - stats.Used
		share := usableShare(t, a.s, probe, agedLargest>>(epoch%5*2))
		costs = append(costs, costOfAStore(t, probe))
		t.Logf("epoch %d, %d kills: %.0f%% of the rest usable, %d KiB committed and not in use, %v a store",
			epoch, kills, 100*share, excess/env.KiB, costs[epoch])
		if share < 0.75 || excess > agedSize/8 {
			t.Fatal("the segment has aged")
		}
	}
	if *age > 0 { // a short run has too few epochs to tell drift from noise
		third := len(costs) / 3
		early, late := median(costs[:third+1]), median(costs[2*third:])
		t.Logf("a store took %v of CPU time in the first third, and %v in the last", early, late)
		if late > 2*early {
			t.Error("stores have become slower")
		}
	}
}

// work runs one epoch, and returns how many it has killed.
func (a *aged) work(t *testing.T, size int) (kills int) {
	const rounds = 8
	start := func() *env.Child { return ageingWorker.Start(t, a.s, strconv.Itoa(size)) }
	workers := []*env.Child{start(), start()}
	for n := range rounds {
		victim := workers[n].Expect("working")
		time.Sleep(rand.N(100 * time.Millisecond))
		victim.Kill()
		if len(workers) < rounds {
			workers = append(workers, start())
		}
	}
	return rounds
}

// thin deletes keys at random until the segment is at most half full, and trims it.
func (a *aged) thin(t *testing.T) segment.Stats {
	for testseg.Rest(t, a.s).Used > agedSize/2 {
		for _, shelf := range a.shelves {
			env.OK(t, shelf.contents.Range(func(key int, _ []byte) bool {
				if rand.N(4) == 0 {
					shelf.remove(key)
				}
				return true
			}))
		}
	}
	for env.Must(a.jobs.Len()) > 0 {
		env.OK(t, a.finishJob())
	}
	env.OK(t, a.s.Trim())
	return testseg.Rest(t, a.s)
}

// usableShare returns how much of the memory not in use can be filled with values of one size.
func usableShare(t *testing.T, s *segment.Segment, probe *hashmap.Map[int, []byte], size int) float64 {
	before, n := testseg.Rest(t, s).Used, 0
	for ; ; n++ {
		if err := probe.Store(n, agedValue(0, size)); err != nil {
			env.Is(t, err, segment.ErrNoSpace)
			break
		}
	}
	after := testseg.Rest(t, s).Used
	for key := range n {
		_, _, err := probe.LoadAndDelete(key)
		env.OK(t, err)
	}
	return float64(after-before) / float64(agedSize-before)
}

func costOfAStore(t *testing.T, probe *hashmap.Map[int, []byte]) time.Duration {
	const stores, keys = 20_000, 16
	start := cpuTime()
	for i := range stores {
		env.OK(t, probe.Store(i%keys, agedValue(0, 100)))
	}
	return (cpuTime() - start) / stores
}

func median(durations []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(durations))[len(durations)/2]
}
