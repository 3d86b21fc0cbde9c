//go:build !sim

package crash_test

// In each case a child makes a sleeper's condition true, and the kernel kills it in place
// of its wake-up. Its death shows that the call wakes sleepers, and the sleeper's return
// shows that a lost wake-up only delays it.

import (
	"errors"
	"io"
	"sync/atomic"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testenv/futex"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/sync"
)

// waitables are the things that a process can sleep on.
type waitables struct {
	s       *segment.Segment
	numbers *queue.Queue[uint64]
	blobs   *queue.Queue[[]byte]
	mutex   *sync.Mutex
	event   *sync.Event
	flag    *atomic.Bool
	held    *queue.Delivery[uint64]
}

func openWaitables(s *segment.Segment) *waitables {
	return &waitables{
		s:       s,
		numbers: env.Must(queue.Open[uint64](s, "numbers", queue.WithLimit(1))),
		blobs:   env.Must(queue.Open[[]byte](s, "blobs", queue.WithLimit(1))),
		mutex:   theMutex(s), event: named[sync.Event](s, "event"), flag: named[atomic.Bool](s, "flag"),
	}
}

func (w *waitables) push() error      { return w.numbers.Push(forever, 1) }
func (w *waitables) pop() error       { return env.Err(w.numbers.Pop(forever)) }
func (w *waitables) tryPop() error    { return env.Err(w.numbers.TryPop()) }
func (w *waitables) closeSend() error { return w.numbers.CloseSend() }
func (w *waitables) pushBlob() error  { return w.blobs.Push(forever, []byte("small")) }
func (w *waitables) pushLarge() error { return w.blobs.Push(forever, make([]byte, 200*env.KiB)) }
func (w *waitables) popBlob() error   { return env.Err(w.blobs.Pop(forever)) }
func (w *waitables) ack() error       { return w.held.Ack() }
func (w *waitables) nack() error      { return w.held.Nack() }
func (w *waitables) lock() error      { return env.Err(w.mutex.Lock(forever, w.s)) }
func (w *waitables) unlock() error    { return w.mutex.Unlock(w.s) }
func (w *waitables) await() error     { return w.event.Wait(forever, w.s, w.flag.Load) }

func (w *waitables) receive() (err error) {
	w.held, err = w.numbers.Receive(forever)
	return err
}

func (w *waitables) notify() error {
	w.flag.Store(true)
	w.event.Notify(w.s)
	return nil
}

type call = func(*waitables) error

// wakeUps are named for the call that wakes.
var wakeUps = func() map[string]wakeUp {
	type w = waitables
	return map[string]wakeUp{
		"Push":                 {sleep: (*w).pop, wake: (*w).push},
		"Push of bytes":        {sleep: (*w).popBlob, wake: (*w).pushBlob},
		"Push of a large one":  {sleep: (*w).popBlob, wake: (*w).pushLarge},
		"first Pop":            {before: []call{(*w).push}, sleep: (*w).push, wake: (*w).pop},
		"later Pop":            {before: []call{(*w).push, (*w).pop, (*w).push}, sleep: (*w).push, wake: (*w).pop},
		"later TryPop":         {before: []call{(*w).push, (*w).pop, (*w).push}, sleep: (*w).push, wake: (*w).tryPop},
		"later Pop of bytes":   {before: []call{(*w).pushBlob, (*w).popBlob, (*w).pushBlob}, sleep: (*w).pushBlob, wake: (*w).popBlob},
		"Ack":                  {before: []call{(*w).push, (*w).receive}, sleep: (*w).push, wake: (*w).ack},
		"last Ack":             {before: []call{(*w).push, (*w).receive, (*w).closeSend}, sleep: (*w).pop, wake: (*w).ack, want: io.EOF},
		"Nack":                 {before: []call{(*w).push, (*w).receive}, sleep: (*w).receive, wake: (*w).nack},
		"CloseSend, consumers": {sleep: (*w).pop, wake: (*w).closeSend, want: io.EOF},
		"CloseSend, producers": {before: []call{(*w).push}, sleep: (*w).push, wake: (*w).closeSend, want: queue.ErrSendClosed},
		"Unlock":               {before: []call{(*w).lock}, sleep: (*w).lock, wake: (*w).unlock},
		"Notify":               {sleep: (*w).await, wake: (*w).notify},
	}
}()

type wakeUp struct {
	before      []call // the child's, before the parent sleeps
	sleep, wake call
	want        error // from sleep
}

var waker = env.NewRole("waker", func(args []string) {
	w, c := openWaitables(testseg.Inherited(0)), wakeUps[args[0]]
	for _, prepare := range c.before {
		env.Check(prepare(w))
	}
	if err := errors.Join(env.Err(futex.Sleepers()), futex.DieAtWake()); err != nil {
		env.ChildLacks("seccomp filters, and /proc/self/syscall", err)
	}
	env.Say("ready")
	env.Await()
	env.Check(c.wake(w))
})

func newWaitables(t *testing.T) *waitables { return openWaitables(testseg.New(t, env.MiB)) }

func awaitKernelSleep(t env.Reporter) {
	env.Eventually(t, "the waiter sleeps in the kernel", func() bool { return env.Must(futex.Sleepers()) > 0 })
}

// finish verifies and closes the segment.
func (w *waitables) finish(t *testing.T) {
	testseg.Rest(t, w.s)
	env.OK(t, w.s.Close())
	env.Eventually(t, "no sleeper is left to mislead the next case", func() bool { return env.Must(futex.Sleepers()) == 0 })
}

func (w *waitables) killAtWake(t *testing.T, name string) {
	c := wakeUps[name]
	child := waker.Start(t, w.s, name).Expect("ready")
	returned := env.Go(func() error { return c.sleep(w) })
	awaitKernelSleep(t)
	child.Resume()
	child.DiesAtWake()
	env.Is(t, returned(), c.want)
	w.finish(t)
}

func TestProducerKilledBetweenPublishAndWake(t *testing.T) { newWaitables(t).killAtWake(t, "Push") }

func TestKilledJustBeforeAnyWakeUp(t *testing.T) {
	for name := range wakeUps {
		t.Run(name, func(t *testing.T) { newWaitables(t).killAtWake(t, name) })
	}
}
