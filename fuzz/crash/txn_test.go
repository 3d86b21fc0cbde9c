//go:build !sim

package crash_test

import (
	"context"
	"errors"
	"strconv"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/txn"
)

var bankWorker = env.NewRole("bank-worker", func(args []string) {
	book := openBankLedger(testseg.Inherited(1))
	env.Say("attaching")
	b := openBank(testseg.Inherited(0), book)
	for i := range tellersEach {
		go func() {
			for t := b.teller(tellersEach*env.Must(strconv.Atoi(args[0])) + i); ; {
				t.step()
			}
		}()
	}
	env.Await()
})

// TestSoakOfTransactions kills and stops real processes in the middle of transactions. The totals must be exact.
func TestSoakOfTransactions(t *testing.T) { soakRoomyAndTight(t, runBank) }

func runBank(t *testing.T, s *segment.Segment, kills int) {
	before := testseg.Rest(t, s).Used
	records := testseg.New(t, env.MiB)
	b := openBank(s, openBankLedger(records))
	b.found()
	for left := kills; left > 0; left -= roundKills {
		killTellers(t, b, records, min(roundKills, left))
		env.OK(t, env.Go(func() error { return survive(b.audit) })())
		testseg.Rest(t, s)
	}
	t.Logf("%d kills, %d transfers, %d calls refused or out of time", kills, b.transfers(), b.refusals.Load())
	env.OK(t, b.remove())
	env.Equal(t, "bytes in use at the end", testseg.Rest(t, s).Used, before)
}

// killTellers keeps the workers busy until it has killed that many, and leaves none.
func killTellers(t *testing.T, b *bank, records *segment.Segment, kills int) {
	var workers [bankWorkers]*env.Child
	start := func(i int) {
		workers[i] = bankWorker.Command(t, []env.Shared{b.s, records}, strconv.Itoa(i)).Start()
	}
	for i := range min(bankWorkers, kills) {
		start(i)
	}
	for n := range kills {
		i := n % bankWorkers
		victim := workers[i].Expect("attaching")
		prepareKill(t, victim, b.tellers[i*tellersEach].steps.Load, func() { b.teller(ownTeller).work() })
		b.kill(i, victim)
		if n+bankWorkers < kills {
			start(i)
		}
	}
}

const heldKeys = 100 // so many that a transaction stages them as it reads

// holder adds up the keys in a transaction, which it leaves open until it is resumed.
var holder = env.NewRole("txn-holder", func([]string) {
	s := testseg.Inherited(0)
	m := env.Must(hashmap.Open[int, int](s, "held"))
	isFirst := true
	env.Check(txn.Do(context.Background(), s, func(tx *txn.Tx) (err error) {
		sum := 0
		for k := range heldKeys {
			v, _, loadErr := m.In(tx).Load(k)
			sum, err = sum+v, errors.Join(err, loadErr)
		}
		if isFirst {
			isFirst = false
			env.Say("holding")
			env.Await()
		}
		return errors.Join(err, m.In(tx).Store(-1, sum))
	}))
})

func TestAStoppedTransactionHoldsUpNobody(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	m := env.Must(hashmap.Open[int, int](s, "held"))
	for k := range heldKeys {
		env.Check(m.Store(k, 0))
	}
	child := holder.Start(t, s).Expect("holding")
	child.Stop()
	env.OK(t, env.Go(func() (err error) {
		for k := 0; k < heldKeys && err == nil; k += 2 {
			err = errors.Join(m.Store(k, 1), txn.Do(t.Context(), s, func(tx *txn.Tx) error { return m.In(tx).Store(k+1, 1) }))
		}
		return err
	})())
	child.Continue()
	child.Resume()
	child.Wait()
	sum, _, err := m.Load(-1)
	env.OK(t, err)
	env.Equal(t, "the sum that it has committed", sum, heldKeys)
}
