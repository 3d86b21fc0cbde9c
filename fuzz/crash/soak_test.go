//go:build !sim

package crash_test

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/segment/heap"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
)

var soakKills = flag.Int("kills", 0, "how many processes TestSoak kills (default: a few seconds' worth)")

const (
	tightSize  = env.MiB
	roundKills = 50
)

// TestSoak kills and stops real processes at random, in the middle of their work on
// some queues, a topic, a list, a map, a skip list, a cache, the heap, a mutex and the directory. After each round it
// holds the segment to the ledger.
func TestSoak(t *testing.T) { soakRoomyAndTight(t, runSoak) }

// soakRoomyAndTight shares the kills between a segment with ample room and one that is nearly full.
func soakRoomyAndTight(t *testing.T, run func(t *testing.T, s *segment.Segment, kills int)) {
	kills := *soakKills
	if kills == 0 {
		kills = env.Scale(200, 30)
	}
	t.Run("roomy", func(t *testing.T) { run(t, testseg.New(t, 256*env.MiB), kills-kills/2) })
	t.Run("tight", func(t *testing.T) {
		s := testseg.New(t, tightSize)
		env.Must(offptr.Named[[400 * env.KiB]byte](s, "ballast", nil))
		run(t, s, kills/2)
	})
}

type soak struct {
	*stage
	t       *testing.T
	records *segment.Segment
	workers [soakWorkers]*env.Child
	// Totals, of which the last two count what died with its holder.
	kills, stops, messages, popped, dropped int
}

func runSoak(t *testing.T, s *segment.Segment, kills int) {
	before := testseg.Rest(t, s).Used
	k := &soak{t: t, records: testseg.New(t, 16*env.MiB)}
	k.stage = openStage(s, openLedger(k.records))
	for k.kills < kills {
		k.round(min(roundKills, kills-k.kills))
		env.OK(t, env.Go(func() error { return survive(k.audit) })())
		testseg.Rest(t, s)
	}
	var steps uint64
	for i := range k.accounts {
		steps += k.accounts[i].steps.Load()
	}
	t.Logf("%d kills, %d stops, %d operations, %d messages; the killed held the mutex %d times, and took %d messages in Pop and %d loose blocks",
		k.kills, k.stops, steps, k.messages, k.orphaned.Load(), k.popped, k.dropped)

	env.OK(t, errors.Join(k.ticks.Close(), k.jobs.Close(), k.failed.Close(), k.list.Close(), k.hash.Close(), k.sorted.Close(),
		queue.Remove(s, "ticks"), queue.Remove(s, "jobs"), queue.Remove(s, "failed"), list.Remove(s, "list"), hashmap.Remove(s, "map"),
		k.posts.Close(), topic.Remove(s, "posts"), k.cache.Close(), cache.Remove(s, "cache"),
		skiplist.Remove(s, "skiplist"), offptr.RemoveNamed(s, "guarded")))
	for _, name := range scratchNames {
		if err := hashmap.Remove(s, name); !errors.Is(err, fs.ErrNotExist) {
			env.OK(t, err)
		}
	}
	env.Equal(t, "bytes in use at the end", testseg.Rest(t, s).Used, before)
}

// survive turns the panic of an actor into an error.
func survive(f func()) (err error) {
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("%v", failure)
		}
	}()
	f()
	return nil
}

// prepareKill brings a worker to a random state. It usually waits for the worker's next step. Sometimes it then stops the
// worker, requires work to finish meanwhile, and perhaps lets the worker go on.
func prepareKill(t *testing.T, victim *env.Child, steps func() uint64, work func()) {
	if rand.N(8) != 0 { // else it may be attaching, and so recovering its predecessor
		for from, deadline := steps(), time.Now().Add(env.Patience); steps() == from && time.Now().Before(deadline); {
			time.Sleep(50 * time.Microsecond)
		}
	}
	if rand.N(4) == 0 {
		victim.Stop()
		env.OK(t, env.Go(func() error { return survive(work) })())
		if rand.N(4) != 0 {
			victim.Continue()
			time.Sleep(rand.N(time.Millisecond))
		}
	}
}

// round keeps the workers busy until it has killed that many, and leaves none.
func (k *soak) round(kills int) {
	own := k.actor(soakActors - 1)
	for i := range min(soakWorkers, kills) {
		k.start(i)
	}
	for n := range kills {
		i := n % soakWorkers
		victim := k.workers[i].Expect("attaching")
		prepareKill(k.t, victim, k.accounts[i*actorsEach].steps.Load, func() {
			k.stops++
			for range 200 {
				own.step()
			}
		})
		victim.Kill()
		k.kills++
		if n+soakWorkers < kills {
			k.start(i)
		}
	}
	for len(own.unsettled) > 0 {
		own.settle(true)
	}
	own.unsubscribe()
}

func (k *soak) start(i int) {
	k.workers[i] = soakWorker.Command(k.t, []env.Shared{k.s, k.records}, strconv.Itoa(i)).Start()
}

// audit runs when every worker is dead. It empties the queues and the loose heap.
func (k *soak) audit() {
	env.Check(k.s.Recover())
	own := k.actor(soakActors - 1)
	env.Require(own.lock(env.Patience), "the mutex is wedged")
	k.auditMessages()
	auditKeyed(k, k.list, 0)
	auditKeyed(k, k.hash, 1)
	auditKeyed(k, k.sorted, 2)
	_, hasShared, _ := k.sorted.Load(sharedKey)
	env.Require(env.Must(k.sorted.Rank(0)) == 1 == hasShared && env.Must(k.sorted.Rank(math.MaxInt)) == env.Must(k.sorted.Len()), "a rank is wrong")
	k.auditCache()

	var excused uint64
	for id := range soakActors {
		a := k.actor(id)
		for i := range a.blocks {
			if a.blocks[i].seed.Load() != 0 {
				a.toggleBlock(i)
			}
		}
		excused += a.loose.Swap(0)
	}
	for b := range object.Of(k.s).Segment.Heap.AllBlocks() {
		if b.State == heap.LooseState {
			env.Require(excused > 0, "the block at %#x has leaked", b.At)
			excused--
			k.dropped++
			env.Check(object.Of(k.s).Allocator.FreeLoose(b.At))
		}
	}
}

// holdsJob reports whether some process has a job in hand.
func (k *soak) holdsJob() bool {
	return slices.ContainsFunc(env.Must(k.s.Stats()).Objects, func(o segment.ObjectStats) bool {
		return o.Name == "jobs" && o.Unacked > 0
	})
}

func (k *soak) auditMessages() {
	// This process's own deadline may still be making a dead letter of a job, which Len counts until then.
	for k.holdsJob() {
		time.Sleep(time.Millisecond)
	}
	// A handle with dead letters keeps back the jobs that it has no room to forward. One of
	// those may be a dead letter already, if a kill came between the push and the ack.
	plain := env.Must(queue.Lookup[job](k.s, "jobs"))
	defer plain.Close()
	own, ctx := k.actor(soakActors-1), env.Context(k.t)
	for n := env.Must(k.jobs.Len()); n > 0; n-- {
		d := env.Must(plain.Receive(ctx)) // it may be delayed
		id := d.Value().verify().ID
		env.Require(k.fates[id].Or(acking)&consumed == 0, "job %d came back after its Ack", id)
		env.Check(d.Ack())
	}
	for env.Must(k.failed.Len()) > 0 {
		own.receive()
	}
	own.receive()
	env.Require(len(own.unsettled) == 0, "there were more jobs than Len said")
	for env.Must(k.ticks.Len()) > 0 {
		own.popTicks(256)
	}
	var excused uint64
	for i := range k.accounts {
		excused += k.accounts[i].popping.Swap(0)
	}
	for id := range min(k.issued.Swap(0)+1, roundMessages) {
		fate := k.fates[id].Swap(0)
		if fate&pushed != 0 {
			k.messages++
		}
		if fate&(pushed|acking|consumed|forwarded) == pushed {
			env.Require(fate&leased == 0 && excused > 0, "message %d was lost (fate %#b)", id, fate)
			excused--
			k.popped++
		}
	}
}

func auditKeyed[Op ~int](k *soak, keyed env.Keyed[int, entry, Op], which int) {
	shared, found, err := keyed.Load(sharedKey)
	begun, done := &k.begun[which], &k.done[which]
	env.Require(err == nil && done.Load() <= shared.Version && shared.Version <= begun.Load(),
		"the count is %d, after %d to %d increments: %v", shared.Version, done.Load(), begun.Load(), err)
	begun.Store(shared.Version)
	done.Store(shared.Version)
	keys := 0
	if found {
		keys++
	}
	for id := range soakActors {
		for i := range keysEach {
			_, version := loadKey(k.actor(id), keyed, which, i)
			if version != 0 {
				keys++
			}
		}
	}
	n := env.Must(keyed.Len())
	env.Require(n == keys, "structure %d has length %d and %d keys", which, n, keys)
}
