package peer

// What a backup needs of the peers. Package segment's pause.go has the protocol.

import "time"

// Answer is what a peer says to a backup's request, in its status.
type Answer status

// The flags of an Answer.
const (
	Ready  = Answer(isReady)  // the peer is polling the request
	Paused = Answer(isPaused) // the peer does not write
)

// Say sets or clears a flag of this peer's answer.
func (r *Registry) Say(flag Answer, isSet bool) {
	switch word := &r.ownSlot().status; {
	case r.Gone(r.self): // a hidden peer has taken us for dead
	case isSet:
		word.SetBits(status(flag))
	default:
		word.ClearBits(status(flag))
	}
}

// AnswerOf returns Paused, Ready or zero, from a peer's slot. The slot may by now be another peer's.
func (r *Registry) AnswerOf(id ID) Answer {
	answer := Answer(r.slots[id%MaxSlots].status.Load())
	if answer&Paused != 0 {
		return Paused
	}
	return answer & Ready
}

// Occupants returns the peers that have slots, alive or not.
func (r *Registry) Occupants() (ids []ID) {
	slots := r.usedSlots()
	for i := range slots {
		if id := slots[i].id.Load(); !r.Gone(id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// Describe returns what an occupant's slot says of it.
func (r *Registry) Describe(id ID) Info { return r.slots[id%MaxSlots].info(id) }

// TimeBetweenTicks returns an upper bound on the time for which TicksToSkip lets a peer sleep.
func (r *Registry) TimeBetweenTicks() time.Duration {
	return time.Duration(r.population()/peersPerTick) * longestLeg
}
