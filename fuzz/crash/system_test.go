//go:build !sim

package crash_test

// What users of shared memory run into in containers, under load, and between releases.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/sync"
)

var contained = env.NewRole("contained", func(args []string) {
	s := testseg.Inherited(0)
	mutex := named[sync.Mutex](s, args[0])
	env.Must(mutex.Lock(forever, s))
	d := env.Must(numbers(s).Receive(forever))
	env.Say("pid", os.Getpid())
	env.Await()
	env.Check(errors.Join(d.Ack(), mutex.Unlock(s)))
})

func TestPeersArePID1AndOneIsAZombie(t *testing.T) {
	s := testseg.New(t, env.MiB)
	q := numbers(s)
	var peers [2]*env.Child
	for i, name := range []string{"dies", "lives"} {
		env.OK(t, q.TryPush(uint64(i)))
		peers[i] = contained.Command(t, []env.Shared{s}, name)
		peers[i].Cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWPID
		peers[i].Start().Expect("pid 1")
	}
	peers[0].Zombify()
	env.OK(t, receiveOne(t, q, 0)())
	env.Equal(t, "ownerDied", env.Must(named[sync.Mutex](s, "dies").Lock(env.Context(t), s)), true)

	env.Equal(t, "peers", len(testseg.Rest(t, s).Peers), 2)
	env.Equal(t, "error", env.Err(q.TryPop()), queue.ErrEmpty)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond) // a waiter asks about the owner before it sleeps
	defer cancel()
	env.Is(t, env.Err(named[sync.Mutex](s, "lives").Lock(ctx, s)), context.DeadlineExceeded)
	peers[1].Resume()
	peers[1].Wait()
	env.Equal(t, "length", env.Must(q.Len()), 0)
}

// mountShared gives a child that has a mount namespace of its own a /dev/shm of its own.
func mountShared(size int) {
	if err := unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "size="+strconv.Itoa(size)); err != nil {
		env.ChildLacks("root, to mount a private /dev/shm", err)
	}
}

func startUnshared(t *testing.T, role env.Role, args ...string) *env.Child {
	c := role.Command(t, nil, args...)
	c.Cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWNS
	return c.Start()
}

var cramped = env.NewRole("cramped", func([]string) {
	var t env.Panicking
	mountShared(8 * env.MiB)
	s := env.Must(segment.Create("cramped", 64*env.GiB))
	env.Is(t, env.Err(offptr.MakeSlice[byte](s, 9*env.MiB)), segment.ErrNoSpace, "9437184 bytes", `"cramped"`, "file system")
	q, hash := env.Must(queue.Open[[]byte](s, "q")), env.Must(hashmap.Open[int, int](s, "map"))
	n, err := 0, error(nil)
	for ; err == nil; n++ {
		err = q.TryPush(env.Pattern(uint64(n), 3000))
	}
	env.Is(t, err, segment.ErrNoSpace, "bytes needed", `"cramped"`, `"q"`, "file system")
	env.Equal(t, "most of the room was used", n*3000 > 6*env.MiB, true)
	for key := 0; hash.Store(key, key) == nil; {
		key++
	}
	testseg.Fill(t, s)
	env.Is(t, os.WriteFile("/dev/shm/rest", make([]byte, env.MiB), 0o600), syscall.ENOSPC)

	env.Is(t, env.Err(segment.Create("another", env.MiB)), segment.ErrNoSpace, "file system")
	env.Is(t, env.Err(segment.Open("another")), fs.ErrNotExist)
	late := env.Must(segment.Open("cramped"))
	testseg.Rest(t, late, s)
	q = env.Must(queue.Open[[]byte](late, "q"))
	for i := range n - 1 {
		d := env.Must(q.TryReceive())
		env.Same(t, "message", d.Value(), env.Pattern(uint64(i), 3000))
		env.OK(t, d.Ack())
	}
	env.OK(t, q.TryPush(make([]byte, env.MiB)))
})

func TestSharedMemoryIsSmallAndFills(t *testing.T) { startUnshared(t, cramped).Wait() }

var visitor = env.NewRole("visitor", func(args []string) {
	env.Check(numbers(env.Must(segment.Open(args[0]))).TryPush(2))
})

func TestUserExitsOrFailsToAttach(t *testing.T) {
	name := testseg.Name(t)
	s := env.Must(segment.Create(name, env.MiB))
	env.OK(t, errors.Join(numbers(s).TryPush(1), s.Close()))
	before := env.Must(os.ReadFile("/dev/shm/" + name))
	env.Is(t, env.Err(segment.Open(name, segment.WithPlacement(segment.RequireSymmetric))), segment.ErrNotSymmetric)
	env.Is(t, env.Err(segment.Create(name, env.MiB)), fs.ErrExist)
	env.Same(t, "the file", env.Must(os.ReadFile("/dev/shm/"+name)), before)

	visitor.Start(t, nil, name).Wait()
	s = testseg.Keep(t, env.Must(segment.Open(name)))
	got := make([]uint64, 3)
	env.Same(t, "messages", got[:env.Must(numbers(s).PopBatch(t.Context(), got))], []uint64{1, 2})
	env.Equal(t, "peers", len(testseg.Rest(t, s).Peers), 1)
}

var anonymousJob = env.NewRole("anonymous-job", func([]string) {
	s := env.Must(segment.Anonymous(env.GiB))
	env.Check(numbers(s).TryPush(1))
	env.Say(env.Must(s.File()).Fd())
	env.Await()
})

func TestEveryProcessOfAJobKilled(t *testing.T) {
	c := anonymousJob.Start(t, nil)
	file := env.Must(os.OpenFile(fmt.Sprintf("/proc/%d/fd/%s", c.Cmd.Process.Pid, c.Line()), os.O_RDWR, 0))
	defer file.Close()
	c.Kill()
	// With no name, the file lasts only as long as a descriptor or a mapping, and ours is the last.
	env.Equal(t, "names", env.Must(file.Stat()).Sys().(*syscall.Stat_t).Nlink, 0)
	s := testseg.Keep(t, env.Must(segment.FromFile(file)))
	env.Equal(t, "peers", len(testseg.Rest(t, s).Peers), 1)
}

func TestAnotherVersionOrSwappedFields(t *testing.T) {
	name := testseg.Name(t)
	s := testseg.Keep(t, env.Must(segment.Create(name, env.MiB)))
	env.Must(queue.Open[struct{ Price, Amount int64 }](s, "orders"))
	env.Is(t, env.Err(queue.Open[struct{ Amount, Price int64 }](s, "orders")), segment.ErrTypeMismatch, `"orders"`, "Price", "Amount")

	f := env.Must(s.File())
	defer f.Close()
	env.Must(f.WriteAt([]byte{9}, 8))
	env.Is(t, env.Err(segment.Open(name)), segment.ErrVersion, "version 9", "version 2")
}

func TestSegmentIsFullAndStatsNamesTheCulprit(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	q := numbers(s)
	for n := range uint64(hoard) {
		env.OK(t, q.TryPush(n))
	}
	c := hoarder.Start(t, s).Expect("holding")
	cache := env.Must(hashmap.Open[int, [200]byte](s, "forgotten cache"))
	keys := 0
	for cache.Store(keys, [200]byte{}) == nil {
		keys++
	}
	stats := env.Must(s.Stats())
	largest := slices.MaxFunc(stats.Objects, func(a, b segment.ObjectStats) int { return int(a.Bytes - b.Bytes) })
	if largest.Name != "forgotten cache" || largest.Len != keys || largest.Bytes < 3*env.MiB {
		t.Errorf("the largest object is %+v", largest)
	}
	holder := slices.MaxFunc(stats.Peers, func(a, b segment.PeerStats) int { return a.Unacked - b.Unacked })
	holder.Bytes = 0
	env.Same(t, "the holder", holder, segment.PeerStats{PID: c.Cmd.Process.Pid, Program: "hoarder", Open: []string{"numbers"}, Unacked: hoard})
}

func cpuTime() time.Duration {
	var usage unix.Rusage
	env.Check(unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// crowd runs in a process of its own, whose threads and CPU time are all its own.
var crowd = env.NewRole("crowd", func(args []string) {
	var t env.Panicking
	s, n := env.Must(segment.Anonymous(16*env.MiB)), env.Must(strconv.Atoi(args[0]))
	q, mutex, event := numbers(s), theMutex(s), named[sync.Event](s, "event")
	env.Must(mutex.Lock(forever, s))
	ctx, cancel := context.WithCancel(forever)
	var sum atomic.Uint64
	ended := env.Together(3*n, func(i int) (err error) {
		switch i % 3 {
		case 0:
			var v uint64
			v, err = q.Pop(ctx)
			sum.Add(v)
		case 1:
			_, err = mutex.Lock(ctx, s)
		case 2:
			err = event.Wait(ctx, s, func() bool { return false })
		}
		if errors.Is(err, context.Canceled) || i%3 == 0 && err == nil {
			return nil
		}
		return fmt.Errorf("waiter %d: %w", i, errors.Join(err, errors.New("it was not cancelled")))
	})
	env.AwaitSleepers(t, 3*n)
	env.Eventually(t, "the waiters use next to no CPU", func() bool {
		const window = 200 * time.Millisecond
		before := cpuTime()
		time.Sleep(window)
		return cpuTime()-before < window/10
	})
	for i := range n {
		env.OK(t, q.TryPush(1))
		if i == n/2 {
			go cancel()
		}
	}
	env.OK(t, ended())
	cancel()
	env.Equal(t, "messages taken or left", int(sum.Load())+env.Must(q.Len()), n)
	threads := pprof.Lookup("threadcreate").Count()
	env.Require(threads < 50+2*runtime.NumCPU(), "%d waiters took %d threads", 3*n, threads)
})

func TestThousandsOfGoroutinesWaitAndAreCancelled(t *testing.T) {
	crowd.Start(t, nil, strconv.Itoa(env.Scale(4000, 300))).Wait()
}

// It is the race detector that judges this one.
func TestGoDataHandedOver(t *testing.T) {
	const rounds = 500
	s := testseg.New(t, env.MiB)
	sides := []*segment.Segment{s, testseg.Attach(t, s)}
	counter, parcels := 0, make([]int, rounds)
	env.OK(t, env.Together(4, func(i int) error {
		s := sides[i%2]
		mutex := theMutex(s)
		for range rounds {
			env.Must(mutex.Lock(t.Context(), s))
			counter++
			env.Check(mutex.Unlock(s))
		}
		return nil
	})())
	env.Equal(t, "counter", counter, 4*rounds)

	from, to := numbers(sides[0]), numbers(sides[1])
	sent := env.Go(func() error {
		for i := range parcels {
			parcels[i] = i + 1
			env.Check(from.Push(t.Context(), uint64(i)))
		}
		return nil
	})
	for i := range parcels {
		env.Equal(t, "parcel", parcels[env.Must(to.Pop(env.Context(t)))], i+1)
	}
	env.OK(t, sent())
}
