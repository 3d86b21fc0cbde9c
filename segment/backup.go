package segment

import (
	"context"
	"io"

	"github.com/casement/casement/internal/object"
	isegment "github.com/casement/casement/internal/segment"
)

// Backup writes the segment as it was at one instant, while others use it. Memory that
// users write through offptr's pointers is the exception: Backup copies that memory as it
// finds it.
//
// The calls of all processes wait, whatever their contexts say, and ack deadlines stand
// still, while the memory in use is copied aside. They do not wait while the copy is
// written to w. The copy lies in memory, or in os.TempDir if memory is short. With room in
// neither, Backup gives ErrNoSpace.
//
// A callback that runs long does not hold a backup up, and may itself call Backup. But if
// some process will not pause, Backup gives ErrBusy after about three seconds, and names
// that process. The process may be stopped, or may be spending that long in a codec, in a
// call on an offptr.Domain, in Named's init, in Event.Wait's ready, or in a long Check,
// Stats, Trim, Len, Remove or dump.
//
// Backups of one segment take turns. The caller's death or stop holds others up for under a
// second. After an error, what w has been given is no backup, and Restore refuses it.
func (s *Segment) Backup(ctx context.Context, w io.Writer) error {
	return s.mapped().Wrap(s.mapped().Backup(ctx, w))
}

// Restore makes a segment from a backup, as if all its processes had been killed at that instant.
// The name and options are as for Create, but the placement is the backup's, and a symmetric segment
// keeps its address. size is 0 for the backup's ceiling, or a larger ceiling.
//
// A name that is taken gives fs.ErrExist, a short or damaged backup gives ErrCorrupt, and a
// backup from a later release gives ErrVersion. The name appears only when the segment is
// whole, so an error or a death makes nothing. Restore waits only for r, and reads nothing
// past the backup's end.
func Restore(name string, size int64, r io.Reader, opts ...Option) (*Segment, error) {
	mapped, err := isegment.Restore(name, size, r, configure(opts))
	s, err := attach(name, mapped, err)
	if err == nil {
		_ = object.Of(s).Maintenance.Recover() // among many dead peers, attaching leaves some for later. Check reports any damage
	}
	return s, err
}
