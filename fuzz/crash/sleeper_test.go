//go:build !sim

package crash_test

// In these cases it is a sleeper that dies.

import (
	"errors"
	"testing"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testenv/futex"
	"github.com/casement/casement/internal/testing/testseg"
)

// announceSleep says "asleep" once this child sleeps in the kernel.
func announceSleep() {
	if _, err := futex.Sleepers(); err != nil {
		env.ChildLacks("/proc/self/syscall", err)
	}
	awaitKernelSleep(env.Panicking{})
	env.Say("asleep")
}

var sleeper = env.NewRole("sleeper", func([]string) {
	w := openWaitables(testseg.Inherited(0))
	go announceSleep()
	env.Check(w.receive())
	env.Say("received")
	env.Await()
})

// A dead sleeper costs one needless wake-up, and the next sleeper is woken as usual.
func TestSleepingConsumerKilled(t *testing.T) {
	w := newWaitables(t)
	sleeper.Start(t, w.s).Expect("asleep").Kill()
	env.OK(t, errors.Join(w.push(), w.pop()))

	quiet := waker.Start(t, w.s, "Push").Expect("ready")
	quiet.Resume()
	quiet.Wait() // a wake-up would have killed it
	env.OK(t, w.pop())

	w.killAtWake(t, "Push")
}

// wakeUpThief stands for a consumer that is killed between its wake-up and its look at the
// queue, which is too short a time to hit. It sleeps where consumers do, and never looks.
var wakeUpThief = env.NewRole("wake-up-thief", func([]string) {
	const arrivalsAt = 16 // in a queue's body, by docs/format.md
	a := object.Of(testseg.Inherited(0))
	var word *shm.Counter
	env.Check(a.Directory.Use(object.Spec{Name: "numbers"}, func(e object.Entry) error {
		word = shm.At[shm.Counter](a.Segment.Mem, e.Body(arrivalsAt+shm.WordSize)+arrivalsAt)
		return nil
	}))
	go announceSleep()
	sys.FutexWait(word.Futex(), uint32(word.Load()), 2*env.Patience)
	env.Say("woken")
	env.Await()
})

func TestConsumerKilledJustAfterItsWakeUp(t *testing.T) {
	t.Run("before it looks", func(t *testing.T) {
		w := newWaitables(t)
		thief := wakeUpThief.Start(t, w.s).Expect("asleep") // the longest sleeper is the one woken
		received := env.Go(w.receive)
		awaitKernelSleep(t)
		env.OK(t, w.push())
		thief.Expect("woken").Kill()
		env.OK(t, received())
		env.Equal(t, "attempts", w.held.Attempts(), 1)
		w.finish(t)
	})
	t.Run("with the message", func(t *testing.T) {
		w := newWaitables(t)
		victim := sleeper.Start(t, w.s).Expect("asleep")
		env.OK(t, w.push())
		victim.Expect("received")
		received := env.Go(w.receive)
		awaitKernelSleep(t)
		victim.Kill()
		env.OK(t, received())
		env.Equal(t, "attempts", w.held.Attempts(), 2)
		w.finish(t)
	})
}
