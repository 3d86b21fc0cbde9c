package queue

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	isync "github.com/casement/casement/internal/sync"
)

// root is the body of a queue object. Its first cache line is read by every call and
// seldom written.
type root struct {
	limit      shm.Counter      // the creator's; zero for none
	returns    shm.Counter      // whoever gives a delivery back adds one, afterwards
	aborts     shm.Counter      // a producer adds one after cancelling its own record
	closing    shm.Counter      // CloseSend sets it before it closes the log
	arrivals   isync.EventCount // consumers sleep here
	departures isync.EventCount // producers sleep here
	leases     offptr.Link[leaseTable]
	requests   shm.Word[requests] // anyone sets and clears its flags

	chunklog.Ends

	// These are hints.
	ringTable offptr.Link[leaseTable] // whoever has to scan the leases sets it: see ring.go
	changes   shm.Counter             // while the leases are watched, each change that is noted adds one
	notice    shm.Word[notice]        // a producer that waits for memory posts it by CAS
	recovered shm.Counter             // the count of deaths at which recovery last counted a return

	creator shm.Word[peer.ID] // zero, unless the queue ends with the handle that made it: see autoremove.go
	_       uint64

	chunklog.First
}

// requests is what others ask of consumers: three flags, and above them the number of times
// that watched has been set.
type requests uint64

const (
	watched      requests = 1 << iota // note each claim and ack: see census.go
	leaseWanted                       // keep no spare lease, and wake a receiver
	memoryWanted                      // free retired chunks without delay
	oneWatch                          // the unit of the count
)

// leaseBlock is the kind of a table of leases.
const leaseBlock = chunklog.ChunkBlock + 1

// leaseOf returns the lease by which a receiver has moved a head cursor there, or zero.
func leaseOf(c chunklog.Cursor) offptr.Ptr[lease] { return offptr.Ptr[lease](c.Tag()) * leaseSize }

func withLease(c chunklog.Cursor, l offptr.Ptr[lease]) chunklog.Cursor {
	return c.WithTag(uint64(l / leaseSize))
}
