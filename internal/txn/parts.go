package txn

import (
	"context"

	"github.com/casement/casement/internal/object"
)

// Commit commits parts that a structure has made by itself, outside Do, and then releases them. They
// stage in the order given, and may not read. After an error nothing has changed.
func Commit(a *object.Attachment, parts ...Part) error {
	tx := newTx()
	tx.ctx, tx.attachment = context.Background(), a
	defer tx.finish(false)
	for _, p := range parts {
		tx.members = append(tx.members, member{part: p})
	}
	return tx.commit()
}
