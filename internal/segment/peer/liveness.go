package peer

// Gone reports whether id is known to have died or left. It makes no system call.
func (r *Registry) Gone(id ID) bool {
	i := int(id % MaxSlots)
	return i >= len(r.slots) || id < MaxSlots || id > maxID || r.slots[i].id.Load() != id
}

// Alive asks the kernel whether id is still attached. A stopped peer is alive.
func (r *Registry) Alive(id ID) bool { return id == r.self || !r.Gone(id) && r.locked(id) }

// locked asks the kernel about the peer that a slot names, as occupant or as reaper.
func (r *Registry) locked(id ID) bool { return r.file.Locked(uint64(id & maxID)) }

// Deaths returns a number that changes after each death has made Gone true.
func (r *Registry) Deaths() uint64 { return r.header.deaths.Load() }

// RequestRecovery changes Deaths, so that every peer looks again for what the dead have left.
func (r *Registry) RequestRecovery() { r.header.deaths.Add(1) }

// ReapDead is a whole liveness scan. It asks the kernel about every peer, and for each dead peer calls releasePages
// with the memory that the peer had touched.
func (r *Registry) ReapDead(releasePages func(touched uint64)) {
	slots := r.usedSlots()
	for i := range slots {
		r.reapIfDead(&slots[i], releasePages)
	}
}

// reapIfDead reports whether the slot names a peer that is alive.
func (r *Registry) reapIfDead(slot *Slot, releasePages func(touched uint64)) (alive bool) {
	id := slot.id.Load()
	if id.isEmpty() || id == r.self {
		return id == r.self
	}
	dead := id&^reaping != r.self && !r.locked(id)
	if dead && slot.id.CompareAndSwap(id, r.self|reaping) {
		r.RequestRecovery()
		releasePages(slot.touched.Load())
		slot.vacate()
		return false
	}
	if slot.id.Load() != id || id&reaping != 0 {
		r.RequestRecovery() // another reaper may be stopped between its CAS and its own RequestRecovery
	}
	return !dead
}

// Reaping reports whether somebody is still releasing what a dead peer held.
func (r *Registry) Reaping() bool {
	slots := r.usedSlots()
	for i := range slots {
		if slots[i].id.Load()&reaping != 0 {
			return true
		}
	}
	return false
}
