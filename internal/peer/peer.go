// Package peer knows who is attached to a segment, and who has died.
//
// Invariant: an ID stands in its slot only after its owner has locked the byte
// of the file at that ID, and IDs are never reused. The kernel drops the lock
// when the owner can no longer write, and not before. So an ID that has left its
// slot is gone for good, and most callers need not ask the kernel.
//
// Joining takes effect at the CAS on the slot; a death before it leaves nothing.
// Burying a peer takes effect at the CAS that replaces its ID by the burier's,
// flagged. If the burier dies, the slot again names a dead peer, still with its
// record of touched memory, and is buried again. Emptying the slot comes last.
package peer

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// ID names one attachment: a serial number above the index of its slot. No ID
// is below MaxSlots, and none uses the top two bits.
type ID uint64

const (
	slotBits = 12
	// MaxSlots is the most attachments that any segment admits.
	MaxSlots = 1 << slotBits

	burying ID = 1 << 63 // in a slot: the peer named is clearing up after the last occupant
	maxID      = 1<<62 - 1
)

// Shared is the table's header in the segment.
type Shared struct {
	serial    shm.Counter // the last one given out
	used      shm.Counter // no slot from here on has ever been taken
	patrolled shm.Counter // a hint: the Unix time, in nanoseconds, of the last look for the dead
	_         [5]uint64
	deaths    shm.Counter // changes after each death is noticed
	_         [7]uint64
}

// Slot is one attachment's record. Its occupant writes all but id.
type Slot struct {
	id      shm.Word[ID]
	touched shm.Counter // a summary of the heap that it may hold, set beforehand
	pid     shm.Counter // for people only
	program [3]shm.Counter
}

// Table is one attachment's view of the peers.
type Table struct {
	shared *Shared
	slots  []Slot
	file   *sys.File
	self   ID
}

// Join takes a slot. If it was a dead peer's, its record of touched memory is
// now ours, and the caller must clear up there.
func Join(shared *Shared, slots []Slot, file *sys.File) (t *Table, inherited uint64, err error) {
	t = &Table{shared: shared, slots: slots, file: file}
	for _, fromDead := range []bool{false, true} {
		for i := range slots {
			old := slots[i].id.Load()
			if old != 0 && (!fromDead || file.Locked(uint64(old&maxID))) {
				continue
			}
			if ok, err := t.take(i, old); err != nil {
				return nil, 0, err
			} else if ok {
				return t, slots[i].touched.Load(), nil
			}
		}
	}
	return nil, 0, fmt.Errorf("%w: all %d places for attached processes are taken", fault.ErrBusy, len(slots))
}

func (t *Table) take(i int, old ID) (bool, error) {
	serial := t.shared.serial.Add(1)
	if serial == 0 || serial > maxID>>slotBits {
		return false, fault.Damage("the peer counter is out of range")
	}
	id := ID(serial<<slotBits) | ID(i)
	if err := t.file.SetLock(uint64(id), true); err != nil {
		return false, fmt.Errorf("locking the file: %w", err)
	}
	t.shared.used.Raise(uint64(i) + 1)
	slot := &t.slots[i]
	if !slot.id.CompareAndSwap(old, id) {
		return false, t.file.SetLock(uint64(id), false)
	}
	t.self = id
	if old != 0 {
		t.shared.deaths.Add(1)
	}
	var name [8 * len(slot.program)]byte
	if len(os.Args) > 0 {
		copy(name[:], filepath.Base(os.Args[0]))
	}
	for k := range slot.program {
		slot.program[k].Publish(binary.LittleEndian.Uint64(name[8*k:]))
	}
	slot.pid.Publish(uint64(os.Getpid()))
	return true, nil
}

// Leave empties our slot. The caller must hold nothing in the heap.
func (t *Table) Leave() { t.slots[t.self%MaxSlots].vacate() }

func (s *Slot) vacate() {
	s.touched.Publish(0)
	s.id.Store(0)
}

// Self returns this attachment's ID.
func (t *Table) Self() ID { return t.self }

// Gone reports whether id is known to have died or left. It makes no system call.
func (t *Table) Gone(id ID) bool {
	i := int(id % MaxSlots)
	return i >= len(t.slots) || id < MaxSlots || id > maxID || t.slots[i].id.Load() != id
}

// Alive asks the kernel whether id is still attached. A stopped peer is.
func (t *Table) Alive(id ID) bool {
	return id == t.self || !t.Gone(id) && t.file.Locked(uint64(id))
}

// Deaths returns a number that changes after each death has made Gone true.
func (t *Table) Deaths() uint64 { return t.shared.deaths.Load() }

// Touch records bits that our burier will be given.
func (t *Table) Touch(bits uint64) { t.slots[t.self%MaxSlots].touched.SetBits(bits) }

// Due reports whether it is time to patrol, and if so notes that the caller will. A
// patrol costs a system call for each peer, so a thousand must not all make one.
func (t *Table) Due() bool {
	const spacing = 20 * time.Millisecond
	if shm.Simulated {
		return true
	}
	last, now := t.shared.patrolled.Load(), uint64(time.Now().UnixNano())
	return now-last >= uint64(spacing) && t.shared.patrolled.CompareAndSwap(last, now)
}

// Peak returns the most peers that there have been at once.
func (t *Table) Peak() int { return len(t.used()) }

func (t *Table) used() []Slot { return t.slots[:min(t.shared.used.Load(), uint64(len(t.slots)))] }

// Patrol buries the dead, calling clearUp with what each had touched.
func (t *Table) Patrol(clearUp func(touched uint64)) {
	slots := t.used()
	for i := range slots {
		slot := &slots[i]
		id := slot.id.Load()
		switch {
		case id == 0 || id == t.self:
		case id&^burying != t.self && !t.file.Locked(uint64(id&maxID)) && slot.id.CompareAndSwap(id, t.self|burying):
			t.shared.deaths.Add(1)
			clearUp(slot.touched.Load())
			slot.vacate()
		case slot.id.Load() != id || id&burying != 0:
			t.shared.deaths.Add(1) // another burier may be stopped just short of saying so
		}
	}
}

// Info describes an attached peer.
type Info struct {
	ID      ID
	PID     int // in its own PID namespace
	Program string
}

// List returns the peers that are alive, this one included.
func (t *Table) List() []Info {
	var peers []Info
	slots := t.used()
	for i := range slots {
		slot := &slots[i]
		id := slot.id.Load()
		if id == 0 || !t.Alive(id) {
			continue
		}
		var name []byte
		for k := range slot.program {
			name = binary.LittleEndian.AppendUint64(name, slot.program[k].Load())
		}
		peers = append(peers, Info{id, int(slot.pid.Load()), string(bytes.TrimRight(name, "\x00"))})
	}
	return peers
}

// Burying reports whether somebody is still clearing up after a dead peer.
func (t *Table) Burying() bool {
	slots := t.used()
	for i := range slots {
		if slots[i].id.Load()&burying != 0 {
			return true
		}
	}
	return false
}

// Remind makes everyone look again for what the dead have left.
func (t *Table) Remind() { t.shared.deaths.Add(1) }
