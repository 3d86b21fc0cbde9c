//go:build !sim

package crash_test

import (
	"errors"
	"runtime"
	"runtime/pprof"
	"strconv"
	"testing"

	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/topic"
)

// listener runs in a process of its own, whose threads are all its own.
var listener = env.NewRole("listener", func(args []string) {
	var t env.Panicking
	runtime.GOMAXPROCS(2)
	s, queues, handles := env.Must(segment.Anonymous(env.GiB)), make([]*queue.Queue[int], 1000), env.Must(strconv.Atoi(args[0]))
	for i := range queues {
		queues[i] = env.Must(queue.Open[int](s, strconv.Itoa(i)))
	}
	received := env.Go(func() error {
		_, _, err := queue.ReceiveAny(forever, queues...)
		return err
	})
	heard := env.Together(handles, func(int) error {
		_, _, err := env.Must(env.Must(topic.Open[int](s, "news")).Subscribe(topic.Oldest)).Next(forever)
		return err
	})
	env.AwaitSleepers(t, len(queues)+handles)
	env.OK(t, queues[777].TryPush(1))
	env.OK(t, env.Must(topic.Open[int](s, "news")).Publish(1))
	env.OK(t, received())
	env.OK(t, heard())
	threads := pprof.Lookup("threadcreate").Count()
	env.Require(threads < 64+2*runtime.NumCPU(), "the waiters took %d threads", threads)
})

func TestWaitsOnManyQueuesAndHandlesShareThreads(t *testing.T) {
	if !sys.CanWaitForAny() {
		env.Lacks(t, "futex_waitv", errors.ErrUnsupported)
	}
	listener.Start(t, nil, strconv.Itoa(env.Scale(3000, 300))).Wait()
}
