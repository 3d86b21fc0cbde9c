package skiplist

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/structures/leaves"
)

// AuditTable claims the blocks of a tree that NewTable has returned.
func AuditTable(t *leaves.Table, a *object.Audit, reader *offptr.Guard) {
	t.Index.(*index).audit(a, reader)
}
