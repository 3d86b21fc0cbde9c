// Package peer knows who is attached to a segment, and who has died.
//
// Invariant: an ID stands in its slot only after its owner has locked the byte
// of the file at that ID, and IDs are never reused. The kernel drops the lock
// when the owner can no longer write, and not before. So an ID that has left its
// slot is gone for good, and most callers need not ask the kernel.
//
// Joining takes effect at the CAS on the slot; a death before that CAS leaves nothing. Reaping a dead peer takes effect
// at the CAS that replaces its ID by the reaper's, with the reaping flag. If the reaper dies, the slot again names a
// dead peer, still with its record of touched memory, and is reaped again. Emptying the slot comes last.
package peer

import (
	"encoding/binary"
	"fmt"
	"os"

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

	maxID = 1<<62 - 1
	// reaping, in a slot, says that the peer named is not the slot's occupant, but is
	// releasing what the last occupant held.
	reaping ID = 1 << 63

	// Vacant is in a slot whose last occupant has left or been reaped. A slot that has never had an occupant
	// holds zero. A slot never returns to zero, so a CAS from zero can take only an unused slot, however long
	// ago its process read that zero.
	Vacant ID = 1
)

// isEmpty reports whether a slot that holds id names no peer.
func (id ID) isEmpty() bool { return id <= Vacant }

// Header is the registry's part of the segment's root.
type Header struct {
	_      [2]uint64   // reserved: they may hold anything
	serial shm.Counter // the last serial number given out; each joiner adds one
	used   shm.Counter // no slot from this index on has ever been taken; joiners raise it

	// Hints, written by the peer that begins a leg of the liveness scan. See scan.go.
	lastLeg    shm.Counter // the Unix time, in nanoseconds, at which the last leg began
	nextSlot   shm.Counter // where the next leg begins
	population shm.Counter // how many slots were occupied when the last leg began
	_          uint64

	deaths shm.Counter // changes whenever there may be something to recover; anyone adds one
	_      [7]uint64
}

// SkipSerials keeps the serial numbers up to last from being given out.
func (h *Header) SkipSerials(last uint64) { h.serial.Raise(last) }

// SkipLostSerials is for a header whose count may be older than the rest of the segment. It skips more serial
// numbers than can have been given out since.
func (h *Header) SkipLostSerials() {
	const mostLost = 1 << 20
	h.serial.Add(mostLost)
}

// Slot is one attachment's record. Joiners and reapers change id by CAS. Only the
// peer that id names writes the rest.
type Slot struct {
	id      shm.Word[ID]     // zero or Vacant if the slot is empty
	touched shm.Counter      // the parts of the heap in which the peer may own pages; set before it owns them
	status  shm.Word[status] // zeroed when the slot is emptied
	program [3]shm.Counter   // for people to read: the start of the program's name, padded with zeros
}

// Registry is one attachment's view of the peers.
type Registry struct {
	header *Header
	slots  []Slot
	file   sys.Backing
	self   ID
}

// Join takes a slot, and prefers an empty slot. If the slot was a dead peer's, inherited is that peer's record of
// touched memory, and the caller must release the dead peer's pages there.
func Join(header *Header, slots []Slot, file sys.Backing, program string) (r *Registry, inherited uint64, err error) {
	r = &Registry{header: header, slots: slots, file: file}
	if err := file.RefuseOtherMachines(); err != nil {
		return nil, 0, err
	}
	scope, silent := file.LockScope(), map[ID]bool{}
	if err := r.refuseHidden(scope, silent); err != nil {
		return nil, 0, err
	}
	if err := r.takeAnySlot(); err != nil {
		return nil, 0, err
	}
	r.ownSlot().describe(program, scope)
	if err := r.refuseHidden(scope, silent); err != nil {
		return nil, 0, err // to the other peers, this is a death
	}
	if r.Gone(r.self) {
		return nil, 0, fmt.Errorf("%w: a process that cannot see this one's file lock has taken it for dead", fault.ErrBusy)
	}
	return r, r.ownSlot().touched.Load(), nil
}

func (r *Registry) takeAnySlot() error {
	for _, fromDead := range []bool{false, true} {
		for i := range r.slots {
			occupant := r.slots[i].id.Load()
			if !occupant.isEmpty() && (!fromDead || r.locked(occupant)) {
				continue
			}
			if taken, err := r.take(i, occupant); taken || err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("%w: all %d places for attached processes are taken", fault.ErrBusy, len(r.slots))
}

// take puts a new ID in slot i, unless another joiner or a reaper is first.
func (r *Registry) take(i int, occupant ID) (bool, error) {
	serial := r.header.serial.Add(1)
	if serial == 0 || serial > maxID>>slotBits {
		return false, fault.Damage("the peer counter is out of range")
	}
	id := ID(serial<<slotBits) | ID(i)
	if err := r.file.SetLock(uint64(id), true); err != nil {
		return false, fmt.Errorf("locking the file: %w", err)
	}
	r.header.used.Raise(uint64(i) + 1)
	if !r.slots[i].id.CompareAndSwap(occupant, id) {
		return false, r.file.SetLock(uint64(id), false)
	}
	r.self = id
	if !occupant.isEmpty() {
		r.RequestRecovery()
	}
	return true, nil
}

func (s *Slot) describe(program string, scope sys.LockScope) {
	var name [shm.WordSize * len(s.program)]byte
	copy(name[:], program)
	for i := range s.program {
		s.program[i].StoreRelease(binary.LittleEndian.Uint64(name[shm.WordSize*i:]))
	}
	s.status.Store(status(scope)<<scopeShift | status(os.Getpid())&pidMask)
}

// Leave empties our slot. The caller must own no page of the heap.
func (r *Registry) Leave() {
	if !r.Gone(r.self) { // or else a hidden peer has taken us for dead
		r.ownSlot().vacate()
	}
}

func (r *Registry) ownSlot() *Slot { return &r.slots[r.self%MaxSlots] }

func (s *Slot) vacate() {
	s.touched.StoreRelease(0)
	s.status.StoreRelease(0)
	s.id.Store(Vacant)
}

// Self returns this attachment's ID.
func (r *Registry) Self() ID { return r.self }

// Touch adds bits to our record of touched memory, which our reaper will be given.
func (r *Registry) Touch(bits uint64) { r.ownSlot().touched.SetBits(bits) }

// Peak returns the most peers that there have been at once.
func (r *Registry) Peak() int { return len(r.usedSlots()) }

func (r *Registry) usedSlots() []Slot {
	return r.slots[:min(r.header.used.Load(), uint64(len(r.slots)))]
}
