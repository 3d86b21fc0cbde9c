//go:build sim

package segment_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/casement/casement/internal/object"
	isegment "github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/testing/sim"
	"github.com/casement/casement/internal/testing/simtest"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/txn"
)

// pauseTrial is one run in which leaders pause a segment that others use.
type pauseTrial struct {
	*sim.World
	file    *os.File
	leaders []*sim.Peer
	backup  []byte // nil unless one has been made
}

func pauseScenario(name string, cast func(*pauseTrial)) simtest.Custom {
	return simtest.Custom{Name: "pause/" + name, Run: func(w *sim.World) {
		t := &pauseTrial{World: w}
		w.Peer("creator").Do(func() {
			s := env.Must(segment.Anonymous(isegment.MinSize))
			t.file = env.Must(s.File())
			t.must(s.Close())
		})
		defer t.file.Close()
		cast(t)
		w.Race()
		w.Peer("verifier").Do(t.verify)
	}}
}

func (t *pauseTrial) must(err error) {
	if err != nil {
		t.Failf("%v", err)
	}
}

// process adds an attached process, and a thread of it that stands for its ticks and its participant.
func (t *pauseTrial) process(name string) (p *sim.Peer, s *segment.Segment) {
	p = t.Peer(name)
	p.Do(func() { s = env.Must(segment.FromFile(t.file)) })
	isCoordinating := func(coordinator *sim.Peer) bool {
		return !coordinator.Idle() && !coordinator.Dead() && !coordinator.Stopped()
	}
	p.Thread(name+"'s participant").Go(sim.AtOnce, func() {
		for isegment.Nap(); slices.ContainsFunc(t.leaders, isCoordinating); isegment.Nap() {
			object.Of(s).Segment.TakePart()
		}
	})
	return p, s
}

// coordinate adds a coordinator. It may fail only beside a process that is stopped, or after its own stop.
func (t *pauseTrial) coordinate(name string, backUp func(*segment.Segment) error) {
	p, s := t.process(name)
	t.leaders = append(t.leaders, p)
	p.Go(sim.AtOnce, func() {
		if err := backUp(s); !errors.Is(err, segment.ErrBusy) || !t.HasStopped() {
			t.must(err)
		}
	})
}

// watch lets the others run during a pause, and requires that they change nothing.
func (t *pauseTrial) watch(s *segment.Segment) error {
	var before, after []byte
	err := object.Of(s).Segment.WhilePaused(context.Background(), func(renew func() error) (err error) {
		t.Untraced(func() { before = testseg.Image(s) })
		for i := 0; i < 4 && err == nil; i++ { // for longer than a callback lingers
			err = renew()
			isegment.Nap()
		}
		t.Untraced(func() { after = testseg.Image(s) })
		return err
	})
	if err == nil && !bytes.Equal(before, after) {
		t.Failf("the segment has changed during a pause")
	}
	return err
}

func (t *pauseTrial) backUp(s *segment.Segment) error {
	var backup bytes.Buffer
	err := s.Backup(context.Background(), &backup)
	if err == nil {
		t.backup = backup.Bytes()
	}
	return err
}

// work adds a process that opens its objects, and then makes a call twice. It naps before each, and where it is told.
func (t *pauseTrial) work(open func(s *segment.Segment) (call func() error)) {
	p, s := t.process("worker")
	var call func() error
	p.Do(func() { call = open(s) })
	p.Go(sim.AtOnce, func() {
		for range 2 {
			isegment.Nap()
			t.Mark()
			t.must(call())
		}
	})
}

// linger is a callback that takes so long that a pause begins meanwhile.
func linger() {
	for range 3 {
		isegment.Nap()
	}
}

func update(s *segment.Segment) func() error {
	m := env.Must(hashmap.Open[int, int](s, "accounts"))
	return func() error {
		return env.Err(m.Update(0, func(int, bool) (int, hashmap.Op) { linger(); return 0, hashmap.Set }))
	}
}

func pushInPlace(s *segment.Segment) func() error {
	q := env.Must(queue.Open[[]byte](s, "frames"))
	return func() error {
		return queue.PushInPlace(context.Background(), q, 8, func([]byte) error { linger(); return nil })
	}
}

// transfer keeps the two accounts' sum at zero, and the second equal to the number of receipts.
func transfer(s *segment.Segment) func() error {
	m, q := env.Must(hashmap.Open[int, int](s, "accounts")), env.Must(queue.Open[int](s, "receipts"))
	return func() error {
		return txn.Do(context.Background(), s, func(tx *txn.Tx) error {
			n, _, err := m.In(tx).Load(1)
			err = errors.Join(err, q.In(tx).Push(n), m.In(tx).Store(1, n+1))
			linger()
			return errors.Join(err, m.In(tx).Store(0, -n-1))
		})
	}
}

func (t *pauseTrial) requireBalance(s *segment.Segment) {
	t.Mark()
	t.must(s.Check())
	m, q := env.Must(hashmap.Open[int, int](s, "accounts")), env.Must(queue.Open[int](s, "receipts"))
	debit, _, err := m.Load(0)
	credit, _, otherErr := m.Load(1)
	t.must(errors.Join(err, otherErr))
	if receipts := env.Must(q.Len()); debit != -credit || credit != receipts {
		t.Failf("the accounts have %d and %d, after %d transfers", debit, credit, receipts)
	}
}

// verify joins, which a dead coordinator's request must not prevent.
func (t *pauseTrial) verify() {
	t.requireBalance(env.Must(segment.FromFile(t.file)))
	if t.backup == nil {
		return
	}
	name := fmt.Sprint("casement-sim-restored-", os.Getpid())
	path, _ := simtest.SegmentPath(name)
	defer os.Remove(path)
	s, err := segment.Restore(name, 0, bytes.NewReader(t.backup))
	t.must(err)
	t.requireBalance(s)
}

func pauseScenarios() []simtest.Suite {
	watched := func(name string, open func(*segment.Segment) func() error) simtest.Suite {
		return pauseScenario(name, func(t *pauseTrial) {
			t.coordinate("coordinator", t.watch)
			t.work(open)
		})
	}
	return []simtest.Suite{
		watched("update", update),
		watched("in-place", pushInPlace),
		watched("transfer", transfer),
		pauseScenario("backup", func(t *pauseTrial) {
			t.coordinate("coordinator", t.backUp)
			t.work(transfer)
		}),
		pauseScenario("joiner", func(t *pauseTrial) {
			t.coordinate("coordinator", t.watch)
			t.Peer("joiner").Go(sim.AtOnce, func() {
				linger()
				s := env.Must(segment.FromFile(t.file))
				env.Must(queue.Open[int](s, "receipts"))
				t.must(s.Close())
			})
		}),
		pauseScenario("two-leaders", func(t *pauseTrial) {
			t.coordinate("first", t.watch)
			t.coordinate("second", func(s *segment.Segment) error {
				err := t.watch(s)
				return errors.Join(err, env.Err(queue.Open[int](s, "receipts")))
			})
		}),
	}
}
