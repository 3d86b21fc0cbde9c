//go:build sim

package fuzz_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/testing/sim"
	"github.com/casement/casement/segment"
)

// subject is a structure under test, with handles of type H and a model whose
// state is an S, zero when empty. sim_stack_test.go is the shortest example.
type subject[H any, S comparable] struct {
	name   string
	open   func(*segment.Segment) (H, error)
	close  func(H) error                // nil if it has no handles
	remove func(*segment.Segment) error // nil if drain leaves nothing
	// abandon takes back one loan from a peer that has gone. Only ops that count
	// client.loans need it.
	abandon func(s S, peer int) []S

	inspect op[H, S]   // optional: reads, and changes nothing
	drain   op[H, S]   // empties it
	churn   op[H, S]   // optional: allocates and frees, and does not make it grow
	random  []op[H, S] // what drawn programs are made of

	scenarios []scenario[H, S]
}

// scenario is a race between a few clients.
type scenario[H any, S comparable] struct {
	name   string
	before []op[H, S] // what each client does beforehand
	race   []op[H, S]
	dead   int  // so many more clients do their part beforehand, and are killed
	cold   bool // nobody attaches or opens until an op needs it
	full   bool // the heap is filled just before the race
	small  bool // small enough for every schedule with two preemptions
}

// aftermath says who deals with a death, and when.
type aftermath string

const (
	recovered aftermath = "recover" // a peer calls Recover at once
	ticked    aftermath = "ticks"   // the survivors finish unawares, and then only time passes
	reopened  aftermath = "reopen"  // a newcomer attaches and opens at once
	removed   aftermath = "remove"  // nobody opens the object again, and it is removed
)

// trial is one run of a scenario.
type trial[H any, S comparable] struct {
	subject   *subject[H, S]
	world     *sim.World
	history   history[S]
	clients   []*client[H, S]
	judge     *client[H, S] // takes no part in the race
	full      bool
	disturbed bool // a wake-up may rightly have been lost
	ballast   []heap.Block

	values int
	notes  []int // the subject's own
}

const firstReused = 128

// value returns a number from 1 to 254. Only a long churn gets one twice.
func (t *trial[H, S]) value() int {
	if t.values++; t.values > 254 {
		return firstReused + t.values%(255-firstReused)
	}
	return t.values
}

func (t *trial[H, S]) failf(format string, args ...any) {
	t.world.Failf("%s%v", fmt.Sprintf(format, args...), &t.history)
}

// blank is the file that every trial uses, which saves allocating its pages again.
var blank struct {
	file          *os.File
	memory, image []byte
}

func makeBlank() error {
	s, err := segment.Anonymous(core.MinSize)
	if err != nil {
		return err
	}
	if blank.file, err = s.File(); err != nil {
		return err
	}
	if err := s.Close(); err != nil {
		return err
	}
	blank.memory, err = unix.Mmap(int(blank.file.Fd()), 0, core.MinSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	blank.image = bytes.Clone(bytes.TrimRight(blank.memory, "\x00"))
	return err
}

func (sub *subject[H, S]) play(w *sim.World, sc scenario[H, S], after aftermath) {
	clear(blank.memory[copy(blank.memory, blank.image):])
	t := &trial[H, S]{subject: sub, world: w}
	racers := make([]*client[H, S], len(sc.race)+sc.dead)
	for i := range racers {
		racers[i] = t.client(string(rune('a' + i)))
	}
	t.judge = t.client("judge")
	t.judge.Do(t.judge.attach)
	w.Poison(t.judge.core().Env())

	warm := slices.Clone(racers)
	switch after {
	case recovered:
		medic := t.client("medic")
		medic.Go(sim.AfterKill, medic.recover)
		warm = append(warm, medic)
	case reopened:
		medic := t.client("medic")
		medic.Go(sim.AfterKill, medic.open)
	case ticked:
		churner := t.client("churner")
		churner.Go(sim.DuringStop, churner.churn)
		warm = append(warm, t.judge)
	}
	for _, c := range warm {
		if !sc.cold {
			c.Do(c.open)
		}
	}
	for i, prepare := range sc.before {
		if prepare != nil {
			racers[i].Do(func() { prepare(racers[i]) })
		}
	}
	if sc.full {
		t.fill()
	}
	for i, c := range racers {
		if i < len(sc.race) {
			c.Go(sim.AtOnce, func() { sc.race[i](c) })
		} else {
			c.Kill()
		}
	}
	w.Race()
	t.judge.Do(func() { t.verdict(after) })
}

// verdict checks what the race has left, takes it apart, and checks that nothing remains.
func (t *trial[H, S]) verdict(after aftermath) {
	sub, judge := t.subject, t.judge
	heal := judge.recover
	if after == ticked {
		heal = judge.tick
	}
	dismiss := func() {
		for _, c := range t.clients {
			if c != judge && !c.Dead() {
				c.Do(c.detach)
			}
		}
	}
	if after != removed {
		if judge.open(); sub.inspect != nil {
			sub.inspect(judge)
		}
		heal()
		t.checkBuried()
		if after != ticked { // it would recover
			judge.must("Check", judge.segment.Check)
		}
		dismiss()
		sub.drain(judge)
		heal()
		for _, b := range t.blocks() {
			if b.State.Kind() == heap.Retired {
				t.failf("the retired block at %#x is never freed", b.At)
			}
		}
	}
	judge.must("Check", judge.segment.Check)
	dismiss()
	if judge.close(); sub.remove != nil {
		judge.remove()
	}
	if !t.history.linearizable() {
		t.failf("the history is not linearizable")
	}
	t.unload()
	heal()
	if err := checkEmpty(judge.segment); err != nil {
		t.failf("%v", err)
	}
}

// checkBuried verifies, without recovering anything, that the dead hold no page or guard.
func (t *trial[H, S]) checkBuried() {
	s := t.judge.core()
	for id := range s.Env().Heap.Holders() {
		if !s.Alive(id) {
			t.failf("the dead peer %#x still holds a page", id)
		}
	}
	err := s.Each(func(e names.Entry, _ *hazard.Guard) {
		for at, guard := range e.Domain().Shared.Records(s.Mem()) {
			if id := guard.Owner(); id != 0 && !s.Alive(id) && t.judge.isOpen {
				t.failf("the dead peer %#x still has the guard at %#x", id, at)
			}
		}
	})
	if err != nil {
		t.failf("listing the objects: %v", err)
	}
}

// checkEmpty verifies that the caller is alone, and that the whole heap can be had in one block.
func checkEmpty(s *segment.Segment) error {
	stats, err := s.Stats()
	if err != nil {
		return err
	}
	if stats.Used != 0 || len(stats.Objects) != 0 || len(stats.Peers) != 1 {
		return fmt.Errorf("something has leaked: %+v", stats)
	}
	c := (*core.Segment)(s)
	if _, err := c.New(c.Env().Heap.Largest(), false); err != nil {
		return fmt.Errorf("a page has leaked: %w", err)
	}
	return nil
}

// blocks returns the blocks in use, but for the ballast.
func (t *trial[H, S]) blocks() (blocks []heap.Block) {
	t.world.Unseen(func() {
		for b := range t.judge.core().Env().Heap.Blocks(0, heap.AllPages) {
			if !slices.Contains(t.ballast, b) {
				blocks = append(blocks, b)
			}
		}
	})
	return blocks
}

// churn runs while a peer is stopped. Memory must be reused and must not grow.
// Then what is free is put to other uses, for the stopped peer to trip over.
func (c *client[H, S]) churn() {
	const rounds, pinned, reuses = 8, 3, 4
	for _, other := range c.clients {
		if other.Idle() && other.segment != nil { // else what it still protects would hide a lack of protection
			c.world.Unseen(func() { _ = other.core().Tick() })
		}
	}
	c.audit()
	if churn := c.subject.churn; churn != nil {
		reuse := c.world.CountReuse()
		times(rounds/2, churn)(c)
		before := len(c.blocks())
		for n := 0; n < rounds || reuse() < reuses && !c.refused; n++ {
			if churn(c); n == 4*rounds {
				c.failf("while a peer was stopped, no block was used more than %d times", reuse())
			}
		}
		if after := len(c.blocks()); after > before+pinned {
			c.failf("while a peer was stopped, %d blocks became %d", before, after)
		}
	}
	c.detach()
	c.world.Unseen(func() {
		for _, size := range []shm.Offset{heap.PageSize, 16, 48, 48, 128, 256, 256, heap.PageSize} {
			c.load(size)
		}
	})
}

var canary = bytes.Repeat([]byte{0xc5}, 256)

// exposed returns the parts of a block where others' blocks or states may have been.
func (t *trial[H, S]) exposed(b heap.Block) (parts [][]byte) {
	for at, end := b.At, b.At+b.Size; at < end && len(parts) < 2; at = shm.Align(at+1, heap.PageSize) {
		parts = append(parts, blank.memory[at:min(at+shm.Offset(len(canary)), end)])
	}
	return parts
}

// load adds a block to the ballast, if there is room.
func (t *trial[H, S]) load(size shm.Offset) bool {
	at, err := t.judge.core().Env().Heap.Alloc(nil, heap.Request{Size: size, State: heap.User})
	if err != nil {
		return false
	}
	b := heap.Block{At: at, Size: heap.Fit(size), State: heap.User}
	for _, part := range t.exposed(b) {
		copy(part, canary)
	}
	t.ballast = append(t.ballast, b)
	return true
}

// fill leaves no room for a block of any size, outside the reserve.
func (t *trial[H, S]) fill() {
	for _, c := range t.clients {
		if c.segment != nil {
			c.Do(c.recover) // lets go of its slabs
		}
	}
	var sizes []shm.Offset
	for pages := shm.Offset(32); pages > 0; pages /= 2 {
		sizes = append(sizes, pages*heap.PageSize-shm.CacheLine)
	}
	for _, b := range t.blocks() {
		sizes = append(sizes, b.Size)
	}
	for _, size := range sizes {
		for t.load(size) {
		}
	}
	t.full = true
}

func (t *trial[H, S]) unload() {
	for _, b := range t.ballast {
		for _, part := range t.exposed(b) {
			if !bytes.HasPrefix(canary, part) {
				t.failf("somebody has written to the block at %#x, which is not theirs", b.At)
			}
		}
		if err := t.judge.core().Free(b.At); err != nil {
			t.failf("somebody has freed the block at %#x, which is not theirs: %v", b.At, err)
		}
	}
}
