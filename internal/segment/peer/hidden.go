package peer

// Processes can share a file's memory and not its locks: through an overlay and through its upper directory, or from
// two gVisor sandboxes. Each process would take the other for dead. So a joiner refuses to join if it finds a hidden
// peer: a peer that is running, and whose lock the joiner cannot see.
//
// A slot records the scope of its peer's locks. A peer of the joiner's own scope that holds no lock is dead. A peer of
// another scope may be dead too, since the file may be a copy or have outlasted a reboot. So the joiner watches that
// peer's pulse, which changes at each tick. A stopped peer has no pulse. Behind an overlay, its lock is still in the
// kernel's list; in another sandbox, the stopped peer passes for dead.
//
// The joiner looks before it takes a slot, so that a refusal writes nothing. It looks again afterwards, so of two peers
// that join at once, at least one sees the other.

import (
	"fmt"
	"sync"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// A joiner watches for a second, which is over a dozen ticks. It counts its polls instead of reading the clock, so that
// a halt of the whole machine does not make a peer seem silent.
const pollEvery, polls = 5 * time.Millisecond, 200

// Pulse shows joiners that this peer is running.
func (r *Registry) Pulse() { r.changeStatus(status.nextPulse) }

// refuseHidden returns an error if a hidden peer is running. It passes over the peers in silent, and adds to silent the
// peers in which it has found no pulse.
func (r *Registry) refuseHidden(scope sys.LockScope, silent map[ID]bool) error {
	if shm.Simulated {
		return nil
	}
	watched := r.unlockedStrangers(scope, silent)
	if id := r.behindOverlay(scope, watched); id != 0 {
		return errHidden(r.slots[id%MaxSlots].info(id))
	}
	for i := 0; i < polls && len(watched) > 0; i++ {
		time.Sleep(pollEvery)
		r.Pulse()
		for id, before := range watched {
			slot := &r.slots[id%MaxSlots]
			now := slot.status.Load()
			switch {
			case r.Gone(id):
				delete(watched, id)
			case now.pulse() > 0 && now.pulse() != before.pulse():
				return errHidden(slot.info(id))
			}
		}
	}
	for id := range watched {
		silent[id] = true
	}
	return nil
}

// unlockedStrangers returns the peers that are not known to have our scope, and whose locks we do not see.
func (r *Registry) unlockedStrangers(scope sys.LockScope, silent map[ID]bool) map[ID]status {
	found := map[ID]status{}
	slots := r.usedSlots()
	for i := range slots {
		id, s := slots[i].id.Load(), slots[i].status.Load()
		isStranger := scope == 0 || s.scope() != scope
		if isStranger && !silent[id] && !r.Gone(id) && !r.Alive(id) {
			found[id] = s
		}
	}
	return found
}

// behindOverlay returns a peer among these whose lock is on another layer of the file, or zero.
func (r *Registry) behindOverlay(scope sys.LockScope, peers map[ID]status) ID {
	locks := sync.OnceValue(r.file.LocksOnAnyLayer)
	for id, s := range peers {
		if (scope.IsOnOverlay() || s.scope().IsOnOverlay()) && locks()[uint64(id)] {
			return id
		}
	}
	return 0
}

func errHidden(p Info) error {
	return fmt.Errorf("%w: the process %q (pid %d) is using it, and its file lock cannot be seen from here, as between an overlay mount and "+
		"its upper directory, or two gVisor sandboxes; each would take the other for dead", fault.ErrBusy, p.Program, p.PID)
}
