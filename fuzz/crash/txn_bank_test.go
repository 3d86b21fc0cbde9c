//go:build !sim

package crash_test

// The bank is what the soak of transactions works on. Each transfer changes two accounts and their
// ranks, counts itself, publishes a notice and pushes an order. Other transactions count the notices and the orders.
// Some transfers are made under a semaphore.

import (
	"context"
	"errors"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/sync"
	"github.com/casement/casement/txn"
)

const (
	bankWorkers, tellersEach = 3, 2
	ownTeller                = bankWorkers * tellersEach // the test's
	tellers                  = ownTeller + 1

	bankAccounts = 40
	desks        = 2  // permits
	groupSize    = 50 // keys that come and go together, and so need splits and merges
)

// The keys of the counts. A teller has one of each of the first two.
const (
	transfersKey = iota * tellers
	plainKey
	noticesKey
	ordersKey
	groupKey = 1000 // times one more than the teller
)

// bankLedger lies in a segment of its own. It bounds each teller's counts, by what it has begun and finished.
type bankLedger struct {
	tellers  [tellers]tellerLedger
	refusals atomic.Uint64
	// atDesks has a bit for each teller that holds a permit. In its high half it has one for each that is about to be killed.
	atDesks atomic.Uint64
}

type tellerLedger struct {
	steps              atomic.Uint64
	transferred, plain bounds
}

type bounds struct{ begun, done atomic.Int64 }

// settle requires a count to lie within the bounds, and narrows them to it.
func (b *bounds) settle(what string, count int) {
	begun, done := b.begun.Load(), b.done.Load()
	env.Require(done <= int64(count) && int64(count) <= begun, "%d %s, after %d have returned and %d have begun", count, what, done, begun)
	b.done.Store(int64(count))
	b.begun.Store(int64(count))
}

// count makes a call that adds one to the count, unless it fails.
func (b *bounds) count(call func() (ok bool)) {
	b.begun.Add(1)
	if call() {
		b.done.Add(1)
	} else {
		b.begun.Add(-1)
	}
}

func openBankLedger(s *segment.Segment) *bankLedger {
	return env.Must(offptr.Named[bankLedger](s, "ledger", nil)).Deref(s)
}

type bankAccount struct {
	Balance int
	Padding []byte // which makes some entries large
}

type bankRank struct{ Balance, Account int }

// bank is what one process has open.
type bank struct {
	*bankLedger
	s        *segment.Segment
	accounts *hashmap.Map[int, bankAccount]
	ranks    *skiplist.Map[bankRank, struct{}]
	counts   *hashmap.Map[int, int]
	groups   *skiplist.Map[int, int]
	notices  *topic.Topic[int]
	orders   *queue.Queue[int] // of how many more times each is to be passed on
	desks    *sync.Semaphore
}

func openBank(s *segment.Segment, book *bankLedger) *bank {
	return &bank{
		book, s,
		env.Must(hashmap.Open[int, bankAccount](s, "accounts")),
		env.Must(skiplist.Open[bankRank, struct{}](s, "ranks")),
		env.Must(hashmap.Open[int, int](s, "counts")),
		env.Must(skiplist.Open[int, int](s, "groups")),
		env.Must(topic.Open[int](s, "notices")),
		env.Must(queue.Open[int](s, "orders", queue.WithLimit(200))),
		env.Must(sync.OpenSemaphore(s, "desks", desks)),
	}
}

func (b *bank) found() {
	for a := range bankAccounts {
		env.Check(errors.Join(b.accounts.Store(a, bankAccount{}), b.ranks.Store(bankRank{0, a}, struct{}{})))
	}
	env.Check(env.Must(b.notices.Resume("counter", topic.Oldest)).Close())
}

func (b *bank) remove() error {
	return errors.Join(b.accounts.Close(), b.ranks.Close(), b.counts.Close(), b.groups.Close(), b.notices.Close(), b.orders.Close(), b.desks.Close(),
		hashmap.Remove(b.s, "accounts"), skiplist.Remove(b.s, "ranks"), hashmap.Remove(b.s, "counts"),
		skiplist.Remove(b.s, "groups"), topic.Remove(b.s, "notices"), queue.Remove(b.s, "orders"), sync.RemoveSemaphore(b.s, "desks"))
}

// succeeded accepts only a want of room or of time as an error.
func (b *bank) succeeded(err error) bool {
	if errors.Is(err, segment.ErrNoSpace) || errors.Is(err, context.DeadlineExceeded) {
		b.refusals.Add(1)
		return false
	}
	env.Check(err)
	return true
}

func (b *bank) do(f func(*txn.Tx) error) (ok bool) {
	return b.succeeded(txn.Do(context.Background(), b.s, f))
}

// doBriefly is for a transaction that pushes, and so may wait for room that nobody is going to make.
func (b *bank) doBriefly(f func(*txn.Tx) error) (ok bool) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	return b.succeeded(txn.Do(ctx, b.s, f))
}

// takeOrder passes an order on, now or after a delay, or else counts it.
func (b *bank) takeOrder(mayPass bool) {
	d, err := b.orders.TryReceive()
	if errors.Is(err, queue.ErrEmpty) || !b.succeeded(err) {
		return
	}
	isAcked := b.doBriefly(func(tx *txn.Tx) error {
		if d.Value() > 0 && mayPass {
			return errors.Join(d.AckIn(tx), b.orders.In(tx).PushAfter(d.Value()-1, rand.N(2*time.Millisecond)-time.Millisecond))
		}
		return errors.Join(d.AckIn(tx), b.addToCount(tx, ordersKey, 1))
	})
	if !isAcked {
		env.Check(d.Nack())
	}
}

func (b *bank) count(key int) int {
	n, _, err := b.counts.Load(key)
	env.Check(err)
	return n
}

func (b *bank) addToCount(tx *txn.Tx, key, amount int) error {
	n, _, err := b.counts.In(tx).Load(key)
	return errors.Join(err, b.counts.In(tx).Store(key, n+amount))
}

func (b *bank) transfers() (sum int) {
	for id := range tellers {
		sum += b.count(transfersKey + id)
	}
	return sum
}

// checkBalances must find the accounts in balance and in step with the ranks, even in a run that is doomed.
func (b *bank) checkBalances(tx *txn.Tx) error {
	var loadErr error
	ranked, sum := 0, 0
	err := b.ranks.In(tx).Range(func(r bankRank, _ struct{}) bool {
		var a bankAccount
		a, _, loadErr = b.accounts.In(tx).Load(r.Account)
		env.Require(loadErr != nil || a.Balance == r.Balance, "account %d has %d, and is ranked with %d", r.Account, a.Balance, r.Balance)
		ranked, sum = ranked+1, sum+a.Balance
		return loadErr == nil
	})
	err = errors.Join(err, loadErr)
	env.Require(err != nil || ranked == bankAccounts && sum == 0, "%d accounts are ranked, and add up to %d", ranked, sum)
	return err
}

// countNotices reports whether it has left none. Those that a full segment has dropped count too.
func (b *bank) countNotices(most int) (isDone bool) {
	counter, err := b.notices.Resume("counter", topic.Oldest)
	if errors.Is(err, segment.ErrBusy) || !b.succeeded(err) {
		return false
	}
	defer counter.Close()
	for range most {
		_, missed, err := counter.TryNext()
		if errors.Is(err, topic.ErrEmpty) {
			return true
		}
		env.Check(err)
		if !b.do(func(tx *txn.Tx) error {
			return errors.Join(counter.CommitIn(tx), b.addToCount(tx, noticesKey, missed+1))
		}) {
			break
		}
	}
	return false
}

// audit runs when every worker is dead.
func (b *bank) audit() {
	env.Check(b.s.Recover())
	for id := range tellers {
		t := b.teller(id)
		if t.hasGroup() {
			for i := range groupSize { // by plain calls, which need no memory
				env.Check(errors.Join(b.counts.Delete(t.groupKey(i)), b.groups.Delete(t.groupKey(i))))
			}
		}
	}
	var permits [desks]*sync.Permit
	for i := range permits {
		permits[i] = env.Must(b.desks.TryAcquire())
		env.Require(permits[i] != nil, "a permit has died with its holder")
	}
	for _, permit := range permits {
		env.Check(permit.Release())
	}
	for isDone := false; !isDone; {
		isDone = b.countNotices(1000)
	}
	for env.Must(b.orders.Len()) > 0 {
		b.takeOrder(false)
	}
	env.Check(txn.Do(context.Background(), b.s, b.checkBalances))
	env.Require(b.count(ordersKey) == b.transfers(), "%d orders were counted, of %d transfers", b.count(ordersKey), b.transfers())
	env.Require(b.count(noticesKey) == b.transfers(), "%d notices were counted, of %d transfers", b.count(noticesKey), b.transfers())
}

// teller is one goroutine's part.
type teller struct {
	*bank
	*tellerLedger
	id int
}

// teller holds the counts to the ledger, since it may succeed a teller that was killed.
func (b *bank) teller(id int) *teller {
	t := &teller{b, &b.tellers[id], id}
	t.transferred.settle("transfers", b.count(transfersKey+id))
	t.plain.settle("plain updates", b.count(plainKey+id))
	return t
}

func (t *teller) work() {
	for range 100 {
		t.step()
	}
}

func (t *teller) step() {
	switch n := rand.N(100); {
	case n < 10:
		t.transferred.count(t.transfer)
	case n < 20:
		t.transferAtDesk()
	case n < 60:
		t.takeOrder(true)
	case n < 70:
		t.plain.count(t.updatePlainly)
	case n < 80:
		t.countNotices(8)
	case n < 90:
		t.toggleGroup()
	case n < 99:
		t.do(t.checkBalances)
	default:
		env.Check(t.s.Trim())
	}
	t.steps.Add(1)
}

func (t *teller) transfer() (ok bool) {
	from, to, amount := rand.N(bankAccounts), rand.N(bankAccounts), rand.N(1000)
	return t.doBriefly(func(tx *txn.Tx) error {
		return errors.Join(t.credit(tx, from, -amount), t.credit(tx, to, amount),
			t.addToCount(tx, transfersKey+t.id, 1), t.notices.In(tx).Publish(amount), t.orders.In(tx).Push(amount%2))
	})
}

// transferAtDesk holds a permit meanwhile, if it soon gets one.
func (t *teller) transferAtDesk() {
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Microsecond)
	defer cancel()
	permit, err := t.desks.Acquire(ctx)
	if !t.succeeded(err) {
		return
	}
	others := t.atDesks.Or(1 << t.id)
	living := bits.OnesCount32(uint32(others) &^ uint32(others>>32))
	env.Require(living < desks, "%d others hold one of %d permits", living, desks)
	t.transferred.count(t.transfer)
	t.atDesks.And(^uint64(1 << t.id))
	env.Check(permit.Release())
}

// kill kills a worker, whose permits others may get before it has returned.
func (b *bankLedger) kill(worker int, child *env.Child) {
	its := uint64(1<<tellersEach-1) << (worker * tellersEach)
	b.atDesks.Or(its << 32)
	child.Kill()
	b.atDesks.And(^(its | its<<32))
}

func (t *teller) credit(tx *txn.Tx, account, amount int) error {
	a, _, err := t.accounts.In(tx).Load(account)
	ranks, padding := t.ranks.In(tx), make([]byte, rand.N(2)*rand.N(2000))
	return errors.Join(err, ranks.Delete(bankRank{a.Balance, account}), ranks.Store(bankRank{a.Balance + amount, account}, struct{}{}),
		t.accounts.In(tx).Store(account, bankAccount{a.Balance + amount, padding}))
}

func (t *teller) updatePlainly() (ok bool) {
	_, err := t.counts.Update(plainKey+t.id, func(n int, _ bool) (int, hashmap.Op) { return n + 1, hashmap.Set })
	return t.succeeded(err)
}

func (t *teller) groupKey(i int) int { return groupKey*(t.id+1) + i }

// hasGroup requires that both maps have all of the teller's group, or neither has any.
func (t *teller) hasGroup() bool {
	found := 0
	for i := range groupSize {
		inOrder, _, err := t.groups.Load(t.groupKey(i))
		env.Check(err)
		found += inOrder + t.count(t.groupKey(i))
	}
	env.Require(found == 0 || found == 2*groupSize, "%d keys of a group are there", found)
	return found != 0
}

func (t *teller) toggleGroup() {
	hasGroup := t.hasGroup()
	isToggled := t.do(func(tx *txn.Tx) (err error) {
		counts, groups := t.counts.In(tx), t.groups.In(tx)
		for i := 0; i < groupSize && err == nil; i++ {
			if k := t.groupKey(i); hasGroup {
				err = errors.Join(counts.Delete(k), groups.Delete(k))
			} else {
				err = errors.Join(counts.Store(k, 1), groups.Store(k, 1))
			}
		}
		return err
	})
	env.Require(t.hasGroup() == (hasGroup != isToggled), "a transaction's result was wrong: it has committed: %t", isToggled)
}
