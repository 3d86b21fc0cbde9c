//go:build !sim && linux

package compat_test

// testdata/release3.segment.gz has format 2, with every kind of object. It has the second sample's contents and what
// the third release added, left by three processes that died. Two of them died in a transaction: one just before the
// commit took effect, and one just after. testdata/release3.types.segment.gz is the first sample in format 2.
// Neither file is ever rewritten.

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/sync"
	"github.com/casement/casement/txn"
)

// counter keeps one number in each kind of object that a transaction can change.
type counter struct {
	queue   *queue.Queue[int]
	topic   *topic.Topic[int]
	hashed  *hashmap.Map[string, int]
	ordered *skiplist.Map[string, int]
}

func openCounter(s *segment.Segment, name string) counter {
	return counter{
		env.Must(queue.Open[int](s, name+" queue")),
		env.Must(topic.Open[int](s, name+" topic", topic.WithRetention(keptAtLeast))),
		env.Must(hashmap.Open[string, int](s, name+" map")),
		env.Must(skiplist.Open[string, int](s, name+" skiplist")),
	}
}

func (c counter) set(tx *txn.Tx, n int) error {
	return errors.Join(c.queue.In(tx).Push(n), c.topic.In(tx).Publish(n), c.hashed.In(tx).Store("n", n), c.ordered.In(tx).Store("n", n))
}

// increment acknowledges the queue's one message, and sets the next number. It returns that message.
func (c counter) increment(s *segment.Segment) *queue.Delivery[int] {
	d := env.Must(c.queue.TryReceive())
	env.Check(txn.Do(context.Background(), s, func(tx *txn.Tx) error { return errors.Join(d.AckIn(tx), c.set(tx, d.Value()+1)) }))
	return d
}

var counting = env.NewRole("counting", func(args []string) {
	s := env.Must(segment.Open(args[0]))
	c := openCounter(s, args[1])
	env.Check(txn.Do(context.Background(), s, func(tx *txn.Tx) error { return c.set(tx, 0) }))
	c.increment(s)
	env.Say("counting")
	for {
		c.increment(s)
	}
})

// From docs/format.md, "Commits".
const (
	statusesAt, statusCount, statusStride = 1024, 48, 64
	phaseUndecided, phaseCommitted        = 1, 2
	phaseMask                             = 3
	jointInRecord                         = 72
)

// statusIn returns a shared status that is in this phase, as its parts name it, or zero.
func statusIn(image []byte, phase uint64) uint64 {
	for i := range statusCount {
		if status := binary.LittleEndian.Uint64(image[statusesAt+i*statusStride:]); status&phaseMask == phase {
			return status&^phaseMask | phaseUndecided
		}
	}
	return 0
}

// hasStagedCommit reports whether a commit in this phase has staged words in at least two objects.
func hasStagedCommit(image []byte, phase uint64) bool {
	status, records := statusIn(image, phase), map[uint64]bool{}
	for at := 0; at < len(image) && status != 0; at += 8 {
		word := binary.LittleEndian.Uint64(image[at:])
		joint := (word&(1<<36-1))*16 + jointInRecord
		if word>>63 == 1 && joint+8 <= uint64(len(image)) && binary.LittleEndian.Uint64(image[joint:]) == status {
			records[joint] = true
		}
	}
	return len(records) >= 2
}

func hasBothCommits(image []byte) bool {
	return hasStagedCommit(image, phaseCommitted) && hasStagedCommit(image, phaseUndecided)
}

// imageInCommits returns the image of a segment in which two processes that count have been stopped in their commits.
func imageInCommits(t *testing.T, path string) []byte {
	start := func(name string) int {
		pid := counting.Start(t, nil, path, name).Expect("counting").Cmd.Process.Pid
		stop(t, pid)
		return pid
	}
	committed, undecided := start("committed"), start("undecided")
	for {
		stopInCommit(t, path, committed, phaseCommitted)
		stopInCommit(t, path, undecided, phaseUndecided)
		if image := stableImage(path); hasBothCommits(image) { // a patrol in the background may have ended one
			return image
		}
	}
}

func stop(t *testing.T, pid int) {
	var status unix.WaitStatus
	env.OK(t, unix.Kill(pid, unix.SIGSTOP))
	env.Must(unix.Wait4(pid, &status, unix.WUNTRACED, nil))
	env.Equal(t, "the process has stopped", status.Stopped(), true)
}

// stopInCommit lets a stopped process run for a moment, again and again, until it stops with its commit in this phase.
func stopInCommit(t *testing.T, path string, pid int, phase uint64) {
	f := env.Must(os.Open(path))
	defer f.Close()
	start := make([]byte, statusesAt+statusCount*statusStride)
	for {
		env.OK(t, unix.Kill(pid, unix.SIGCONT))
		time.Sleep(100 * time.Microsecond)
		stop(t, pid)
		env.Must(f.ReadAt(start, 0))
		if statusIn(start, phase) != 0 && hasStagedCommit(env.Must(os.ReadFile(path)), phase) {
			return
		}
	}
}

type guarded struct {
	Mutex sync.Mutex
	Event sync.Event
	Loose offptr.Slice[byte]
}

const (
	mailMaxBytes = 64 << 10
	reminders    = 300 // enough delayed messages for several leaves
)

func buildThird(t *testing.T) []byte {
	return buildAdded(t, func(s *segment.Segment, path string) []byte {
		ctx := t.Context()
		g := env.Must(offptr.Named[guarded](s, "guarded", nil)).Deref(s)
		g.Loose = env.Must(offptr.MakeSlice[byte](s, len(tailText)))
		copy(g.Loose.Deref(s), tailText)
		env.Must(g.Mutex.Lock(ctx, s))

		permits := env.Must(sync.OpenSemaphore(s, "permits", 3))
		held := []any{env.Must(permits.Acquire(ctx)), env.Must(permits.Acquire(ctx))}
		defer runtime.KeepAlive(&held)

		mail := env.Must(queue.Open[string](s, "mail", queue.WithMaxBytes(mailMaxBytes)))
		env.Must(mail.PushBatch(ctx, []string{"held", "failed", "postponed"}))
		held = append(held, env.Must(mail.Receive(ctx)))
		failed, postponed := env.Must(mail.Receive(ctx)), env.Must(mail.Receive(ctx))
		env.OK(t, errors.Join(failed.Fail(errors.New("mailbox full")), postponed.Postpone(century)))

		later := env.Must(queue.Open[int](s, "later"))
		for n := range reminders {
			env.OK(t, later.PushAfter(ctx, n, century+time.Duration(n)*time.Hour))
		}
		env.OK(t, later.PushAfter(ctx, -1, time.Millisecond))

		return imageInCommits(t, path)
	})
}

func checkThird(t *testing.T, image []byte) {
	env.Equal(t, "it has both unfinished commits", hasBothCommits(image), true)
	path := filepath.Join(t.TempDir(), "copy")
	env.OK(t, os.WriteFile(path, image, 0o600))
	s := testseg.Keep(t, env.Must(segment.Open(path)))
	env.OK(t, s.Check())

	openAdded(s).check(t, s)
	checkCounter(t, s, "committed", 1) // the message is the one that the commit pushed
	checkCounter(t, s, "undecided", 2) // the message is the one that the dead process held
	checkMail(t, s)

	g := env.Must(offptr.Lookup[guarded](s, "guarded")).Deref(s)
	env.Equal(t, "the mutex's owner died", env.Must(g.Mutex.Lock(t.Context(), s)), true)
	env.Equal(t, "the loose block", string(g.Loose.Deref(s)), tailText)
	env.OK(t, offptr.FreeSlice(s, g.Loose))

	permits := env.Must(sync.OpenSemaphore(s, "permits", 0))
	var held []*sync.Permit
	for range 3 {
		held = append(held, env.Must(permits.Acquire(env.Context(t))))
	}
	fourth, _ := permits.TryAcquire()
	env.Equal(t, "a fourth permit", fourth, nil)
	env.OK(t, errors.Join(held[0].Release(), s.Check(), s.Close()))
	requireRemovable(t, path)
}

func checkCounter(t *testing.T, s *segment.Segment, name string, attempts int) {
	c := openCounter(s, name)
	env.OK(t, s.Recover())
	numbers := func() []int {
		latest, _, err := env.Must(c.topic.Subscribe(topic.Latest)).TryNext()
		env.OK(t, err)
		_, hashed := formatContents(t, c.hashed)
		_, ordered := formatContents(t, c.ordered)
		return []int{latest, hashed["n"], ordered["n"], env.Must(c.queue.Len())}
	}
	before, d := numbers(), c.increment(s)
	n := d.Value()
	formatSame(t, name, before, []int{n, n, n, 1})
	env.Equal(t, name+": attempts", d.Attempts(), attempts)
	formatSame(t, name+", incremented", numbers(), []int{n + 1, n + 1, n + 1, 1})
}

func checkMail(t *testing.T, s *segment.Segment) {
	mail, later := env.Must(queue.Lookup[string](s, "mail")), env.Must(queue.Lookup[int](s, "later"))
	histories := map[string]string{}
	for range 2 {
		d := env.Must(mail.Receive(env.Context(t)))
		histories[d.Value()] = fmt.Sprintf("%d %d %s", d.Attempts(), d.Failures(), d.LastError())
		env.OK(t, d.Ack())
	}
	want := map[string]string{"held": "2 0 the process that held the message died", "failed": "2 1 mailbox full"}
	formatSame(t, "attempts, failures and last errors", histories, want)
	env.Is(t, env.Err(mail.TryPop()), queue.ErrEmpty)
	env.Equal(t, "postponed messages", env.Must(mail.Len()), 1)
	env.Is(t, mail.TryPush(strings.Repeat("x", 2*mailMaxBytes)), segment.ErrNeverFits)

	env.Equal(t, "the message that has come due", env.Must(later.Pop(env.Context(t))), -1)
	env.Is(t, env.Err(later.TryPop()), queue.ErrEmpty)
	env.Equal(t, "delayed messages", env.Must(later.Len()), reminders)
}

func TestThirdSample(t *testing.T) { checkThird(t, readSample("testdata/release3.segment.gz")) }

func TestThirdSampleOfTypes(t *testing.T) {
	formatCheck(t, readSample("testdata/release3.types.segment.gz"), 1)
}

// If this passes and TestThirdSample fails, the format has changed.
func TestThirdSampleOfThisRelease(t *testing.T) {
	image := buildThird(t)
	checkThird(t, image)
	storeSample(t, image)
}
