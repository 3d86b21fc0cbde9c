package queue

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// auditLog claims the chunks, and verifies their records.
func (v *view) auditLog(a *object.Audit, reader *offptr.Guard) {
	tail, passedTail := v.root.tail.Load(), false
	v.walk(reader, func(o *openChunk, c cursor, h header) bool {
		if h.phase() == published {
			v.messages(o, c, h, 1)
		}
		if h.phase() == vacant && o.next.Load() != noSuccessor && o.header(c.position()).Load() == h {
			fault.Corrupt("the chunk at %#x has a successor but no seal", o.at)
		}
		if h.phase() == vacant || h.phase() == sealed {
			passedTail = passedTail || o.at == tail
			if o.at != firstChunkOf(v.at) {
				a.Claim(o.at.Block(), o.size())
			}
		}
		return true
	})
	if !passedTail && v.root.tail.Load() == tail {
		fault.Corrupt("its tail, %#x, is not one of its chunks", tail)
	}
}

// auditLeases claims the lease tables, and verifies the deliveries.
func (v *view) auditLeases(a *object.Audit) {
	ringTable := v.root.ringTable.Load()
	isListed := ringTable == 0
	for at, t := range v.tables {
		a.Claim(at.Block(), leaseSize*(1+shm.Size(t.count.Load())))
		isListed = isListed || at == ringTable
	}
	if !isListed {
		fault.Corrupt("its table of hints, %#x, is not one of its tables", ringTable)
	}
	for at, l := range v.leases {
		state := l.state.Load()
		if state.phase() != held {
			continue
		}
		hasMessage, owner := a.InUse(l.chunk.Load().Block()), l.owner.Load()
		if (!hasMessage || owner == 0) && l.state.Load() == state {
			fault.Corrupt("the delivery at %#x has lost its message or its owner", at)
		}
	}
}
