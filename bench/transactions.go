package main

import (
	"errors"
	"strconv"
	"time"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/txn"
)

const accounts = 100_000

func init() {
	lmdb := native("LMDB, no sync", "sets", "lmdb", "transfer")
	lua := onRedis("Redis, Lua script", transfers(2, openRedisBank))
	addSuite(suite{name: "transactions", order: 1, rows: []row{
		versus("transfer", nanoseconds, transfers(1, openAtomicBank).cost, "two Updates", transfers(1, openPlainBank).cost).
			within(2.5, 1.5).local(),
		{
			name: "transfer-2", unit: perSecond, ours: casement(transfers(2, openAtomicBank).rate),
			rivals: []rival{{sides: []side{lmdb}, must: 2, aim: 4}, {sides: []side{lua}, must: 15, aim: 30}},
		},
		versus("stage", nanoseconds, stage(true).figure, "three plain calls", stage(false).figure).within(5, 3).local(),
		bounded("read-1000", milliseconds, longer(3, newWorkerGroup(3, readBesideWriters).figure), float64(time.Second)),
		versus("keys-10k", nanoseconds, changeKeys(10_000).cost, "1,000 keys", changeKeys(1000).cost).within(2, 0).local(),
	}})
}

// A bank has accounts, numbered from zero, whose balances may be negative.
type bank interface {
	// fill makes the accounts, with nothing in them.
	fill()
	// transfer moves one unit.
	transfer(from, to uint64)
	// checksum is the sum of each account's number times its balance.
	checksum() uint64
}

// twoAccounts draws different accounts among so many. peers/sets.cc does the same.
func twoAccounts(r *rng, among uint64) (from, to uint64) {
	from = r.next() % among
	return from, (from + 1 + r.next()%(among-1)) % among
}

func transfers(processes int, open func(*worker) bank) workerGroup {
	return newWorkerGroup(processes, func(w *worker) {
		b, random := open(w), newRNG(w.Index)
		if w.Index == 0 {
			b.fill()
		}
		w.barrier()
		check(b.checksum() == 0, "the accounts are not empty") // which also faults the pages into this process
		w.pin()
		w.start()
		var t totals
		for c := w.control; c.more(); t.ops++ {
			from, to := twoAccounts(&random, accounts)
			b.transfer(from, to)
			t.sum += to - from
		}
		w.finish(t)
		if w.Index == 0 {
			w.add(totals{sum: -b.checksum()})
		}
	})
}

// plainBank makes a transfer in two steps, between which a kill would lose the unit.
type plainBank struct {
	segment  *segment.Segment
	balances *hashmap.Map[uint64, uint64]
}

func newPlainBank(w *worker) plainBank {
	s := w.attach()
	return plainBank{s, openSharedMap(s).Map}
}

func openPlainBank(w *worker) bank { return newPlainBank(w) }

func (b plainBank) fill() {
	for account := range uint64(accounts) {
		must(b.balances.Store(account, 0))
	}
}

func (b plainBank) add(account, amount uint64) {
	_, err := b.balances.Update(account, func(old uint64, _ bool) (uint64, hashmap.Op) { return old + amount, hashmap.Set })
	must(err)
}

func (b plainBank) transfer(from, to uint64) {
	const minusOne = ^uint64(0)
	b.add(from, minusOne)
	b.add(to, 1)
}

func (b plainBank) checksum() (sum uint64) {
	must(b.balances.Range(func(account, balance uint64) bool {
		sum += account * balance
		return true
	}))
	return sum
}

// atomicBank makes a transfer in one transaction.
type atomicBank struct{ plainBank }

func openAtomicBank(w *worker) bank { return atomicBank{newPlainBank(w)} }

func (b atomicBank) transfer(from, to uint64) {
	must(txn.Do(ctx, b.segment, func(tx *txn.Tx) error {
		balances := b.balances.In(tx)
		had, _, fromErr := balances.Load(from)
		has, _, toErr := balances.Load(to)
		return errors.Join(fromErr, toErr, balances.Store(from, had-1), balances.Store(to, has+1))
	}))
}

// redisBank makes a transfer by one call of a script that the server has loaded.
type redisBank struct {
	*redisClient
	script string // its digest
}

func openRedisBank(*worker) bank {
	c := dialRedis()
	return redisBank{c, c.call("SCRIPT", "LOAD", "redis.call('DECR', KEYS[1]) return redis.call('INCR', KEYS[2])")}
}

func (b redisBank) fill() {
	b.begin(1 + 2*accounts)
	b.add("MSET")
	for account := range uint64(accounts) {
		b.addNumber(account)
		b.addNumber(0)
	}
	b.send()
}

func (b redisBank) transfer(from, to uint64) {
	b.begin(5)
	b.add("EVALSHA", b.script, "2")
	b.addNumber(from)
	b.addNumber(to)
	b.send()
}

func (b redisBank) checksum() uint64 {
	const script = "local sum = 0 for i = 0, ARGV[1] - 1 do sum = sum + i * redis.call('GET', i) end return sum"
	sum, err := strconv.ParseInt(b.call("EVAL", script, "0", strconv.Itoa(accounts)), 10, 64)
	must(err)
	return uint64(sum)
}

// readBesideWriters reports the longest that one worker takes for a transaction that sums 1,000 accounts.
// Another makes transfers among those accounts, and a third rewrites them by plain calls.
func readBesideWriters(w *worker) {
	const read = 1000
	b, random := atomicBank{newPlainBank(w)}, newRNG(w.Index)
	if w.Index == 0 {
		b.fill()
	}
	w.start()
	if w.Index != 0 {
		for w.finished.Load() == 0 { // so that the reader's last transaction is not let off
			if from, to := twoAccounts(&random, read); w.Index == 1 {
				b.transfer(from, to)
			} else {
				b.add(from, 0)
			}
		}
		w.finish(totals{})
		return
	}
	var longest time.Duration
	for longest == 0 || w.more() {
		began, sum := now(), uint64(0)
		must(txn.Do(ctx, b.segment, func(tx *txn.Tx) error {
			sum = 0
			for account := range uint64(read) {
				balance, _, err := b.balances.In(tx).Load(account)
				if err != nil {
					return err
				}
				sum += balance
			}
			return nil
		}))
		longest = max(longest, now()-began)
		check(sum == 0, "a transaction has seen half of a transfer")
	}
	w.report(float64(longest))
}

// changeKeys times one key's share of a transaction that adds one to so many accounts.
func changeKeys(keys uint64) workerGroup {
	return newWorkerGroup(1, func(w *worker) {
		b := newPlainBank(w)
		b.fill()
		w.pin()
		w.start()
		var t totals
		for ; t.ops == 0 || w.more(); t.ops += keys {
			first := t.ops % accounts
			must(txn.Do(ctx, b.segment, func(tx *txn.Tx) error {
				balances := b.balances.In(tx)
				for account := first; account < first+keys; account++ {
					balance, _, err := balances.Load(account)
					if err := errors.Join(err, balances.Store(account, balance+1)); err != nil {
						return err
					}
				}
				return nil
			}))
			t.sum += keys*first + keys*(keys-1)/2
		}
		w.finish(t)
		w.add(totals{sum: -b.checksum()})
	})
}

// stage times a stage of a pipeline, which receives a number, pushes it to another queue and acks it.
func stage(inOneStep bool) workerGroup {
	return newWorkerGroup(1, func(w *worker) {
		s := w.attach()
		in, out := openQueue[uint64](s, "in", queueLimit), openQueue[uint64](s, "out", queueLimit)
		prepare := func(n uint64) {
			must(in.Push(ctx, n))
			if n >= perPass {
				passed, err := out.TryPop()
				must(err)
				check(passed == n-perPass, "a message is out of order")
			}
		}
		w.timePasses(prepare, func(uint64) {
			d, err := in.Receive(ctx)
			must(err)
			if inOneStep {
				must(txn.Do(ctx, s, func(tx *txn.Tx) error { return errors.Join(out.In(tx).Push(d.Value()), d.AckIn(tx)) }))
				return
			}
			must(out.Push(ctx, d.Value()))
			must(d.Ack())
		})
	})
}
