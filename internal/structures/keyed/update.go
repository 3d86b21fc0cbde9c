package keyed

// Update and Range (range.go) run a user's callback, which may make calls of its own. In a full segment
// there may be no guard for those calls. So the callback runs during an offer, in which its caller's
// per-call context may be taken away. The caller then gets another context, and finds its place again.

import (
	"bytes"

	"github.com/casement/casement/internal/layout"
	isync "github.com/casement/casement/internal/sync"
)

// maxRemembered is the largest value that Update copies in order to be able to offer its context.
const maxRemembered = 4 << 10

// updater is what an Update knows of its callback's last answer.
type updater[V any, AnyOp ~int] struct {
	result V
	op     Op
	// buffer has the value that the callback was shown, if that value was small enough to remember,
	// and then the new value.
	buffer   *layout.Buffer
	shownLen int
	wasFound bool
	// isPending says that the context was taken away before the answer could be carried out.
	isPending bool
	failure   error // of decoding the old value, or of encoding the new value
}

// Update does what f says, and returns the value that the key then has. It is a function, so that f
// can return the public packages' Op.
func Update[K comparable, V any, AnyOp ~int](t *Typed[K, V], k K, f func(old V, loaded bool) (V, AnyOp)) (V, error) {
	var zero V
	u := updater[V, AnyOp]{buffer: layout.NewBuffer()}
	defer u.buffer.Recycle()
	attempt := func(c *Call, offer isync.Offer) error {
		key, err := t.Keys.Encode(&k, &c.Local.key)
		if err != nil {
			return t.Untyped.Wrap(err)
		}
		return t.Untyped.update(c, key, nil, func(value []byte, found bool) ([]byte, Op) {
			return u.decide(t.Values, offer, f, value, found)
		})
	}
	err := t.Untyped.handle.DoWithOffer(attempt)
	for err == nil && u.isPending {
		err = t.Untyped.handle.DoWithOffer(attempt)
	}
	if err == nil && u.failure != nil {
		err = t.Untyped.Wrap(u.failure)
	}
	if err == nil && (u.op < Keep || u.op > Delete) {
		err = t.Untyped.Wrap(UnknownOp(u.op))
	}
	if err != nil || u.op == Delete {
		return zero, err
	}
	return u.result, nil
}

func (u *updater[V, AnyOp]) decide(
	values *layout.Encoder[V], offer isync.Offer, f func(V, bool) (V, AnyOp), value []byte, found bool,
) ([]byte, Op) {
	b := u.buffer
	answerStands := u.isPending && found == u.wasFound && bytes.Equal(value, b.Bytes[:u.shownLen])
	u.isPending = false
	if answerStands {
		return b.Bytes[u.shownLen:], u.op
	}

	var old V
	if found {
		u.failure = values.Decode(value, &old)
	}
	if u.failure != nil {
		RequireNoDamage(u.failure)
		return nil, Keep
	}
	b.Bytes = b.Bytes[:0]
	if len(value) <= maxRemembered {
		b.Bytes = append(b.Bytes, value...)
		offer.Begin()
	} else {
		offer.BeginAndKeep()
	}
	u.shownLen, u.wasFound = len(b.Bytes), found
	result, op := f(old, found)
	u.result, u.op = result, Op(op)
	kept := offer.Resume()

	switch u.op {
	case Set:
		u.failure = values.Append(b, &u.result)
		if u.failure != nil {
			return nil, Keep
		}
	case Delete:
	default:
		u.result = old
		return nil, Keep
	}
	if !kept {
		u.isPending = true
		return nil, Keep
	}
	return b.Bytes[u.shownLen:], u.op
}
