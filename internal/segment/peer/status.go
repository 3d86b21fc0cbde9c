package peer

import "github.com/casement/casement/internal/sys"

// status is what a peer tells the other peers about itself, in one word of its slot. It is zero
// until the peer has written it.
type status uint64

const (
	pidMask    status = 1<<22 - 1 // in its own PID namespace, for people to read
	isReady    status = 1 << 22   // see answer.go
	trusts     status = 1 << 23   // see Trust
	pulseShift        = 24        // see hidden.go
	pulseMask         = 1<<7 - 1
	isPaused   status = 1 << 31 // see answer.go
	scopeShift        = 32      // its sys.LockScope
)

func (s status) pid() int             { return int(s & pidMask) }
func (s status) pulse() uint8         { return uint8(s>>pulseShift) & pulseMask }
func (s status) scope() sys.LockScope { return sys.LockScope(s >> scopeShift) }

// nextPulse skips zero, which is the pulse of a slot that is being emptied.
func (s status) nextPulse() status {
	return s&^(pulseMask<<pulseShift) | status(s.pulse()%pulseMask+1)<<pulseShift
}

// changeStatus does nothing unless this peer has a slot.
func (r *Registry) changeStatus(change func(status) status) {
	word := &r.ownSlot().status
	if s := word.Load(); !r.Gone(r.self) {
		word.CompareAndSwap(s, change(s))
	}
}

// Trust tells the other peers that this peer takes the segment to be sound.
func (r *Registry) Trust() { r.ownSlot().status.SetBits(trusts) }

// AnotherTrusts reports whether a living peer has called Trust.
func (r *Registry) AnotherTrusts() bool { return r.anotherLives(trusts) }

// IsAlone reports whether no other peer is alive.
func (r *Registry) IsAlone() bool { return !r.anotherLives(0) }

func (r *Registry) anotherLives(flags status) bool {
	slots := r.usedSlots()
	for i := range slots {
		if id := slots[i].id.Load(); id != r.self && slots[i].status.Load()&flags == flags && r.Alive(id) {
			return true
		}
	}
	return false
}
