package skiplist

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/structures/leaves"
)

// AuditTable accounts for the blocks of a tree that NewTable has returned.
func AuditTable(t *leaves.Table, a *object.Audit, reader *offptr.Guard) {
	t.Index.(*index).audit(a, reader)
}

// First moves a draining cursor to the least key of such a tree. It merges the cells that the drain has emptied.
func First(c *leaves.Cursor, g *offptr.Guard) (value []byte, found bool) {
	return c.Index.(*index).moveToEnd(c, g, leaves.Up)
}
