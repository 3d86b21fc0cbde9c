package queue

import (
	"fmt"
	"io/fs"
	"time"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/object"
)

// Options are what the public package's options set.
type Options struct {
	Limit       int
	MustExist   bool
	Codec       codec.Codec
	AckDeadline time.Duration
	DeadLetter  *DeadLetter
	AutoRemove  bool
}

// valid returns an error unless a queue of this name can be opened with the options.
func (o Options) valid(name string) error {
	dead := o.DeadLetter
	switch {
	case o.Limit < 0:
		return fmt.Errorf("%w: limit %d is negative", fs.ErrInvalid, o.Limit)
	case o.AckDeadline < 0:
		return fmt.Errorf("%w: the ack deadline %v is negative", fs.ErrInvalid, o.AckDeadline)
	case dead == nil:
		return nil
	case dead.Attempts < 1 || dead.Attempts > maxFailures:
		return fmt.Errorf("%w: a dead letter needs 1 to %d attempts, not %d", fs.ErrInvalid, maxFailures, dead.Attempts)
	case dead.Name == "" || len(dead.Name) > object.MaxName:
		return fmt.Errorf("%w: the dead-letter queue's name must have 1 to %d bytes, not %d", fs.ErrInvalid, object.MaxName, len(dead.Name))
	case dead.Name == name:
		return fmt.Errorf("%w: it cannot be its own dead-letter queue", fs.ErrInvalid)
	}
	return nil
}
