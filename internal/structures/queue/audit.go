package queue

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
)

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
