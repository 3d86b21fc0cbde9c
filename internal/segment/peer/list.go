package peer

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// Info describes an attached peer.
type Info struct {
	ID      ID
	PID     int // in its own PID namespace
	Program string
}

// List returns the peers that are alive, including this peer. In a crowd it may also return a dead peer that the
// liveness scan has yet to reach.
func (r *Registry) List() []Info {
	var peers []Info
	slots := r.usedSlots()
	for i := range slots {
		id := slots[i].id.Load()
		if !r.Gone(id) {
			peers = append(peers, slots[i].info(id))
		}
	}
	if len(peers) > crowd && r.sampleIsAlive(peers) {
		return peers
	}
	return slices.DeleteFunc(peers, func(p Info) bool { return !r.Alive(p.ID) })
}

// sampleIsAlive asks the kernel about a few of many peers. The sample shows whether most peers have died, in which case
// nobody may have been left to make the liveness scan.
func (r *Registry) sampleIsAlive(peers []Info) bool {
	const sample = 32
	for i := range sample {
		if !r.Alive(peers[i*len(peers)/sample].ID) {
			return false
		}
	}
	return true
}

func (s *Slot) info(id ID) Info {
	var name []byte
	for i := range s.program {
		name = binary.LittleEndian.AppendUint64(name, s.program[i].Load())
	}
	return Info{id, s.status.Load().pid(), string(bytes.TrimRight(name, "\x00"))}
}
