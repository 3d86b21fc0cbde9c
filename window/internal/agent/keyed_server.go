package agent

import (
	"bytes"

	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/transport"
)

// scanBytes is about how many bytes of entries a scan returns.
const scanBytes = 64 << 10

type servedKeyed struct{ *keyed.Raw }

// entry is a key's value, or says that the key has none.
type entry struct {
	found bool
	value []byte
}

func (e entry) write(w message.Writer) message.Writer { return w.Bool(e.found).Bytes(e.value) }

func (e entry) equal(other entry) bool {
	return e.found == other.found && bytes.Equal(e.value, other.value)
}

func readEntry(r *message.Reader) entry { return entry{r.Bool(), r.Bytes()} }

func writeKey(w message.Writer, k keyed.Key) message.Writer {
	return w.Int(int64(k.Order)).Bytes(k.Bytes)
}

func readKey(r *message.Reader) keyed.Key { return keyed.Key{Order: uint64(r.Int()), Bytes: r.Bytes()} }

func (t servedKeyed) serve(req transport.Request, c *caller, o op, r *message.Reader) ([]byte, error) {
	if o == opBatch {
		return t.serveBatch(req, c, r)
	}
	switch key := readKey(r); {
	case o == opChange:
		return t.change(key, r)
	case r.End() != nil:
	case o == opScan:
		return t.scan(key)
	case o == opLoad:
		reply := entry{}.write(smallBuffer())
		_, err := t.LoadKey(key, func(value []byte) { reply = entry{true, value}.write(reply[:0]) })
		return reply, err
	}
	return nil, message.ErrMalformed
}

// change gives a key a new entry, if the key has the expected entry or the change is unconditional.
func (t servedKeyed) change(key keyed.Key, r *message.Reader) ([]byte, error) {
	conditional, expected, next, wantFormer := r.Bool(), readEntry(r), readEntry(r), r.Bool()
	if err := r.End(); err != nil {
		return nil, err
	}
	action := keyed.Delete
	if next.found {
		action = keyed.Set
		if err := t.Verify(key, next.value); err != nil { // whatever the condition
			return nil, malformed(err)
		}
	}
	reply := smallBuffer()
	err := t.Update(key, func(value []byte, found bool) ([]byte, keyed.Op) {
		former := entry{found, value}
		if conditional && !former.equal(expected) {
			reply = former.write(reply[:0].Bool(false))
			return nil, keyed.Keep
		}
		if !wantFormer {
			former = entry{}
		}
		reply = former.write(reply[:0].Bool(true))
		return next.value, action
	})
	return reply, err
}

func (t servedKeyed) scan(from keyed.Key) ([]byte, error) {
	var entries message.Writer
	reply := writeKey(smallBuffer().Bool(false), keyed.Key{})
	err := t.Range(from, func(key keyed.Key, value []byte) bool {
		if len(entries) >= scanBytes {
			reply = writeKey(reply[:0].Bool(true), key)
			return false
		}
		entries = writeKey(entries, key).Bytes(value)
		return true
	})
	return append(reply, entries...), err
}
