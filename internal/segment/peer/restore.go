package peer

import "github.com/casement/casement/internal/sys"

// Restore prepares the peers of a restored file that nobody has joined yet. They hold no lock on that file, and so are
// dead. Giving them the file's scope spares the first joiner a second of watching their pulses.
func Restore(header *Header, slots []Slot, scope sys.LockScope) {
	header.SkipLostSerials() // a joiner may have taken a slot during the copy, after the count was copied
	for i := range slots {
		if slot := &slots[i]; !slot.id.Load().isEmpty() {
			slot.status.Store(slot.status.Load()&pidMask | status(scope)<<scopeShift)
			header.used.Raise(uint64(i) + 1)
		}
	}
}
