package object

// What the public packages need, and their users must not see.

import "unsafe"

// Ref is what the public Segment embeds. It has no exported method or field, so the
// module's packages can reach the attachment, with Of, and users cannot.
type Ref struct{ attachment *Attachment }

func (r *Ref) ref() *Ref { return r }

// Public is a pointer to the public Segment, which this package cannot import. Its Ref
// must be its only field.
type Public[S any] interface {
	*S
	ref() *Ref
}

// Of returns the attachment behind a public Segment. Calling ref would keep its callers
// from being inlined.
func Of[S any, P Public[S]](s P) *Attachment { return (*Ref)(unsafe.Pointer(s)).attachment }

// Bind makes a new public Segment stand for an attachment.
func Bind[S any, P Public[S]](s P, a *Attachment) { s.ref().attachment = a }

// Configure returns what a public package's options set. It ignores nil options.
func Configure[Option ~func(*O), O any](opts []Option) (none O) {
	if len(opts) == 0 {
		return none // without allocating
	}
	var o O
	for _, apply := range opts {
		if apply != nil {
			apply(&o)
		}
	}
	return o
}
