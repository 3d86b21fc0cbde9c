package segment

import (
	"cmp"
	"io/fs"
	"log/slog"

	"github.com/casement/casement/internal/object"
	isegment "github.com/casement/casement/internal/segment"
)

// Placement says at which address processes map a segment. The pointers of package offptr
// work under every placement. Raw addresses mean the same everywhere only in symmetric
// mappings.
type Placement int

// The placements.
const (
	Anywhere         Placement = iota // each process maps it where it likes
	PreferSymmetric                   // a hint: the same address everywhere, if that address is free
	RequireSymmetric                  // a guarantee: the same address everywhere, or ErrNotSymmetric
)

// Option changes how a segment is created or opened.
type Option func(*options)

type options struct {
	Placement isegment.Placement
	Mode      fs.FileMode
	HasMode   bool
	logger    *slog.Logger
}

// WithPlacement sets the placement. It is recorded at creation, and every later Open
// follows it. Given to Open, RequireSymmetric makes Open fail rather than return a mapping
// that is not symmetric.
func WithPlacement(p Placement) Option {
	return func(o *options) { o.Placement = isegment.Placement(min(uint(p), 1<<31)) }
}

// WithMode sets the file's permissions exactly, whatever the umask. The default
// is 0600; an anonymous segment is by default open to whoever gets its descriptor.
func WithMode(m fs.FileMode) Option {
	return func(o *options) { o.Mode, o.HasMode = m, true }
}

// WithLogger sets where this attachment reports what has no caller to tell: an upgrade,
// damage met in the background, a handler's panic, a refused dead letter. The default is
// slog.Default, and nil is ignored. Each kind of fault gets at most ten lines a minute,
// with a count of the lines left out.
func WithLogger(l *slog.Logger) Option {
	return func(o *options) { o.logger = cmp.Or(l, o.logger) }
}

func configure(opts []Option) isegment.Config {
	o := object.Configure(opts)
	return isegment.Config{Placement: o.Placement, Mode: o.Mode, HasMode: o.HasMode, Logger: o.logger}
}
