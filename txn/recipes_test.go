package txn_test

// The recipes of docs/transactions.md, word for word, and their tests. The leaderboard is among package skiplist's examples.

import (
	"context"
	"errors"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/txn"
)

func TestThePageHasOnlyCodeThatIsTested(t *testing.T) {
	read := func(path string) string { return string(env.Must(os.ReadFile(path))) }
	tested := read("recipes_test.go") + read("../structures/skiplist/example_leaderboard_test.go")
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../docs/transactions.md"), -1)
	env.Equal(t, "recipes", len(blocks), 7)
	for _, block := range blocks {
		if !strings.Contains(tested, block[1]) {
			t.Errorf("no test has this code:\n%s", block[1])
		}
	}
}

var errOverdrawn = errors.New("the balance is too low")

func transfer(ctx context.Context, s *segment.Segment, balances *hashmap.Map[string, int], from, to string, amount int) error {
	return txn.Do(ctx, s, func(tx *txn.Tx) error {
		m := balances.In(tx)
		source, _, err := m.Load(from)
		if err != nil {
			return err
		}
		if source < amount {
			return errOverdrawn
		}
		if err := m.Store(from, source-amount); err != nil {
			return err
		}
		target, _, err := m.Load(to) // after the store, in case the two are one account
		return errors.Join(err, m.Store(to, target+amount))
	})
}

func TestRecipeTransfer(t *testing.T) {
	s := newWorld(t, env.MiB).Segment
	balances := env.Must(hashmap.Open[string, int](s, "balances"))
	env.Check(balances.Store("a", 100))
	env.OK(t, transfer(t.Context(), s, balances, "a", "a", 50))
	var refused atomic.Int64
	env.OK(t, env.Together(50, func(int) error {
		err := transfer(t.Context(), s, balances, "a", "b", 3)
		if errors.Is(err, errOverdrawn) {
			refused.Add(1)
			return nil
		}
		return err
	})())
	env.Equal(t, "balances", show(balances.Load("a"))+", "+show(balances.Load("b")), "1 true <nil>, 99 true <nil>")
	env.Equal(t, "refusals", refused.Load(), 17)
}

type order struct {
	Customer string
	Amount   int
}

func bill(ctx context.Context, s *segment.Segment, orders, invoices *queue.Queue[order], totals *hashmap.Map[string, int]) error {
	return orders.Consume(ctx, 4, func(ctx context.Context, d *queue.Delivery[order]) error {
		o := d.Value()
		return txn.Do(ctx, s, func(tx *txn.Tx) error {
			total, _, err := totals.In(tx).Load(o.Customer)
			return errors.Join(err, totals.In(tx).Store(o.Customer, total+o.Amount), invoices.In(tx).Push(o), d.AckIn(tx))
		})
	})
}

// The stage is interrupted again and again, and its handle closed, which is like a death.
func TestRecipeStage(t *testing.T) {
	const count = 5000
	s := newWorld(t, 16*env.MiB).Segment
	open := func(name string) *queue.Queue[order] { return env.Must(queue.Open[order](s, name)) }
	orders, invoices, totals := open("orders"), open("invoices"), env.Must(hashmap.Open[string, int](s, "totals"))
	for i := range count {
		env.Check(orders.TryPush(order{strconv.Itoa(i % 2), 3}))
	}
	env.Check(orders.CloseSend())
	for err, life := segment.ErrClosed, 100*time.Microsecond; err != nil; life += life / 8 {
		env.Is(t, err, segment.ErrClosed)
		doomed := open("orders")
		timer := time.AfterFunc(life, func() { _ = doomed.Close() })
		err = bill(env.Context(t), s, doomed, invoices, totals)
		timer.Stop()
	}
	env.Equal(t, "totals", show(totals.Load("0"))+", "+show(totals.Load("1")), "7500 true <nil>, 7500 true <nil>")
	env.Equal(t, "invoices", env.Must(invoices.Len()), count)
}

func feed(ctx context.Context, s *segment.Segment, input []order, orders *queue.Queue[order], positions *hashmap.Map[string, int]) error {
	for done := false; !done; {
		err := txn.Do(ctx, s, func(tx *txn.Tx) error {
			next, _, err := positions.In(tx).Load("orders")
			if done = next >= len(input); done || err != nil {
				return err
			}
			return errors.Join(orders.In(tx).Push(input[next]), positions.In(tx).Store("orders", next+1))
		})
		if err != nil {
			return err
		}
	}
	return orders.CloseSend()
}

// The source is interrupted again and again, and starts once more after the end.
func TestRecipeSource(t *testing.T) {
	s, ctx := newWorld(t, 16*env.MiB).Segment, env.Context(t)
	orders, positions := env.Must(queue.Open[order](s, "orders")), env.Must(hashmap.Open[string, int](s, "positions"))
	input := make([]order, 5000)
	for i := range input {
		input[i].Amount = i
	}
	for err, life := segment.ErrClosed, 100*time.Microsecond; err != nil; life += life / 8 {
		env.Is(t, err, segment.ErrClosed)
		doomed := env.Must(queue.Open[order](s, "orders"))
		timer := time.AfterFunc(life, func() { _ = doomed.Close() })
		err = feed(ctx, s, input, doomed, positions)
		timer.Stop()
	}
	env.OK(t, feed(ctx, s, input, orders, positions))
	for _, want := range input {
		env.Equal(t, "order", env.Must(orders.TryPop()), want)
	}
	env.Is(t, env.Err(orders.Pop(ctx)), io.EOF)
}

// A rival finishes the input and closes the queue, between a run's read and its commit.
func TestStaleRunIsNotRefusedByAClose(t *testing.T) {
	s := newWorld(t, env.MiB).Segment
	orders, positions := env.Must(queue.Open[order](s, "orders")), env.Must(hashmap.Open[string, int](s, "positions"))
	push := func(tx *txn.Tx) error { return orders.In(tx).Push(order{}) }
	env.OK(t, txn.Do(t.Context(), s, func(tx *txn.Tx) error {
		_, isDone, err := positions.In(tx).Load("orders")
		if isDone || err != nil {
			return err
		}
		return errors.Join(push(tx), positions.Store("orders", 1), orders.CloseSend())
	}))
	env.Is(t, txn.Do(t.Context(), s, push), queue.ErrSendClosed)
}

type uniqueJobs struct {
	s       *segment.Segment
	jobs    *queue.Queue[string]
	pending *hashmap.Map[string, struct{}]
}

func (u uniqueJobs) request(ctx context.Context, job string) error {
	return txn.Do(ctx, u.s, func(tx *txn.Tx) error {
		_, isPending, err := u.pending.In(tx).Load(job)
		if isPending || err != nil {
			return err
		}
		return errors.Join(u.pending.In(tx).Store(job, struct{}{}), u.jobs.In(tx).Push(job))
	})
}

func (u uniqueJobs) finish(ctx context.Context, d *queue.Delivery[string]) error {
	return txn.Do(ctx, u.s, func(tx *txn.Tx) error {
		return errors.Join(u.pending.In(tx).Delete(d.Value()), d.AckIn(tx))
	})
}

func TestRecipeUniqueJob(t *testing.T) {
	s := newWorld(t, env.MiB).Segment
	u := uniqueJobs{s, env.Must(queue.Open[string](s, "jobs")), env.Must(hashmap.Open[string, struct{}](s, "pending"))}
	for range 2 {
		env.OK(t, env.Together(50, func(i int) error { return u.request(t.Context(), strconv.Itoa(i%3)) })())
		env.Equal(t, "jobs", env.Must(u.jobs.Len()), 3)
		for range 3 {
			env.OK(t, u.finish(t.Context(), env.Must(u.jobs.TryReceive())))
		}
		env.Equal(t, "jobs and marks left", env.Must(u.jobs.Len())+env.Must(u.pending.Len()), 0)
	}
}

func (u uniqueJobs) every(ctx context.Context, period time.Duration, job string, work func() error) error {
	if err := u.request(ctx, job); err != nil { // only the first process ever pushes
		return err
	}
	return u.jobs.Consume(ctx, 1, func(ctx context.Context, d *queue.Delivery[string]) error {
		if err := work(); err != nil {
			return err
		}
		return txn.Do(ctx, u.s, func(tx *txn.Tx) error {
			return errors.Join(d.AckIn(tx), u.jobs.In(tx).PushAfter(job, period))
		})
	})
}

func TestRecipePeriodicJob(t *testing.T) {
	const period, rounds = 2 * time.Millisecond, 10
	s := newWorld(t, env.MiB).Segment
	u := uniqueJobs{s, env.Must(queue.Open[string](s, "sweeps")), env.Must(hashmap.Open[string, struct{}](s, "pending"))}
	ctx, stop := context.WithCancel(env.Context(t))
	defer stop()
	times := make(chan time.Time, rounds)
	work := func() error {
		select {
		case times <- time.Now():
		default:
			stop()
		}
		return nil
	}
	env.Is(t, env.Together(4, func(int) error { return u.every(ctx, period, "sweep", work) })(), context.Canceled)
	env.Equal(t, "rounds and messages", [2]int{len(times), env.Must(u.jobs.Len())}, [2]int{rounds, 1})
	for last := <-times; len(times) > 0; {
		next := <-times
		if gap := next.Sub(last); gap < period {
			t.Errorf("two rounds are only %v apart", gap)
		}
		last = next
	}
}

type task struct{ Tenant, Work string }

type tenantCounts struct{ Submitted, Admitted, Finished int }

type turn struct {
	Tenant string
	Number int
}

type limitedJobs struct {
	limit   int
	ready   *queue.Queue[task] // what the workers consume
	waiting *hashmap.Map[turn, task]
	counts  *hashmap.Map[string, tenantCounts]
}

func (l limitedJobs) submit(tx *txn.Tx, job task) error {
	n, _, err := l.counts.In(tx).Load(job.Tenant)
	last := turn{job.Tenant, n.Submitted}
	n.Submitted++
	return errors.Join(err, l.waiting.In(tx).Store(last, job), l.admit(tx, job.Tenant, n))
}

func (l limitedJobs) finish(tx *txn.Tx, d *queue.Delivery[task]) error {
	tenant := d.Value().Tenant
	n, _, err := l.counts.In(tx).Load(tenant)
	n.Finished++
	return errors.Join(err, d.AckIn(tx), l.admit(tx, tenant, n))
}

// admit moves waiting jobs to the queue, as far as the limit allows, and stores the counts.
func (l limitedJobs) admit(tx *txn.Tx, tenant string, n tenantCounts) error {
	for ; n.Admitted < min(n.Submitted, n.Finished+l.limit); n.Admitted++ {
		next := turn{tenant, n.Admitted}
		job, _, err := l.waiting.In(tx).Load(next)
		err = errors.Join(err, l.waiting.In(tx).Delete(next), l.ready.In(tx).Push(job))
		if err != nil {
			return err
		}
	}
	if n.Finished == n.Submitted {
		return l.counts.In(tx).Delete(tenant)
	}
	return l.counts.In(tx).Store(tenant, n)
}

func TestRecipeTenantLimit(t *testing.T) {
	const limit, flood = 2, 500
	s, ctx := newWorld(t, 4*env.MiB).Segment, env.Context(t)
	l := limitedJobs{
		limit:   limit,
		ready:   env.Must(queue.Open[task](s, "ready")),
		waiting: env.Must(hashmap.Open[turn, task](s, "waiting")),
		counts:  env.Must(hashmap.Open[string, tenantCounts](s, "counts")),
	}
	submit := func(job task) error {
		return txn.Do(ctx, s, func(tx *txn.Tx) error { return l.submit(tx, job) })
	}
	finish := func(d *queue.Delivery[task]) error {
		return txn.Do(ctx, s, func(tx *txn.Tx) error { return l.finish(tx, d) })
	}
	env.OK(t, env.Together(flood, func(i int) error { return submit(task{"loud", strconv.Itoa(i)}) })())
	env.OK(t, submit(task{"quiet", "only"}))

	// The quiet tenant's job has overtaken all but the first of the flood.
	held := []*queue.Delivery[task]{env.Must(l.ready.TryReceive()), env.Must(l.ready.TryReceive())}
	quiet := env.Must(l.ready.TryReceive())
	env.Equal(t, "third job", quiet.Value(), task{"quiet", "only"})
	env.OK(t, finish(quiet))

	done := map[task]bool{}
	for len(held) > 0 {
		env.Is(t, env.Err(l.ready.TryReceive()), queue.ErrEmpty)
		done[held[0].Value()] = true
		env.OK(t, finish(held[0]))
		held = held[1:]
		if len(done)+len(held) < flood {
			held = append(held, env.Must(l.ready.TryReceive()))
		}
	}
	env.Equal(t, "jobs done", len(done), flood)
	env.Equal(t, "entries left", env.Must(l.ready.Len())+env.Must(l.waiting.Len())+env.Must(l.counts.Len()), 0)
}
