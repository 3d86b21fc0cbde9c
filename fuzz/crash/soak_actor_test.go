//go:build !sim

package crash_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/casement/casement/internal/object"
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
	"github.com/casement/casement/txn"
)

var soakWorker = env.NewRole("soak-worker", func(args []string) {
	book := openLedger(testseg.Inherited(1))
	slog.SetLogLoggerLevel(slog.LevelError) // the cache's bound is changed all the time
	env.Say("attaching")
	st := openStage(testseg.Inherited(0), book)
	first := actorsEach * env.Must(strconv.Atoi(args[0]))
	for i := range actorsEach {
		go func() {
			for a := st.actor(first + i); ; {
				a.step()
			}
		}()
	}
	env.Await()
})

func openLedger(s *segment.Segment) *ledger {
	return env.Must(offptr.Named[ledger](s, "ledger", nil)).Deref(s)
}

// stage is what one process has open.
type stage struct {
	*ledger
	s       *segment.Segment
	ticks   *queue.Queue[tick]
	jobs    *queue.Queue[job]
	failed  *queue.Queue[job] // the dead letters of jobs
	list    *list.List[int, entry]
	hash    *hashmap.Map[int, entry]
	sorted  *skiplist.Map[int, entry]
	cache   *cache.Cache[int, entry]
	guarded *guarded
	posts   *topic.Topic[env.Post]
}

// entry is a value in a keyed structure. Version zero stands for none.
type entry struct {
	Version uint64
	Body    []byte
}

func openStage(s *segment.Segment, book *ledger) *stage {
	return &stage{
		book, s,
		env.Must(queue.Open[tick](s, "ticks", queue.WithLimit(2000))),
		env.Must(queue.Open[job](s, "jobs", queue.WithLimit(200), queue.WithAckDeadline(soakDeadline), queue.WithDeadLetter("failed", 2))),
		env.Must(queue.Open[job](s, "failed")),
		env.Must(list.Open[int, entry](s, "list")),
		env.Must(hashmap.Open[int, entry](s, "map")),
		env.Must(skiplist.Open[int, entry](s, "skiplist")),
		env.Must(cache.Open[int, entry](s, "cache", soakCacheBytes, cache.WithComputeTimeout(time.Hour))),
		env.Must(offptr.Named[guarded](s, "guarded", nil)).Deref(s),
		openPosts(s),
	}
}

// actor is one goroutine's part.
type actor struct {
	*stage
	*account
	id        int
	reader    reader
	unsettled []*queue.Delivery[job]
	latest    [2][soakActors]uint64 // the last ID from each producer, by queue
}

func (st *stage) actor(id int) *actor { return &actor{stage: st, account: &st.accounts[id], id: id} }

func (a *actor) step() {
	if rand.N(4) == 0 {
		a.useTopic()
	}
	switch n := rand.N(200); {
	case rand.N(5) == 0:
		a.useCache()
	case n < 20:
		a.pushTicks()
	case n < 40:
		a.popTicks(1 + rand.N(8))
	case n < 60:
		a.pushJob()
	case n < 90:
		a.receive()
		if len(a.unsettled) > rand.N(4) {
			a.settle(rand.N(4) != 0)
		}
	case n < 110:
		changeKey(a, a.list, 0, rand.N(listKeysEach))
	case n < 120:
		changeKey(a, a.sorted, 2, rand.N(keysEach))
	case n < 135:
		moveTide(a, a.sorted, 2)
	case n < 145:
		changeKey(a, a.hash, 1, rand.N(keysEach))
	case n < 160:
		moveTide(a, a.hash, 1)
	case n < 170:
		increment(a, a.list, 0)
		increment(a, a.hash, 1)
		increment(a, a.sorted, 2)
	case n < 190:
		a.toggleBlock(rand.N(blocksEach))
	case n < 196:
		a.lock(briefly)
	case n < 198:
		a.churn()
	case n < 199:
		a.reply()
	case rand.N(20) == 0:
		scan(a.list)
		scan(a.hash)
		scanDown(a.sorted)
	}
	a.steps.Add(1)
}

// briefly is long enough for a wait to reach the kernel.
const briefly = 100 * time.Microsecond

const (
	soakDelay    = 2 * time.Millisecond // the longest of a job
	soakDeadline = 3 * time.Millisecond // which a stop outlasts
)

// happened reports whether a call succeeded, and ends the actor if it had no right to fail.
func (a *actor) happened(err error, excuses ...error) bool {
	if a.tight() {
		excuses = append(excuses, segment.ErrNoSpace)
	}
	for _, excuse := range excuses {
		if errors.Is(err, excuse) {
			return false
		}
	}
	env.Check(err)
	return true
}

func (a *actor) issue(n int) (first uint64, ok bool) {
	end := a.issued.Add(uint64(n)) + 1
	return end - uint64(n), end <= roundMessages
}

func (a *actor) pushTicks() {
	batch := make([]tick, 1+rand.N(8))
	first, ok := a.issue(len(batch))
	if !ok {
		return
	}
	for i := range batch {
		batch[i] = newTick(first+uint64(i), a.id)
	}
	ctx, cancel := context.WithTimeout(context.Background(), briefly)
	defer cancel()
	n, err := a.ticks.PushBatch(ctx, batch)
	a.happened(err, context.DeadlineExceeded)
	for _, m := range batch[:n] {
		a.fates[m.ID].Or(pushed)
	}
}

// arrived checks a message of a queue on its first delivery.
func (a *actor) arrived(q int, m tick) {
	latest := &a.latest[q][m.Producer]
	env.Require(m.ID > *latest, "message %d came after %d of the same producer", m.ID, *latest)
	*latest = m.ID
}

func (a *actor) popTicks(most int) {
	batch := make([]tick, most)
	ctx, cancel := context.WithTimeout(context.Background(), briefly)
	defer cancel()
	a.popping.Add(uint64(most))
	n, err := a.ticks.PopBatch(ctx, batch)
	env.Require(err == nil || errors.Is(err, context.DeadlineExceeded), "PopBatch: %v", err)
	for _, m := range batch[:n] {
		env.Require(m == newTick(m.ID, int(m.Producer)), "torn message %+v", m)
		a.arrived(0, m)
		env.Require(a.fates[m.ID].Or(consumed)&consumed == 0, "message %d was popped twice", m.ID)
	}
	a.popping.Add(-uint64(most))
}

func (a *actor) pushJob() {
	id, ok := a.issue(1)
	if !ok {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), briefly)
	defer cancel()
	var err error
	switch j := (job{newTick(id, a.id), env.Pattern(id, sizeFor(id))}); rand.N(4) {
	case 0:
		a.fates[id].Or(postdated)
		err = a.jobs.PushAfter(ctx, j, 1+rand.N(soakDelay))
	case 1:
		err = txn.Do(ctx, a.s, func(tx *txn.Tx) error { return a.jobs.In(tx).Push(j) })
	default:
		err = a.jobs.TryPush(j)
	}
	if a.happened(err, queue.ErrFull, context.DeadlineExceeded) {
		a.fates[id].Or(pushed | leased)
	}
}

// verify returns the job's tick.
func (j job) verify() tick {
	m := j.Tick
	env.Require(m == newTick(m.ID, int(m.Producer)) && bytes.Equal(j.Body, env.Pattern(m.ID, sizeFor(m.ID))), "torn job %+v", m)
	return m
}

func (a *actor) receive() {
	ctx, cancel := context.WithTimeout(context.Background(), briefly)
	defer cancel()
	from, d, err := queue.ReceiveAny(ctx, a.failed, a.jobs)
	if !a.happened(err, context.DeadlineExceeded) {
		return
	}
	m := d.Value().verify()
	if a.fates[m.ID].Load()&consumed != 0 {
		env.Require(errors.Is(d.Extend(), queue.ErrExpired), "job %d came back after its Ack", m.ID)
	}
	if text := d.LastError(); text != "" && text != errorOf(m.ID).Error() {
		env.Require(strings.HasPrefix(text, "the "), "job %d has the error %q", m.ID, text) // as the library's own begin
	}
	if from == 0 {
		env.Require(a.fates[m.ID].Or(forwarded)&buried == 0, "job %d is a dead letter twice", m.ID)
		env.Check(d.Ack())
		a.fates[m.ID].Or(buried)
		return
	}
	if d.Attempts() == 1 && a.fates[m.ID].Load()&postdated == 0 {
		a.arrived(1, m)
	}
	a.unsettled = append(a.unsettled, d)
}

func (a *actor) settle(ack bool) {
	d := a.unsettled[0]
	a.unsettled = a.unsettled[1:]
	id := d.Value().Tick.ID
	if !ack {
		fail := func(time.Duration) error { return d.Fail(errorOf(id)) }
		giveBack := []func(time.Duration) error{d.NackAfter, d.Postpone, fail}[rand.N(3)]
		a.happened(giveBack(rand.N[time.Duration](3)*soakDelay/2), queue.ErrExpired) // a third have no delay
		return
	}
	a.fates[id].Or(acking)
	err := segment.ErrNoSpace
	if rand.N(3) == 0 {
		err = txn.Do(context.Background(), a.s, d.AckIn)
	}
	if errors.Is(err, segment.ErrNoSpace) {
		err = d.Ack()
	}
	if a.happened(err, queue.ErrExpired) {
		env.Require(a.fates[id].Or(consumed)&(consumed|forwarded) == 0, "job %d was acknowledged twice", id)
	}
}

func errorOf(id uint64) error { return fmt.Errorf("job %d has failed", id) }

// reply uses a queue that must go away by itself, and whose name all actors share.
func (a *actor) reply() {
	q, err := queue.Open[[]byte](a.s, fmt.Sprint("replies ", rand.N(2)), queue.WithAutoRemove())
	if !a.happened(err) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), briefly)
	defer cancel()
	message := env.Pattern(1, 3000)
	a.happened(q.TryPush(message), queue.ErrSendClosed)
	for _, settle := range []func(*queue.Delivery[[]byte]) error{(*queue.Delivery[[]byte]).Nack, (*queue.Delivery[[]byte]).Ack} {
		a.happened(queue.ReceiveInPlace(ctx, q, func(d *queue.Delivery[[]byte]) error {
			a.happened(settle(d))
			env.Require(bytes.Equal(d.Value(), message), "a reply was overwritten")
			return nil
		}), context.DeadlineExceeded, io.EOF)
	}
	env.Check(q.Close())
}

func (e entry) verify() {
	env.Require(e.Version == 0 || bytes.Equal(e.Body, env.Pattern(e.Version, sizeFor(e.Version))), "torn value %d", e.Version)
}

// loadKey checks one of the actor's own keys, and notes the outcome of a change that a kill cut short.
func loadKey[Op ~int](a *actor, keyed env.Keyed[int, entry, Op], which, i int) (key int, version uint64) {
	key, note := i*soakActors+a.id, &a.keys[which][i]
	e, _, err := keyed.Load(key)
	env.Check(err)
	e.verify()
	env.Require(e.Version == note.was.Load() || e.Version == note.want.Load(),
		"key %d of structure %d has version %d, not %d or %d", key, which, e.Version, note.was.Load(), note.want.Load())
	note.was.Store(e.Version)
	note.want.Store(e.Version)
	return key, e.Version
}

func changeKey[Op ~int](a *actor, keyed env.Keyed[int, entry, Op], which, i int) {
	setKey(a, keyed, which, i, rand.N[uint64](2)*(rand.Uint64()|1))
}

// moveTide stores the actor's keys one after another, or deletes them. All actors turn together, so
// that a structure grows and shrinks all the while, and kills land in its splits and merges.
func moveTide[Op ~int](a *actor, keyed env.Keyed[int, entry, Op], which int) {
	const turn = keysEach * soakActors
	for range tideKeys {
		var all, version uint64
		for i := range a.accounts {
			all += a.accounts[i].tides[which].Load()
		}
		if all/turn%2 == 0 {
			version = rand.Uint64() | 1
		}
		setKey(a, keyed, which, int(a.tides[which].Add(1)%keysEach), version)
	}
}

// setKey deletes the key if the version is zero.
func setKey[Op ~int](a *actor, keyed env.Keyed[int, entry, Op], which, i int, version uint64) {
	key, had := loadKey(a, keyed, which, i)
	note := &a.keys[which][i]
	if version == 0 {
		note.want.Store(0)
		e, _, err := keyed.LoadAndDelete(key)
		env.Require(err == nil && e.Version == had, "deleting key %d gave version %d, not %d: %v", key, e.Version, had, err)
	} else {
		note.want.Store(version)
		err := keyed.Store(key, entry{version, env.Pattern(version, sizeFor(version))})
		if !a.happened(err) {
			note.want.Store(had)
		}
	}
	note.was.Store(note.want.Load())
}

// sharedKey is the one that all actors update.
const sharedKey = -1

func increment[Op ~int](a *actor, keyed env.Keyed[int, entry, Op], which int) {
	least := a.done[which].Load() + 1
	a.begun[which].Add(1)
	e, err := keyed.Update(sharedKey, func(old entry, _ bool) (entry, Op) { return entry{Version: old.Version + 1}, env.OpSet })
	if !a.happened(err) {
		a.begun[which].Add(^uint64(0))
		return
	}
	env.Require(e.Version >= least, "an increment was lost: the count is %d after %d", e.Version, least)
	a.done[which].Add(1)
}

func scan[Op ~int](keyed env.Keyed[int, entry, Op]) {
	seen := map[int]bool{}
	env.Check(keyed.Range(func(k int, e entry) bool {
		env.Require(!seen[k], "Range saw key %d twice", k)
		seen[k] = true
		if k != sharedKey {
			e.verify()
		}
		return true
	}))
}

func scanDown(m *skiplist.Map[int, entry]) {
	last := math.MaxInt
	env.Check(m.ReverseRange(func(k int, e entry) bool {
		env.Require(k < last, "ReverseRange saw key %d after %d", k, last)
		last = k
		if k != sharedKey {
			e.verify()
		}
		return true
	}))
}

func (a *actor) toggleBlock(i int) {
	b := &a.blocks[i]
	if seed := b.seed.Load(); seed != 0 {
		env.Require(bytes.Equal(b.slice.Deref(a.s), env.Pattern(seed, b.slice.Len())), "block %v was overwritten", b.slice)
		a.loose.Add(1)
		b.seed.Store(0)
		env.Check(offptr.FreeSlice(a.s, b.slice))
	} else {
		seed = rand.Uint64() | 1
		body := env.Pattern(seed, sizeFor(seed))
		a.loose.Add(1)
		slice, err := offptr.MakeSlice[byte](a.s, len(body))
		if a.happened(err) {
			copy(slice.Deref(a.s), body)
			b.slice = slice
			b.seed.Store(seed)
		}
	}
	a.loose.Add(^uint64(0))
}

func (a *actor) lock(patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	g := a.guarded
	ownerDied, err := g.mutex.Lock(ctx, a.s)
	if !a.happened(err, context.DeadlineExceeded) {
		return false
	}
	env.Require(ownerDied || g.first.Load() == g.second.Load(), "the mutex was taken from its holder, or its death not reported")
	n := g.first.Add(1)
	if ownerDied {
		a.orphaned.Add(1)
	}
	for range 100 << rand.N(12) { // sometimes long enough for a kill to land here
		if g.first.Load() != n {
			panic("two hold the mutex")
		}
	}
	g.second.Store(n)
	env.Check(g.mutex.Unlock(a.s))
	return true
}

var scratchNames = [...]string{"scratch 0", "scratch 1"}

// churn makes, fills and removes objects whose names all actors share.
func (a *actor) churn() {
	name := scratchNames[rand.N(len(scratchNames))]
	m, err := hashmap.Open[int, int](a.s, name)
	if a.happened(err) {
		for range 4 {
			a.happened(m.Store(rand.N(64), 1))
		}
		env.Check(m.Close())
	}
	err = hashmap.Remove(a.s, name)
	if !errors.Is(err, segment.ErrBusy) && !errors.Is(err, fs.ErrNotExist) {
		env.Check(err)
	}
}

// tight reports whether the segment is so small that it often fills.
func (st *stage) tight() bool { return object.Of(st.s).Segment.Mem.Size() == tightSize }
