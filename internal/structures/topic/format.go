package topic

import (
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	isync "github.com/casement/casement/internal/sync"
)

// root is the body of a topic object.
type root struct {
	retention shm.Word[shm.Size] // the creator stores it, and any opener may replace it
	arrivals  isync.EventCount   // subscribers sleep here
	positions chain.Link         // the named positions
	cleared   shm.Counter        // Clear raises it: the messages before this number count as dropped
	_         [4]uint64

	chunklog.Ends
	_ [6]uint64

	chunklog.First
}

// namedPosition is the value of a node whose key is a subscriber's name.
type namedPosition struct {
	owner shm.Word[peer.ID] // zero, a peer, or forgotten; anyone may take it by CAS from zero or from the dead
	next  shm.Counter       // the number of the first message that is not done; only the owner writes or stages it
}

// forgotten is the owner of a position that is being deleted. It is final.
const forgotten peer.ID = 1

// leastCharge is the fewest bytes that a message counts for, so that the retention also bounds the
// memory of short messages.
const leastCharge = shm.WordSize
