//go:build sim

package upgrade_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	isegment "github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/internal/testing/sim"
	"github.com/casement/casement/internal/testing/simtest"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/upgrade"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
)

// root is the sample's named value.
type root struct {
	Block offptr.Slice[byte]
	_     [9000]byte
}

// trial is one run on a copy of the small sample.
type trial struct {
	*sim.World
	file  *os.File
	marks []int // the bytes of the loose block that peers have set
}

func scenario(name string, stages int, cast func(*trial)) simtest.Custom {
	return simtest.Custom{Name: "upgrade/" + name, Run: func(w *sim.World) {
		t := &trial{World: w, file: upgrade.Small.InMemory()}
		defer t.file.Close()
		upgrade.Advance(t.file, stages)
		cast(t)
		w.Race()
		w.Peer("verifier").Do(t.verify)
	}}
}

func (t *trial) must(err error) {
	if err != nil {
		t.Failf("%v", err)
	}
}

func (t *trial) block(s *segment.Segment) []byte {
	p, err := offptr.Lookup[root](s, "root")
	t.must(err)
	return p.Deref(s).Block.Deref(s)
}

// mayRefuse reports whether an error is the excuse that a stopped peer, or an old one, gives.
func (t *trial) mayRefuse(err error, besideOld bool) bool {
	return errors.Is(err, segment.ErrBusy) && t.Stopped() || errors.Is(err, segment.ErrVersion) && besideOld
}

// opener adds a peer that opens the segment and leaves a mark, which a second upgrade would lose.
func (t *trial) opener(name string, besideOld bool) {
	p := t.Peer(name)
	p.Go(sim.AtOnce, func() {
		s, err := segment.FromFile(t.file)
		if t.mayRefuse(err, besideOld) {
			return
		}
		t.must(err)
		t.block(s)[100+p.Index] = 1
		t.marks = append(t.marks, 100+p.Index)
	})
}

func (t *trial) looker() {
	t.Peer("looker").Go(sim.AtOnce, func() {
		s, _, err := upgrade.Look(fmt.Sprint("/proc/self/fd/", t.file.Fd()), isegment.Config{})
		if !t.mayRefuse(err, false) {
			t.must(err)
			s.Release()
		}
	})
}

// joiner takes the steps by which a process of format 1 joins, and then leaves a mark.
type joiner struct {
	*trial
	file *sys.File
	mem  shm.Memory
	id   uint64 // zero if it has given up
}

const (
	versionAt    = 8
	serialAt     = 128
	secondSlotAt = 36864 + 48
)

func (j *joiner) word(at shm.Offset) *shm.Counter { return shm.At[shm.Counter](j.mem, at) }

func (j *joiner) takeID() {
	j.file = env.Must(sys.Reopen(j.trial.file))
	j.mem = env.Must(j.file.Map(0, shm.Size(len(upgrade.Small()))))
	if j.word(versionAt).Load() != 1 || j.word(secondSlotAt).Load() != 0 {
		return
	}
	if serial := j.word(serialAt).Add(1); serial < 1<<50 {
		j.id = serial<<12 | 1
	}
}

func (j *joiner) takeSlot() {
	defer j.file.Close()
	defer func() { _ = sys.Unmap(j.mem) }()
	if j.id == 0 || j.file.SetLock(j.id, true) != nil || !j.word(secondSlotAt).CompareAndSwap(0, j.id) {
		return
	}
	const mark = 99
	shm.Copy(j.mem.Bytes(shm.Offset(bytes.Index(upgrade.Small(), []byte("loose"))+mark), 1), []byte{1})
	j.marks = append(j.marks, mark)
	if version := j.word(versionAt).Load(); version != 1 {
		j.Failf("a process of format 1 is attached to version %#x", version)
	}
}

func (t *trial) verify() {
	s, err := segment.FromFile(t.file)
	t.must(err)
	t.Mark()
	t.must(s.Check())
	block := t.block(s)
	isLost := func(mark int) bool { return block[mark] != 1 }
	if string(block[:5]) != "loose" || slices.ContainsFunc(t.marks, isLost) {
		t.Failf("the loose block has changed, or lost one of the marks %v", t.marks)
	}
	q, err := queue.Lookup[string](s, "queue")
	t.must(err)
	l, err := list.Lookup[int, string](s, "list")
	t.must(err)
	held, err := q.TryReceive()
	t.must(err)
	const want = "held 2 waiting <nil> | one true <nil> | 1048576"
	waiting, err := q.TryPop()
	one, found, listErr := l.Load(1)
	got := fmt.Sprintf("%s %d %s %v | %s %v %v | %d", held.Value(), held.Attempts(), waiting, err, one, found, listErr, env.Must(t.file.Stat()).Size())
	if got != want {
		t.Failf("the contents and the length are %q, not %q", got, want)
	}
}

func TestSim(t *testing.T) {
	two := func(t *trial) {
		t.opener("a", false)
		t.opener("b", false)
	}
	simtest.Run(t,
		scenario("two", 0, two),
		scenario("resume", 1, func(t *trial) {
			t.opener("a", false)
			t.looker()
		}),
		scenario("joiner", 0, func(t *trial) {
			j := joiner{trial: t}
			t.Peer("old").Go(sim.AtOnce, func() {
				j.takeID()
				j.takeSlot()
			})
			t.opener("a", true)
		}),
		scenario("late-joiner", 0, func(t *trial) { // who has been stopped half-way until the upgrader's death
			j, old := joiner{trial: t}, t.Peer("old")
			old.Do(j.takeID)
			old.Go(sim.AfterKill, j.takeSlot)
			t.opener("a", true)
		}),
	)
}
