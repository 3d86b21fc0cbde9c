//go:build !sim

package topic_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"testing"

	"github.com/casement/casement/codec"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/txn"
)

func do(s *segment.Segment, f func(*txn.Tx) error) error { return txn.Do(context.Background(), s, f) }

func publishIn(tx *txn.Tx, t *topic.Topic[int], from, to int) (err error) {
	for n := from; n < to && err == nil; n++ {
		err = t.In(tx).Publish(n)
	}
	return err
}

var errRefused = errors.New("refused")

func TestATransactionPublishesAllOrNothing(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	n, other := numbers(s), numbers(s)
	sub, next := env.Must(n.Subscribe(topic.Upcoming)), 0
	for _, messages := range []int{1, 2, 32, 33, 1000, 65536, 1} {
		env.Is(t, do(s, func(tx *txn.Tx) error { return errors.Join(publishIn(tx, n, -messages, 0), errRefused) }), errRefused)
		env.OK(t, do(s, func(tx *txn.Tx) error {
			err := errors.Join(publishIn(tx, n, next, next+1), publishIn(tx, other, next+1, next+messages))
			env.Equal(t, "before the commit", errOfNext(sub.TryNext()), topic.ErrEmpty)
			return err
		}))
		for range messages {
			expect(t, sub, next, 0)
			next++
		}
	}
	env.Is(t, do(s, func(tx *txn.Tx) error { return publishIn(tx, n, 0, 65537) }), txn.ErrTooLarge)
	env.OK(t, n.CloseSend())
	env.Is(t, do(s, func(tx *txn.Tx) error { return publishIn(tx, n, 0, 1) }), topic.ErrSendClosed, `topic "numbers"`)
	env.Equal(t, "messages", testseg.Rest(t, s).Objects[0].Added, int64(next))
}

func TestMessagesOfManyTransactionsStayTogether(t *testing.T) {
	const goroutines, together = 200, 50
	each := env.Scale(40, 5)
	s := testseg.New(t, 64*env.MiB)
	segments := []*segment.Segment{s, testseg.Attach(t, s)}
	handles := []*topic.Topic[int]{numbers(s), numbers(segments[1])}
	sub := env.Must(handles[0].Subscribe(topic.Oldest))
	publishing := env.Together(goroutines, func(i int) error {
		for range each { // each counts down to zero
			env.Check(do(segments[i%2], func(tx *txn.Tx) error { return publishIn(tx, handles[i%2], -(i % together), 1) }))
			env.Check(handles[i%2].Publish(0))
		}
		return nil
	})
	ctx, last := env.Context(t), 0
	for zeroes := 0; zeroes < 2*goroutines*each; {
		v, missed, err := sub.Next(ctx)
		env.Require(err == nil && missed == 0 && (last == 0 || v == last+1), "got %d after %d, missing %d: %v", v, last, missed, err)
		last = v
		if v == 0 {
			zeroes++
		}
	}
	env.OK(t, publishing())
	testseg.Rest(t, segments...)
}

func TestTransactionsKeepToTheRetention(t *testing.T) {
	const retention = 64 * env.KiB
	for _, together := range []int{1, 10, 3000} {
		s := testseg.New(t, 64*env.MiB)
		n := numbers(s, topic.WithRetention(retention))
		for range 60_000 / together {
			env.OK(t, do(s, func(tx *txn.Tx) error { return publishIn(tx, n, 0, together) }))
		}
		kept := 8 * env.Must(n.Len())
		env.Require(kept >= retention && kept <= retention*3/2, "%d bytes are kept, of %d messages at a time", kept, together)
		env.Equal(t, "the memory is bounded", testseg.Rest(t, s).Used < 4*retention, true)
	}
}

func TestATransactionDropsOldMessagesForRoom(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	feed := env.Must(topic.Open[[]byte](s, "t", topic.WithRetention(env.GiB)))
	publish := func(messages, size int) error {
		return do(s, func(tx *txn.Tx) error {
			for range messages {
				_ = feed.In(tx).Publish(make([]byte, size)) // Do reports what matters
			}
			return nil
		})
	}
	env.OK(t, publish(2000, 1000))
	env.Is(t, publish(1, 5*env.MiB), segment.ErrNeverFits, `topic "t"`)
	env.Is(t, publish(5, env.MiB), segment.ErrNeverFits, `topic "t"`)
	env.Equal(t, "kept after what never fits", env.Must(feed.Len()), 2000)

	testseg.Fill(t, s)
	for _, shape := range [][2]int{{5000, 8}, {1, 100}, {3, 100}, {20, 100}, {300, 1000}, {2, 200_000}} {
		for range min(4*env.MiB/(shape[0]*shape[1]), env.Scale(30_000, 1000)) {
			env.OK(t, publish(shape[0], shape[1]))
		}
	}
	added := testseg.Rest(t, s).Objects[0].Added
	env.Is(t, publish(3, env.MiB), segment.ErrNoSpace, `topic "t"`)
	env.Equal(t, "messages after a failure", testseg.Rest(t, s).Objects[0].Added, added)
	env.OK(t, publish(1, 100))
}

func TestAFailedTransactionLeavesTheMessageInHand(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	n, closed := numbers(s, topic.WithRetention(4*env.KiB)), env.Must(topic.Open[int](s, "closed"))
	env.OK(t, closed.Close())
	sub := env.Must(n.Resume("reader", topic.Oldest))
	fail := func() {
		env.Is(t, do(s, func(tx *txn.Tx) error { return errors.Join(sub.CommitIn(tx), errRefused) }), errRefused)
	}
	lag := func() int64 { return env.Must(s.QuickStats()).Subscribers[0].Lag }
	for i := range 300 { // through several chunks
		publish(n, i, i+1)
		expect(t, sub, i, 0)
		fail()
		expect(t, sub, i, 0)
		env.Equal(t, "the lag after a failure", lag(), 1)
		env.OK(t, do(s, func(tx *txn.Tx) error { return errors.Join(sub.CommitIn(tx), sub.CommitIn(tx)) }))
		env.Equal(t, "the lag after a commit", lag(), 0)
	}

	publish(n, 300, 304)
	expect(t, sub, 300, 0)
	env.Panics(t, "Do", func() { _ = do(s, func(tx *txn.Tx) error { panic(sub.CommitIn(tx)) }) })
	expect(t, sub, 300, 0)
	env.Is(t, do(s, func(tx *txn.Tx) error { return errors.Join(closed.In(tx).Publish(0), sub.CommitIn(tx)) }), segment.ErrClosed)
	expect(t, sub, 300, 0)
	fail()
	env.OK(t, do(s, sub.CommitIn))
	expect(t, sub, 301, 0)
	fail()
	env.OK(t, sub.Commit())
	expect(t, sub, 302, 0)

	fail()
	publish(n, 304, 10_000)
	v, missed, err := sub.TryNext()
	env.OK(t, err)
	env.Equal(t, "what it missed includes the message in hand", v-missed, 302)
	fail()
	expect(t, sub, v, missed)
}

func TestMisuseOfATopicInATransaction(t *testing.T) {
	s := testseg.New(t, env.MiB)
	n, foreign := numbers(s), numbers(testseg.Attach(t, s))
	publish(n, 0, 2)
	unnamed, named := env.Must(n.Subscribe(topic.Oldest)), env.Must(n.Resume("reader", topic.Oldest))
	ignoring := func(f func(*txn.Tx) error) error {
		return do(s, func(tx *txn.Tx) error {
			_ = errors.Join(n.In(tx).Publish(-1), f(tx))
			return nil
		})
	}
	expect(t, unnamed, 0, 0)
	env.Is(t, ignoring(unnamed.CommitIn), fs.ErrInvalid, "Resume")
	env.Is(t, ignoring(named.CommitIn), fs.ErrInvalid, "no message in hand")
	expect(t, named, 0, 0)
	env.OK(t, do(s, func(tx *txn.Tx) error {
		err := named.CommitIn(tx)
		env.Is(t, errOfNext(named.TryNext()), fs.ErrInvalid, "a transaction is committing")
		env.Is(t, named.Commit(), fs.ErrInvalid, "a transaction is committing")
		env.Is(t, do(s, named.CommitIn), fs.ErrInvalid, "a transaction is committing")
		return err
	}))
	env.Is(t, ignoring(named.CommitIn), fs.ErrInvalid, "no message in hand")

	expect(t, named, 1, 0)
	var kept *txn.Tx
	env.OK(t, do(s, func(tx *txn.Tx) error { kept = tx; return nil }))
	for _, tx := range []*txn.Tx{kept, nil} {
		env.Is(t, n.In(tx).Publish(-1), fs.ErrInvalid, "has returned")
		env.Is(t, named.CommitIn(tx), fs.ErrInvalid, "has returned")
	}
	env.Is(t, do(s, func(tx *txn.Tx) error { return foreign.In(tx).Publish(-1) }), fs.ErrInvalid, "another Segment")
	anything := env.Must(topic.Open[any](s, "anything", topic.WithCodec(codec.JSON)))
	env.Is(t, do(s, func(tx *txn.Tx) error { return anything.In(tx).Publish(func() {}) }), fs.ErrInvalid, "json")

	env.Is(t, ignoring(func(tx *txn.Tx) error { return errors.Join(named.CommitIn(tx), named.Close()) }), segment.ErrClosed)
	env.Is(t, ignoring(named.CommitIn), segment.ErrClosed)
	expect(t, env.Must(n.Resume("reader", topic.Upcoming)), 1, 0)
	env.Equal(t, "messages", env.Must(n.Len()), 2)
	testseg.Rest(t, s)
}

// relay adds each number to a total, and publishes it again.
var relay = env.NewRole("relay", func([]string) {
	s := testseg.Inherited(0)
	sub := env.Must(numbers(s).Resume("relay", topic.Oldest))
	out, totals := env.Must(topic.Open[int](s, "out")), env.Must(hashmap.Open[int, int](s, "totals"))
	for {
		v, _, err := sub.Next(context.Background())
		if errors.Is(err, io.EOF) {
			return
		}
		env.Check(errors.Join(err, do(s, func(tx *txn.Tx) error {
			total, _, err := totals.In(tx).Load(0)
			return errors.Join(err, sub.CommitIn(tx), totals.In(tx).Store(0, total+v), out.In(tx).Publish(v))
		})))
	}
})

func TestEachMessageTakesEffectOnceThroughKills(t *testing.T) {
	const perLife = 5000
	lives := env.Scale(60, 10)
	s := testseg.New(t, 256*env.MiB)
	in, out := numbers(s), env.Must(topic.Open[int](s, "out"))
	sub, ctx, relayed := env.Must(out.Subscribe(topic.Oldest)), env.Context(t), 0
	follow := func(until int) {
		for ; relayed < until; relayed++ {
			v, missed, err := sub.Next(ctx)
			env.Require(err == nil && v == relayed && missed == 0, "got %d for %d, missing %d: %v", v, relayed, missed, err)
		}
	}
	for life := range lives {
		publish(in, life*perLife, (life+1)*perLife)
		child := relay.Start(t, s)
		follow(life*perLife + 1)
		child.Kill()
	}
	env.OK(t, in.CloseSend())
	relay.Start(t, s).Wait()
	follow(lives * perLife)
	env.Equal(t, "after the last", errOfNext(sub.TryNext()), topic.ErrEmpty)
	total, _, err := env.Must(hashmap.Open[int, int](s, "totals")).Load(0)
	env.OK(t, err)
	env.Equal(t, "the total", total, relayed*(relayed-1)/2)
	testseg.Rest(t, s)
}
