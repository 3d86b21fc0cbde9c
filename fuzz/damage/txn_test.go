//go:build !sim

package damage_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	stdsync "sync"
	"testing"

	"github.com/casement/casement/internal/object"
	ioffptr "github.com/casement/casement/internal/offptr"
	isegment "github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
	itxn "github.com/casement/casement/internal/txn"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/txn"
)

const txnKeys = 30

// unfinished is the specimen of a segment whose only user was killed in a commit, with all its words staged.
type unfinished struct {
	specimen
	ofCommit []int // the words that the transaction had written
}

var (
	undecidedSpecimen = stdsync.OnceValue(func() unfinished { return makeUnfinished(false) })
	committedSpecimen = stdsync.OnceValue(func() unfinished { return makeUnfinished(true) })
)

// storeAll gives each key of both maps a value, and publishes that, and pushes it with and without a delay. Each fourth entry is large.
func storeAll(tx *txn.Tx, o objects, value byte) (err error) {
	for k := 0; k < txnKeys && err == nil; k++ {
		bytes := slices.Repeat([]byte{value}, 1+k%4/3*200)
		err = errors.Join(o.hash.In(tx).Store(k, bytes), o.ranks.In(tx).Store(rankOf(k), string(bytes)))
	}
	return errors.Join(err, o.news.In(tx).Publish(string([]byte{value})),
		o.texts.In(tx).Push(string([]byte{value})), o.texts.In(tx).PushAfter(string([]byte{value}), 1))
}

func makeUnfinished(isCommitted bool) (u unfinished) {
	s := env.Must(segment.Anonymous(specimenSize))
	defer s.Close()
	env.Check(env.Must(hashmap.Open[int, []byte](s, "map")).Close())
	env.Check(env.Must(skiplist.Open[rank, string](s, "ranks")).Close())
	fixSeeds(s)
	o, _ := openObjects(s) // but for the semaphore, which it only looks up
	env.Check(txn.Do(context.Background(), s, func(tx *txn.Tx) error { return storeAll(tx, o, 'a') }))
	before := snapshot(s)
	env.Check(txn.Do(context.Background(), s, func(tx *txn.Tx) error {
		return errors.Join(storeAll(tx, o, 'b'), joinLast(tx, s, func() { u.specimen = snapshot(s) }))
	}))
	for _, at := range u.words {
		if u.word(at) != before.word(at) {
			u.ofCommit = append(u.ofCommit, at)
		}
	}
	if isCommitted {
		u.image[isegment.StatusesAt]++ // from undecided
	}
	return u
}

// spy is a part that links one block. The last step before the decision is to count that block's elements.
type spy struct {
	guard    *ioffptr.Guard
	deciding func()
}

func (p spy) Guard() *ioffptr.Guard     { return p.guard }
func (spy) Prepare() error              { return nil }
func (spy) Room() ioffptr.Room          { return ioffptr.Room{Blocks: 1} }
func (spy) Stage(*ioffptr.Commit) error { return nil }
func (spy) Ended(bool)                  {}
func (p spy) Release()                  { p.guard.Release() }

func (spy) Build(c *ioffptr.Commit) error { return env.Err(c.Alloc(ioffptr.Source{}, 16)) }

func (p spy) Elements(*ioffptr.Env, ioffptr.Ptr[ioffptr.Block]) int64 {
	p.deciding()
	return 0
}

// removeSpied first frees the spy's block, which neither its map nor its tally knows of.
func removeSpied(s *segment.Segment) {
	a := object.Of(s)
	env.Check(a.Directory.Use(object.Spec{Name: "spied"}, func(e object.Entry) error {
		guards := e.Domain().GuardSet()
		for b := range a.Segment.Heap.AllBlocks() {
			if b.Size == 16 && guards[ioffptr.GuardOf(b.State)] {
				a.Segment.Heap.Free(b.At, b.State)
			}
		}
		return nil
	}))
	env.Check(hashmap.Remove(s, "spied"))
}

// joinLast makes a transaction call a function when it has staged all its words, and is about to decide.
func joinLast(tx *txn.Tx, s *segment.Segment, deciding func()) error {
	env.Check(env.Must(hashmap.Open[int, int](s, "spied")).Close()) // which leaves a guard
	var spied object.Entry
	env.Check(object.Of(s).Directory.Each(func(e object.Entry, _ *ioffptr.Guard) {
		if e.Name() == "spied" {
			spied = e
		}
	}))
	domain := spied.Domain()
	part := spy{domain.Take(), deciding}
	domain.Counter = part
	spied.At = 1 << 62 // so that it comes last
	return itxn.Of(tx).Join(spied, part)
}

// values returns the values that the keys of both maps have, then the topic's messages, and the queue's length.
func values(o objects) string {
	found := map[string]bool{}
	env.Check(errors.Join(
		o.hash.Range(func(_ int, v []byte) bool { found[string(v[:1])] = true; return true }),
		o.ranks.Range(func(_ rank, v string) bool { found[v[:1]] = true; return true })))
	text := strings.Join(slices.Sorted(maps.Keys(found)), "") + " "
	subscription := env.Must(o.news.Subscribe(topic.Oldest))
	for message, _, err := subscription.TryNext(); err == nil; message, _, err = subscription.TryNext() {
		text += message
	}
	return fmt.Sprint(text, " ", env.Must(o.texts.Len()))
}

// transact makes transactions that verify their reads, and that hold them.
func transact(o objects) {
	if o.hash == nil || o.ranks == nil || o.news == nil || o.texts == nil {
		return
	}
	do := func(f func(*txn.Tx) error) { _ = txn.Do(context.Background(), o.s, f) }
	for k := range txnKeys {
		do(func(tx *txn.Tx) error {
			v, _, _ := o.hash.In(tx).Load(k)
			_, _, _ = o.ranks.In(tx).Load(rankOf(k))
			return o.hash.In(tx).Store(k+k%2*txnKeys, v)
		})
	}
	do(func(tx *txn.Tx) error {
		n := 0
		return o.ranks.In(tx).ReverseRange(func(r rank, _ string) bool {
			n++
			env.Require(n < endless, "a range never ends")
			_, _, _ = o.hash.In(tx).Load(n)
			return n%2 == 0 || o.ranks.In(tx).Delete(r) == nil
		})
	})
	for range 4 {
		if d, err := o.texts.TryReceive(); err == nil {
			do(func(tx *txn.Tx) error { return errors.Join(d.AckIn(tx), o.hash.In(tx).Delete(0)) })
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 100*briefly) // damage may make the queue look full
	defer cancel()
	_ = txn.Do(ctx, o.s, func(tx *txn.Tx) error { return storeAll(tx, o, 'c') })
}

func TestAnUnfinishedCommitIsAllOrNothing(t *testing.T) {
	for want, u := range map[string]unfinished{"a a 2": undecidedSpecimen(), "b ab 4": committedSpecimen()} {
		env.Equal(t, "whether the specimen has staged words", slices.ContainsFunc(u.ofCommit, func(at int) bool { return ioffptr.IsStaged(u.word(at)) }), true)
		env.OK(t, endure(u.file(nil), func(o objects) {
			env.Equal(env.Panicking{}, "the values", values(o), want)
			removeSpied(o.s)
			env.Check(o.s.Check())
			transact(o)
			env.Check(o.s.Check())
		}))
	}
}

// TestDamageToCommits damages the staged words, the records, the new leaves and the status of an unfinished commit.
func TestDamageToCommits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range cmp.Or(*flips, env.Scale(600, 50)) {
		u := undecidedSpecimen()
		if i%2 == 1 {
			u = committedSpecimen()
		}
		within := specimen{u.image, u.ofCommit}
		if i%8 >= 6 {
			within = u.specimen
		}
		damage := make([]flip, 1+i%3)
		for k := range damage {
			damage[k] = within.flip(random.Uint32(), uint8(random.Uint32()), random.Uint64())
		}
		uses := []func(objects){inspectAll, readAll, transact, clearAll, removeAll}
		if err := endure(u.file(damage), uses[i/2%2*2:]...); err != nil {
			t.Fatalf("case %d, with %v: %v", i, damage, err)
		}
	}
}

// Any value in every shared status must leave transactions possible, if not at once then after a patrol.
func TestDamagedStatusesStopNoTransaction(t *testing.T) {
	for _, value := range []uint64{1, 2, 3, 0xff<<2 | 1, ^uint64(0), ^uint64(3)} {
		var damage []flip
		for i := range isegment.Statuses {
			damage = append(damage, flip{At: int(isegment.StatusesAt) + i*shm.CacheLine, Value: value})
		}
		err := undecidedSpecimen().try(nil, false, func(o objects) {
			env.Check(o.s.Recover())
			overwrite(o.s, damage)
			env.Check(txn.Do(context.Background(), o.s, func(tx *txn.Tx) error { return storeAll(tx, o, 'c') }))
			env.Equal(env.Panicking{}, "the values", values(o), "c ac 4")
		})
		if err != nil {
			t.Errorf("with %#x in each status: %v", value, err)
		}
	}
}

func overwrite(s *segment.Segment, damage []flip) {
	for _, d := range damage {
		shm.At[shm.Counter](object.Of(s).Segment.Mem, shm.Offset(d.At)).Store(d.Value)
	}
}

// stampedBlocks returns the leaves and the large entries.
func stampedBlocks(s *segment.Segment) (blocks []shm.Offset) {
	inside := object.Of(s).Segment
	for b := range inside.Heap.AllBlocks() {
		if _, ok := ioffptr.StampOf(inside.Mem, ioffptr.Ptr[ioffptr.Block](b.At)); ok {
			blocks = append(blocks, b.At)
		}
	}
	return blocks
}

func TestALeafWithoutItsStampIsDamage(t *testing.T) {
	s := env.Must(segment.Anonymous(env.MiB))
	defer s.Close()
	m := env.Must(skiplist.Open[int, string](s, "m"))
	env.Check(m.Store(1, strings.Repeat("large", 100)))
	blocks := stampedBlocks(s)
	env.Equal(t, "leaves and large entries", len(blocks), 2)
	for _, at := range blocks {
		overwrite(s, []flip{{At: int(at)}})
		env.Is(t, txn.Do(t.Context(), s, func(tx *txn.Tx) error {
			_, _, _ = m.In(tx).Load(1)
			return m.In(tx).Store(2, "")
		}), segment.ErrCorrupt, "no stamp")
		env.Equal(t, "keys", env.Must(m.Len()), 1)
		overwrite(s, []flip{{At: int(at), Value: 1}})
	}
}

// The old leaf is marked free, which a commit notices only when it has taken effect, and retires that leaf.
func TestDamageAfterTheDecisionIsNoError(t *testing.T) {
	for _, objects := range []int{1, 2} {
		s := env.Must(segment.Anonymous(env.MiB))
		defer s.Close()
		m, other := env.Must(skiplist.Open[int, int](s, "m")), env.Must(skiplist.Open[int, int](s, "other"))
		env.Check(m.Store(1, 1))
		object.Of(s).Segment.Heap.Find(stampedBlocks(s)[0]).State.Store(0)
		err := txn.Do(t.Context(), s, func(tx *txn.Tx) (err error) {
			for _, m := range []*skiplist.Map[int, int]{m, other}[:objects] {
				err = errors.Join(err, m.In(tx).Store(1, 2))
			}
			return err
		})
		v, _, _ := m.Load(1)
		if (err == nil) != (v == 2) {
			t.Errorf("in %d objects, Do gives %v, and the value is %d", objects, err, v)
		}
	}
}
