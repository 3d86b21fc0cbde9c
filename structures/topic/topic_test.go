//go:build !sim

package topic_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/casement/casement/codec"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/topic"
)

func TestMain(m *testing.M) { env.Main(m) }

func numbers(s *segment.Segment, opts ...topic.Option) *topic.Topic[int] {
	return env.Must(topic.Open[int](s, "numbers", opts...))
}

func publish(t *topic.Topic[int], from, to int) {
	for n := from; n < to; n++ {
		env.Check(t.Publish(n))
	}
}

func expect[T comparable](t *testing.T, s *topic.Subscription[T], want T, wantMissed int) {
	t.Helper()
	v, missed, err := s.TryNext()
	env.OK(t, err)
	env.Equal(t, "message", v, want)
	env.Equal(t, "missed", missed, wantMissed)
}

func errOfNext[T any](_ T, _ int, err error) error { return err }

func TestBadInput(t *testing.T) {
	s := testseg.New(t, env.MiB)
	env.Is(t, env.Err(topic.Open[int](s, "t", topic.WithRetention(-1))), fs.ErrInvalid, `topic "t"`, "retention -1")
	env.Is(t, env.Err(topic.Open[struct{ C chan int }](s, "t")), fs.ErrInvalid, "C")
	env.Is(t, env.Err(topic.Lookup[int](s, "t")), fs.ErrNotExist)
	n := numbers(s, nil)
	env.Is(t, env.Err(topic.Lookup[string](s, "numbers")), segment.ErrTypeMismatch, "string")
	env.Is(t, env.Err(queue.Open[int](s, "numbers")), segment.ErrTypeMismatch, "topic")
	env.Is(t, env.Err(n.Subscribe(3)), fs.ErrInvalid, "start 3")
	env.Is(t, env.Err(n.Resume("reader", -1)), fs.ErrInvalid, "start -1")
	env.Is(t, env.Err(n.Resume("", topic.Oldest)), fs.ErrInvalid, "1 to 255 bytes")
	env.Is(t, n.Forget(strings.Repeat("x", 256)), fs.ErrInvalid, "not 256")
	env.Is(t, topic.Remove(s, "numbers"), segment.ErrBusy)
	env.Equal(t, "subscribers", len(testseg.Rest(t, s).Subscribers), 0)
}

func TestHundredsOfGoroutinesAgreeOnOneOrder(t *testing.T) {
	const publishers, subscribers = 100, 200
	each := env.Scale(200, 20)
	s := testseg.New(t, 64*env.MiB)
	handles := []*topic.Topic[int]{numbers(s), numbers(testseg.Attach(t, s))}
	var seen [subscribers][]int
	reading := env.Together(subscribers, func(i int) error {
		sub, ctx := env.Must(handles[i%2].Subscribe(topic.Oldest)), env.Context(t)
		for {
			v, missed, err := sub.Next(ctx)
			if err != nil || missed != 0 {
				env.Require(missed == 0, "it missed %d", missed)
				return ignore(err, io.EOF)
			}
			seen[i] = append(seen[i], v)
		}
	})
	env.OK(t, env.Together(publishers, func(i int) error {
		publish(handles[i%2], i*each, (i+1)*each)
		return nil
	})())
	env.OK(t, errors.Join(handles[0].CloseSend(), reading()))

	var next [publishers]int
	for _, v := range seen[0] {
		env.Equal(t, "a publisher's next message", v%each, next[v/each])
		next[v/each]++
	}
	env.Equal(t, "messages", len(seen[0]), publishers*each)
	for i := range seen {
		env.Equal(t, "the same order", slices.Equal(seen[i], seen[0]), true)
	}
}

func ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

func TestSlowSubscriberIsToldExactlyWhatItMissed(t *testing.T) {
	total := env.Scale(2_000_000, 100_000)
	s := testseg.New(t, 16*env.MiB)
	sub := env.Must(numbers(testseg.Attach(t, s), topic.WithRetention(4*env.KiB)).Subscribe(topic.Upcoming))
	n := numbers(s)
	publish(n, 0, total/2)
	publishing := env.Go(func() error {
		publish(n, total/2, total)
		return n.CloseSend()
	})
	want, gaps, ctx := 0, 0, env.Context(t)
	for want < total {
		v, missed, err := sub.Next(ctx)
		env.Require(err == nil && v == want+missed, "got %d after missing %d from %d: %v", v, missed, want, err)
		want, gaps = v+1, gaps+min(missed, 1)
	}
	env.OK(t, publishing())
	env.Equal(t, "it fell behind", gaps > 0, true)
	env.Equal(t, "the end", errOfNext(sub.Next(ctx)), io.EOF)
	env.Is(t, n.Publish(0), topic.ErrSendClosed)
}

func TestRetentionBoundsWhatIsKept(t *testing.T) {
	const retention = 256 * env.KiB
	for _, size := range []int{0, 64, 1000, 20_000} {
		s := testseg.New(t, 64*env.MiB)
		feed, charge := env.Must(topic.Open[[]byte](s, "t", topic.WithRetention(retention))), max(size, 8)
		for i := range 8 * retention / charge {
			env.Check(feed.Publish(make([]byte, size)))
			if i*charge < retention || i%(1+retention/charge/16) != 0 {
				continue
			}
			kept := env.Must(s.QuickStats()).Objects[0].Len * charge
			env.Require(kept >= retention && kept <= retention*3/2, "%d bytes of messages of %d are kept", kept, size)
		}
		env.Equal(t, "the memory is bounded", testseg.Rest(t, s).Used < 2*retention, true)
	}
}

func TestRetentionBoundsAllButTheOldestOfMixedSizes(t *testing.T) {
	sizes := []int{8, 8, 300, 2040, 8000, 31_000, 200_000}
	for _, retention := range []int{0, 1000, 128 * env.KiB} {
		s, random := testseg.New(t, 64*env.MiB), rand.New(rand.NewPCG(1, 2))
		feed := env.Must(topic.Open[[]byte](s, "t", topic.WithRetention(int64(retention))))
		before := []int{0} // the bytes before each message, and in all
		for n := 1; n <= 500; n++ {
			size := sizes[random.IntN(len(sizes))]
			env.Check(feed.Publish(make([]byte, size)))
			before = append(before, before[n-1]+size)
			oldest := n - env.Must(s.QuickStats()).Objects[0].Len
			kept, afterOldest := before[n]-before[oldest], before[n]-before[oldest+1]
			env.Require(oldest == 0 || kept >= retention, "only %d bytes of %d are kept", kept, retention)
			env.Require(afterOldest <= retention+max(retention/2, env.KiB), "%d bytes follow the oldest, for %d", afterOldest, retention)
		}
	}
}

func TestDefaultRetentionIsAnEighthOfASmallSegment(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	publish(numbers(s), 0, 300_000)
	kept := 8 * testseg.Rest(t, s).Objects[0].Len
	env.Require(kept >= 512*env.KiB && kept < 600*env.KiB, "%d bytes are kept", kept)
}

func TestFullSegmentDropsAllButTheLatest(t *testing.T) {
	s := testseg.New(t, 8*env.MiB)
	feed := env.Must(topic.Open[[]byte](s, "t", topic.WithRetention(env.GiB)))
	for i := range 200 {
		env.Check(feed.Publish(env.Pattern(uint64(i), 1000)))
	}
	env.Is(t, feed.Publish(make([]byte, 9*env.MiB)), segment.ErrNeverFits)
	env.Equal(t, "kept after a message that never fits", testseg.Rest(t, s).Objects[0].Len, 200)

	testseg.Fill(t, s)
	for i := range 5000 {
		env.Check(feed.Publish(env.Pattern(uint64(i), 1000)))
	}
	env.Is(t, feed.Publish(make([]byte, env.MiB)), segment.ErrNoSpace, `topic "t"`)
	env.Equal(t, "little is kept", testseg.Rest(t, s).Objects[0].Len < 40, true)
	latest, _, err := env.Must(feed.Subscribe(topic.Latest)).TryNext()
	env.OK(t, err)
	env.Same(t, "the latest", latest, env.Pattern(4999, 1000))
	env.OK(t, feed.Publish(nil))
}

func TestMessageThatFitsNoEmptyTopicDropsNothing(t *testing.T) {
	for size := env.MiB; ; size -= 16 * env.KiB {
		empty := env.Must(topic.Open[[]byte](testseg.New(t, env.MiB), "t"))
		if empty.Publish(make([]byte, size)) == nil {
			return
		}
		s := testseg.New(t, env.MiB)
		feed := env.Must(topic.Open[[]byte](s, "t"))
		for range 50 {
			env.Check(feed.Publish(make([]byte, 1000)))
		}
		env.Is(t, feed.Publish(make([]byte, size)), segment.ErrNoSpace)
		env.Equal(t, fmt.Sprint("kept after a message of ", size), testseg.Rest(t, s).Objects[0].Len, 50)
	}
}

// pausingCodec waits in Unmarshal, between two sends.
type pausingCodec struct {
	codec.Codec
	pause chan struct{}
}

func (c pausingCodec) Unmarshal(data []byte, v any) error {
	c.pause <- struct{}{}
	c.pause <- struct{}{}
	return c.Codec.Unmarshal(data, v)
}

func TestCloseFreesTheNamesWhileACallIsInFlight(t *testing.T) {
	s, slow := testseg.New(t, env.MiB), pausingCodec{codec.JSON, make(chan struct{})}
	old := numbers(s, topic.WithCodec(slow))
	publish(old, 0, 2)
	sub := env.Must(old.Resume("reader", topic.Oldest))
	reading := env.Go(func() error { return errOfNext(sub.TryNext()) })
	<-slow.pause
	env.OK(t, old.Close())
	n := numbers(s, topic.WithCodec(codec.JSON))
	heir, err := n.Resume("reader", topic.Upcoming)
	<-slow.pause
	env.OK(t, errors.Join(err, reading()))
	expect(t, heir, 0, 0)
	env.Is(t, env.Err(n.Resume("reader", topic.Upcoming)), segment.ErrBusy) // the old call's end has not freed it again
}

func TestCloseWakesAWaitingSubscriber(t *testing.T) {
	s := testseg.New(t, env.MiB)
	n := numbers(s)
	first, second := env.Must(n.Resume("first", topic.Upcoming)), env.Must(n.Subscribe(topic.Upcoming))
	waitFirst := env.Go(func() error { return errOfNext(first.Next(context.Background())) })
	env.AwaitSleepers(t, 1)
	waitSecond := env.Go(func() error { return errOfNext(second.Next(context.Background())) })
	env.OK(t, first.Close())
	env.Is(t, waitFirst(), segment.ErrClosed)
	env.Is(t, first.Close(), segment.ErrClosed)
	env.OK(t, env.Err(n.Resume("first", topic.Upcoming)))
	env.OK(t, n.Close())
	env.Is(t, waitSecond(), segment.ErrClosed)
	env.Is(t, n.Publish(1), segment.ErrClosed)
	env.OK(t, env.Err(numbers(s).Resume("first", topic.Upcoming)))
}

// lateTimer is a context whose deadline has passed, and which has yet to end.
type lateTimer struct{ context.Context }

func (lateTimer) Deadline() (time.Time, bool) { return time.Now().Add(-time.Second), true }

func TestWhatMarksTheMessageInHandDone(t *testing.T) {
	type subscription = topic.Subscription[int]
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for name, c := range map[string]struct {
		call   func(*subscription) error
		err    error
		isDone bool
	}{
		"Commit":                       {(*subscription).Commit, nil, true},
		"Commit twice":                 {func(s *subscription) error { return errors.Join(s.Commit(), s.Commit()) }, nil, true},
		"TryNext":                      {func(s *subscription) error { return errOfNext(s.TryNext()) }, topic.ErrEmpty, true},
		"Next whose context has ended": {func(s *subscription) error { return errOfNext(s.Next(ended)) }, context.Canceled, false},
		"Next whose deadline has passed": {
			func(s *subscription) error { return errOfNext(s.Next(lateTimer{t.Context()})) }, context.DeadlineExceeded, false,
		},
		"Next whose context ends while it waits": {func(s *subscription) error {
			ctx, cancel := context.WithCancel(t.Context())
			waiting := env.Go(func() error { return errOfNext(s.Next(ctx)) })
			env.AwaitSleepers(t, 1)
			cancel()
			return waiting()
		}, context.Canceled, true},
	} {
		n := numbers(testseg.New(t, env.MiB))
		sub := env.Must(n.Resume("reader", topic.Oldest))
		publish(n, 0, 1)
		expect(t, sub, 0, 0)
		env.Equal(t, name, c.call(sub), c.err)
		env.OK(t, sub.Close())
		publish(n, 1, 2)
		first, missed, err := env.Must(n.Resume("reader", topic.Upcoming)).TryNext()
		env.OK(t, err)
		env.Same(t, name+": done, and missed", []any{first == 1, missed}, []any{c.isDone, 0})
	}
}

func TestCommitWithNothingToMark(t *testing.T) {
	n := numbers(testseg.New(t, env.MiB))
	publish(n, 0, 2)
	unnamed, named := env.Must(n.Subscribe(topic.Oldest)), env.Must(n.Resume("reader", topic.Oldest))
	for _, sub := range []*topic.Subscription[int]{unnamed, named} {
		env.OK(t, sub.Commit())
		expect(t, sub, 0, 0)
		env.OK(t, sub.Close())
		env.Is(t, sub.Commit(), segment.ErrClosed, `topic "numbers"`)
	}
	sub := env.Must(n.Resume("reader", topic.Upcoming))
	expect(t, sub, 0, 0)
	env.OK(t, n.Close())
	env.Is(t, sub.Commit(), segment.ErrClosed)
	env.Is(t, env.Err(n.Len()), segment.ErrClosed)
}

func TestOpenAppliesARetentionToEveryHandle(t *testing.T) {
	s := testseg.New(t, 64*env.MiB)
	n, admin := numbers(s), testseg.Attach(t, s)
	publishAndRequire := func(messages, retention int) {
		t.Helper()
		publish(n, 0, messages)
		kept := 8 * env.Must(n.Len())
		env.Require(kept >= retention && kept <= retention*3/2, "%d bytes are kept, for %d", kept, retention)
	}
	publish(n, 0, 100_000)
	env.Equal(t, "Len", env.Must(n.Len()), 100_000)

	numbers(admin, topic.WithRetention(4*env.KiB))
	env.Equal(t, "Open has dropped all but a chunk or two", env.Must(n.Len()) < 17_000, true)
	for range 20 {
		publishAndRequire(700, 4*env.KiB)
	}

	numbers(admin)
	numbers(admin, topic.WithRetention(0))
	env.Must(topic.Lookup[int](admin, "numbers", topic.WithRetention(env.MiB)))
	env.Is(t, env.Err(topic.Open[string](admin, "numbers", topic.WithRetention(env.MiB))), segment.ErrTypeMismatch)
	publishAndRequire(5000, 4*env.KiB)

	numbers(admin, topic.WithRetention(env.MiB))
	publishAndRequire(300_000, env.MiB)
	testseg.Rest(t, s, admin)

	testseg.Fill(t, s)
	numbers(admin, topic.WithRetention(4*env.KiB))
	publishAndRequire(10_000, 4*env.KiB)
}

var twoReader = env.NewRole("two-reader", func([]string) {
	sub := env.Must(numbers(testseg.Inherited(0)).Resume("reader", topic.Oldest))
	env.Check(errors.Join(errOfNext(sub.TryNext()), errOfNext(sub.TryNext())))
	env.Say("read")
	env.Await()
})

func TestStoppedSubscriberHoldsUpNobodyAndItsHeirGoesOn(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	n := numbers(s, topic.WithRetention(64*env.KiB))
	publish(n, 0, 5)
	child := twoReader.Start(t, s).Expect("read")
	child.Stop()
	env.Is(t, env.Err(n.Resume("reader", topic.Oldest)), segment.ErrBusy, `"reader"`)
	publish(n, 5, 500_000)
	stats := testseg.Rest(t, s)
	env.Equal(t, "it pins little", stats.Used < 256*env.KiB, true)
	env.Same(t, "subscribers", stats.Subscribers, []segment.SubscriberStats{{Topic: "numbers", Name: "reader", Lag: 499_999, Active: true}})

	child.Kill()
	oldest := 500_000 - stats.Objects[0].Len
	expect(t, env.Must(n.Resume("reader", topic.Upcoming)), oldest, oldest-1)
}

func TestThousandsOfNames(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	n, names := numbers(s), env.Scale(3000, 200)
	for i := range names {
		env.Check(errors.Join(env.Must(n.Resume(fmt.Sprint(i), topic.Upcoming)).Close(), n.Publish(i)))
	}
	env.Equal(t, "names", len(testseg.Rest(t, s).Subscribers), names)
	for i := range names {
		sub := env.Must(n.Resume(fmt.Sprint(i), topic.Oldest))
		expect(t, sub, i, 0)
		env.Check(errors.Join(sub.Close(), n.Forget(fmt.Sprint(i))))
	}
	env.Equal(t, "names left", len(testseg.Rest(t, s).Subscribers), 0)
}

func TestUndecodableMessageIsReportedAndPassed(t *testing.T) {
	s := testseg.New(t, env.MiB)
	sub := env.Must(numbers(s, topic.WithCodec(codec.JSON)).Subscribe(topic.Upcoming))
	raw := env.Must(topic.Lookup[[]byte](s, "numbers"))
	env.OK(t, errors.Join(raw.Publish([]byte(`"one"`)), raw.Publish([]byte(`2`))))
	env.Is(t, errOfNext(sub.TryNext()), codec.ErrDecode, `topic "numbers"`)
	expect(t, sub, 2, 0)
}

func TestPointerFreeMessagesAllocateNothing(t *testing.T) {
	n := numbers(testseg.New(t, 16*env.MiB), topic.WithRetention(64*env.KiB))
	sub, ctx := env.Must(n.Resume("reader", topic.Upcoming)), t.Context()
	// A run goes through several chunks, so that an allocation for each would show.
	env.AllocatesNothing(t, "publishing and reading", func() {
		for i := range 5000 {
			env.Check(n.Publish(i))
			env.Check(errOfNext(sub.Next(ctx)))
			_ = errOfNext(sub.TryNext())
		}
	})
}
