package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/window/internal/message"
)

// network joins three ranks in memory. A test plays a rank that has no endpoint by hand.
type network struct {
	doorbells [3]shm.Counter
	gone      [3]atomic.Bool
	broken    atomic.Bool

	mu      sync.Mutex
	inboxes [3][]Frame
}

type wire struct {
	*network
	rank int
}

var errBroken = errors.New("the wire is broken")

func (w wire) Sending() bool { return false }

func (w wire) Send(f Frame) error {
	if w.broken.Load() {
		return errBroken
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inboxes[f.Peer] = append(w.inboxes[f.Peer], Frame{Peer: w.rank, Head: f.Head, Body: slices.Concat(f.Body, f.Rest)})
	return nil
}

func (w wire) Poll() (Frame, bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	inbox := w.inboxes[w.rank]
	if len(inbox) == 0 {
		return Frame{}, false, nil
	}
	w.inboxes[w.rank] = inbox[1:]
	return inbox[0], true, nil
}

// next waits for a frame.
func (w wire) next(t *testing.T) (f Frame) {
	t.Helper()
	env.Eventually(t, "a frame comes", func() (ok bool) {
		f, ok, _ = w.Poll()
		return ok
	})
	return f
}

// answer replies to a request that next has returned.
func (w wire) answer(request Frame, body string) {
	env.Check(w.Send(Frame{Peer: request.Peer, Head: request.Head | uint64(kindReply), Body: []byte(body)}))
}

func (n *network) open(t *testing.T, rank int, handle func(Request)) *Endpoint {
	e := Open(Config{
		Wire: wire{n, rank}, Rank: rank, Size: len(n.inboxes), Handle: handle,
		Doorbell: func(rank int) *shm.Counter { return &n.doorbells[rank] },
		Gone:     func(rank int) bool { return n.gone[rank].Load() },
	})
	t.Cleanup(e.Close)
	e.Serve()
	return e
}

// pair returns rank 0, for which rank 1 handles requests.
func pair(t *testing.T, handle func(Request)) *Endpoint {
	n := new(network)
	n.open(t, 1, handle)
	return n.open(t, 0, nil)
}

// expect calls rank 1 in the background. The function returned waits for the
// call's error, which it also has if the reply is not want.
func expect(ctx context.Context, call func(context.Context, int, []byte) ([]byte, error), request, want string) func() error {
	return env.Go(func() error {
		got, err := call(ctx, 1, []byte(request))
		if err == nil && string(got) != want {
			return fmt.Errorf("got the reply %.40q, want %.40q", got, want)
		}
		return err
	})
}

func TestRequestsAreHandledInOrder(t *testing.T) {
	var seen []byte
	e := pair(t, func(r Request) {
		seen = append(seen, r.Body...)
		r.Reply(seen, nil)
	})
	env.OK(t, e.CallOneWay(1, []byte("a")))
	env.OK(t, e.CallOneWay(1, []byte("b")))
	env.OK(t, expect(env.Context(t), e.Call, "c", "abc")())
}

func TestErrorReply(t *testing.T) {
	e := pair(t, func(r Request) { r.Reply(nil, fmt.Errorf("part 7 is %w", message.ErrRange)) })
	env.Is(t, expect(env.Context(t), e.Call, "", "")(), message.ErrRange, "part 7")
}

func TestRepliesFindTheirCalls(t *testing.T) {
	n := new(network)
	e, server, stranger := n.open(t, 0, nil), wire{n, 1}, wire{n, 2}
	first := expect(env.Context(t), e.Call, "", "first")
	firstRequest := server.next(t)
	second := expect(env.Context(t), e.Call, "", "second")
	server.answer(server.next(t), "second")
	stranger.answer(firstRequest, "from a rank that was not asked")
	server.answer(firstRequest, "first")
	env.OK(t, errors.Join(first(), second()))
}

func TestLargeMessageIsAnnouncedAndSplit(t *testing.T) {
	n := new(network)
	env.OK(t, n.open(t, 0, nil).Send(1, make([]byte, MaxFrame+1), nil))
	// The heads are those of docs/format-windows.md.
	for _, want := range [][2]int{{5, 0}, {4 | 8, MaxFrame}, {4, 1}} {
		f, _, _ := wire{n, 1}.Poll()
		env.Equal(t, "head and length", [2]int{int(f.Head), len(f.Body)}, want)
	}
}

func TestSplitMessagesAreJoined(t *testing.T) {
	e := pair(t, func(r Request) { r.Reply(r.Body, nil) })
	for _, size := range []int{2*MaxFrame + 1, MaxFrame, 1} {
		body := string(env.Pattern(1, size))
		env.OK(t, expect(env.Context(t), e.Call, body, body)())
	}
}

func TestMessagesWaitInTheInbox(t *testing.T) {
	n := new(network)
	sender, receiver := n.open(t, 2, nil), n.open(t, 0, nil)
	env.OK(t, errors.Join(sender.Send(0, []byte("a"), nil), sender.Send(0, []byte("b"), nil)))
	env.Eventually(t, "both have come", func() bool {
		receiver.pollMu.Lock()
		defer receiver.pollMu.Unlock()
		return len(receiver.early) == 2
	})
	got := make(chan string, 3)
	receiver.Listen(func(f Frame) { got <- fmt.Sprintf("%s from %d", f.Body, f.Peer) })
	env.OK(t, sender.Send(0, []byte("c"), nil))
	env.Same(t, "messages", []string{<-got, <-got, <-got}, []string{"a from 2", "b from 2", "c from 2"})
}

func TestCancelledCallLearnsItsOutcome(t *testing.T) {
	// The handler waits to be cancelled, and then finishes or gives up as it is told.
	e := pair(t, func(r Request) {
		finish := string(r.Body) == "finish"
		r.Go(context.Background(), func(ctx context.Context) ([]byte, error) {
			<-ctx.Done()
			if finish {
				return []byte("done"), nil
			}
			return nil, ctx.Err()
		})
	})
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	env.Is(t, expect(expired, e.Call, "finish", "")(), context.DeadlineExceeded)
	env.OK(t, expect(expired, e.CallToCompletion, "finish", "done")())
	env.Is(t, expect(expired, e.CallToCompletion, "give up", "")(), context.DeadlineExceeded)
	env.Equal(t, "calls left open", len(e.calls), 0)
}

func TestCallToADeadRankFails(t *testing.T) {
	n := new(network)
	ended := expect(env.Context(t), n.open(t, 0, nil).Call, "", "")
	wire{n, 1}.next(t)
	n.gone[1].Store(true)
	env.Is(t, ended(), message.ErrRankDied, "rank 1")
}

func TestReplySentBeforeADeathCounts(t *testing.T) {
	n := new(network)
	server := wire{n, 1}
	e := Open(Config{
		Wire: wire{n, 0}, Size: 2, Doorbell: func(rank int) *shm.Counter { return &n.doorbells[rank] },
		// The rank answers and dies just as the endpoint asks about it.
		Gone: func(int) bool {
			request, ok, _ := server.Poll()
			if ok {
				server.answer(request, "last words")
			}
			return ok
		},
	})
	defer e.Close()
	env.OK(t, expect(env.Context(t), e.Call, "", "last words")())
}

func TestCloseEndsCalls(t *testing.T) {
	n := new(network)
	e := n.open(t, 0, nil)
	ended := expect(env.Context(t), e.Call, "", "")
	wire{n, 1}.next(t)
	e.Close()
	env.Is(t, ended(), segment.ErrClosed)
	env.Is(t, e.Send(1, nil, nil), segment.ErrClosed)
}

func TestFailureOfTheWireIsFinal(t *testing.T) {
	n := new(network)
	e := n.open(t, 0, nil)
	n.broken.Store(true)
	env.Is(t, e.Send(1, nil, nil), errBroken)
	n.broken.Store(false)
	env.Is(t, e.Send(1, nil, nil), errBroken)
}

func TestSenderRingsTheDoorbell(t *testing.T) {
	n := new(network)
	n.doorbells[1].Store(asleep)
	env.OK(t, n.open(t, 0, nil).Send(1, nil, nil))
	env.Equal(t, "the doorbell", n.doorbells[1].Load(), awake)
}

func TestIdleEndpointSleeps(t *testing.T) {
	n := new(network)
	n.open(t, 0, nil)
	env.Eventually(t, "it sleeps", func() bool { return n.doorbells[0].Load() == asleep })
}

func TestYieldsStopAfterTwoLostTimeSlicesInARow(t *testing.T) {
	const slice, start = 3 * time.Millisecond, time.Second
	var p polling
	p.recordYield(0, slice)
	p.recordYield(start, start+slice)
	p.recordYield(start+slice, start+slice+2*slowYield)
	env.Equal(t, "the end of the naps after losses far apart", p.napUntil.Load(), 0)
	p.recordYield(start+2*slice, start+3*slice)
	env.Equal(t, "the end of the naps", time.Duration(p.napUntil.Load()), start+3*slice+napSpell)
}

// A frame that came before the poller set its doorbell rings no more, so the last look must not be left out.
func TestPollerLooksBeforeItSleepsThoughSendersWantTheWire(t *testing.T) {
	n := new(network)
	e := n.open(t, 1, func(r Request) { r.Reply(r.Body, nil) })
	e.wireWaiters.Add(1) // as if one always did
	env.OK(t, expect(env.Context(t), n.open(t, 0, nil).Call, "hello", "hello")())
}

func TestMessageInTwoPartsArrivesWhole(t *testing.T) {
	n := new(network)
	sender, got := n.open(t, 0, nil), make(chan []byte, 1)
	receiver := n.open(t, 1, nil)
	receiver.Listen(func(f Frame) { got <- bytes.Clone(f.Body) })
	receiver.Serve()
	whole := env.Pattern(1, 2*MaxFrame+3)
	for _, cut := range []int{0, 5, MaxFrame, MaxFrame + 1, len(whole)} {
		env.OK(t, sender.Send(1, whole[:cut], whole[cut:]))
		if !bytes.Equal(<-got, whole) {
			t.Errorf("it differs when cut at %d", cut)
		}
	}
}
