//go:build !sim

package crash_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/segment/heap"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
)

var latencyFor = flag.Duration("latency", 0, "how long TestTailLatency runs, half at 256 MiB and half at 2.5 GiB (default: a few seconds, at 64 MiB)")

// TestTailLatency uses every kind at once in a segment that stays nearly full, with sizes that shift. One worker
// is killed again and again, and another is stopped most of the time. It reports times, and judges only the rest.
func TestTailLatency(t *testing.T) {
	ceilings := []int64{int64(env.Scale(64, 32)) * env.MiB}
	if *latencyFor > 0 {
		ceilings = []int64{256 * env.MiB, 2560 * env.MiB}
	}
	for _, ceiling := range ceilings {
		t.Run(fmt.Sprint(ceiling/env.MiB, "MiB"), func(t *testing.T) {
			records := testseg.New(t, env.MiB)
			k := &latencySoak{t: t, mix: openMix(testseg.New(t, ceiling)), records: records, report: openTimings(records)}
			k.fill()
			k.run(*latencyFor / 2)
			k.audit()
			t.Log(k)
		})
	}
}

type latencySoak struct {
	*mix
	t       *testing.T
	records *segment.Segment
	report  *timings

	kills                    int
	redelivery, worstDelayed time.Duration // the sum, and the worst
	mostPinned               int64
	leastUsed                float64 // of the ceiling
}

// fill gives each object its share, and then the table the rest.
func (k *latencySoak) fill() {
	value := mixBytes[:firstValueSize]
	env.OK(k.t, k.probe.TryPush(0))
	for account := range mixAccounts {
		env.OK(k.t, k.balances.Store(account, 0))
	}
	for key := range k.keys {
		env.OK(k.t, errors.Join(k.sorted.Store(key, value[:len(value)/4]), k.cache.Store(key, value, 0), k.news.Publish(value)))
	}
	size := firstValueSize
	for key := 0; k.table.Store(key%k.keys, mixBytes[:size]) == nil; key++ {
		size = firstValueSize * (2 + key/k.keys)
	}
}

func (k *latencySoak) start(role string) *env.Child {
	return mixWorker.Command(k.t, []env.Shared{k.s, k.records}, role).Start().Expect("working")
}

// run goes through epochs, each with values of another size, and one long stop.
func (k *latencySoak) run(least time.Duration) {
	sizes := []int64{100, 60_000, 1000, mixLargest, 4000, 300_000, 600}
	lifetime := max(least/150, 150*time.Millisecond) // of a victim
	k.report.typicalSize.Store(sizes[0])
	k.leastUsed = 1
	sleeper := k.start("sleeper")
	for epoch, start := 0, time.Now(); epoch < env.Scale(4, 2) || time.Since(start) < least; epoch++ {
		k.report.typicalSize.Store(sizes[epoch%len(sizes)])
		time.Sleep(50*time.Millisecond + rand.N(50*time.Millisecond))
		sleeper.Stop()
		for range env.Scale(3, 2) {
			k.killOne(lifetime/2 + rand.N(lifetime))
		}
		k.measureMemory()
		sleeper.Continue()
	}
	sleeper.Kill()
}

// killOne times the probe's way from a worker whose exit the kernel has finished.
func (k *latencySoak) killOne(lifetime time.Duration) {
	victim := k.start("victim")
	var receivedAt time.Time
	received := func() error {
		d, err := k.probe.Receive(k.t.Context())
		if err != nil {
			return err
		}
		receivedAt = time.Now()
		return d.Postpone(0)
	}
	time.Sleep(lifetime)
	wait := env.Go(received)
	victim.Kill()
	exitedAt := time.Now()
	env.OK(k.t, wait())
	delay := max(receivedAt.Sub(exitedAt), 0)
	k.kills++
	k.redelivery += delay
	k.worstDelayed = max(k.worstDelayed, delay)
}

// measureMemory counts what nobody can use while the sleeper is stopped: unlinked blocks, and owned pages.
func (k *latencySoak) measureMemory() {
	// A message and the copy of it, a batch of orphans, and a page for each size.
	const mostPinned = 4*mixLargest + env.MiB
	env.OK(k.t, k.s.Recover())
	h, pinned := object.Of(k.s).Segment.Heap, int64(0)
	for b := range h.AllBlocks() {
		if b.State.Status() >= heap.Retired {
			pinned += int64(b.Size)
		}
	}
	for _, pages := range h.Owners() {
		pinned += int64(pages) * heap.PageSize
	}
	if pinned > mostPinned {
		k.t.Errorf("a stopped process pins %d KiB", pinned/env.KiB)
	}
	k.mostPinned = max(k.mostPinned, pinned)
	k.leastUsed = min(k.leastUsed, float64(h.UsedPages())/float64(h.PageCount))
}

func (k *latencySoak) audit() {
	sum := 0
	env.OK(k.t, k.balances.Range(func(_, balance int) bool {
		sum += balance
		return true
	}))
	env.Equal(k.t, "the sum of the balances", sum, 0)
	env.OK(k.t, k.cache.Close()) // whose expiry would keep the segment changing
	env.OK(k.t, k.s.Check())
}

func (k *latencySoak) String() string {
	var table strings.Builder
	round := func(nanoseconds int64) time.Duration { return time.Duration(nanoseconds).Round(100 * time.Microsecond) }
	fmt.Fprintf(&table, "%d kills; redelivery took %v, and at worst %v; at most %d KiB pinned; at least %.0f%% of the pages in use\n",
		k.kills, round(int64(k.redelivery)/int64(k.kills)), round(int64(k.worstDelayed)), k.mostPinned/env.KiB, 100*k.leastUsed)
	fmt.Fprintf(&table, "%-26s %10s %9s %10s %14s\n", "", "calls", "no space", "worst CPU", "worst elapsed")
	for i, c := range mixCalls {
		t := &k.report.ofCall[i]
		fmt.Fprintf(&table, "%-26s %10d %9d %10v %14v\n", c.name, t.calls.Load(), t.refused.Load(), round(t.worstCPU.Load()), round(t.worstElapsed.Load()))
	}
	return table.String()
}
