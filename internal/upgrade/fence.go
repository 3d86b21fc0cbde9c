package upgrade

// A process of format 1 joins in four steps, after it has read the header, and may be stopped
// between any two for any time:
//
//	1  It reads a slot: zero, or in a crowd the ID of a dead peer.
//	2  It adds one to the serial number, and gives up if that is out of range.
//	3  It locks the byte at its new ID, and gives up if it cannot.
//	4  It puts the ID in the slot, by a CAS from what it has read. If that fails it starts again.
//
// The upgrader locks all the peers' bytes. That proves that nobody is past step 3, and stops
// everybody there until the fence is up. The fence puts the serial number out of range, and then
// makes each slot vacant, a value that format 1 never stores. So a joiner that has passed step 2 has
// read its slot before that changed, and fails at step 4. The image has the same fence, and today's
// format never stores zero in a slot, or anything in those words of the root.
//
// If the upgrader dies with the fence half up, the stage is still format 1. A joiner may then
// succeed, and is seen by its lock. All others are refused, until the next upgrade.

import (
	"fmt"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// serialFence puts a serial number out of range.
const serialFence = 1 << 63

// peerBytes is the bytes of the file on which peers hold their locks.
var peerBytes = sys.Between(firstPeerID, endOfPeerID)

// fence keeps the processes of format 1 from joining mem: the old segment, or its image.
func (f *oldFile) fence(mem shm.Memory) {
	shm.At[shm.Counter](mem, serialAt).SetBits(serialFence)
	shm.Step(shm.Plain) // one step for all, since a slot that is vacant changes nothing for the next upgrade
	for i := range shm.Offset(f.slots) {
		shm.StoreRelease(shm.At[uint64](mem, slotsAt+i*slotSize), uint64(peer.Vacant))
	}
}

// errAttached returns the error for a segment on which somebody holds a peer's lock.
func (f *oldFile) errAttached() error {
	who := "a process"
	if f.findData() == nil {
		if alive := f.processes(); len(alive) > 0 {
			who = fmt.Sprintf("the process %q (pid %d)", alive[0].Program, alive[0].PID)
		}
	}
	return fmt.Errorf("%w: it has format %d, and %s of an earlier release is attached; stop all of its processes, and then open it to upgrade it",
		fault.ErrVersion, oldVersion, who)
}
