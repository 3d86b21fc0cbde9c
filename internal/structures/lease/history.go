package lease

import (
	"encoding/binary"
	"math/bits"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// History is what has become of a message so far. It is stored with the message, on a lease or in the map.
type History uint64

// The fields of a history, as masks. Each count stops at its greatest value.
const (
	IsDelivered History = 1 << iota // a delivery is out, or its holder has died
	IsSuspect                       // the latest delivery ended in a death, which was not the message's first death
	IsAlone                         // the message is its holder's only suspect, so a death counts as its failure

	Cause    History = (1<<2 - 1) << 3 // of the last error
	Deaths   History = (1<<4 - 1) << 5
	Failures History = (1<<16 - 1) << 9
	Attempts History = (1<<28 - 1) << 25

	FirstDelivery = 1<<25 | IsDelivered
)

// The causes.
const (
	ErrorWithText = iota // which is empty if there has been no error
	MissedDeadline
	HolderDied
	ErrorWithoutRoom
)

// Get returns a field.
func (h History) Get(field History) int { return int(h & field >> bits.TrailingZeros64(uint64(field))) }

// With returns h with another value in a field.
func (h History) With(field History, n int) History {
	return h&^field | History(min(n, field.Get(field)))<<bits.TrailingZeros64(uint64(field))
}

func (h History) plusOne(field History) History { return h.With(field, h.Get(field)+1) }

// Delivered returns the history of a message that is being delivered.
func (h History) Delivered() History { return h.plusOne(Attempts) | IsDelivered }

// MaxErrorText is how much of an error's text is kept.
const MaxErrorText = 1 << 10

// Nack is how a delivery ends, if not by an ack or a death.
type Nack struct {
	IsFailure bool
	Delay     time.Duration
	Cause     int // with no text, ErrorWithText leaves the last error as it is
	ErrorText []byte
}

// After returns the history of a message whose delivery has ended with n.
func (h History) After(n Nack) History {
	if n.IsFailure {
		h = h.plusOne(Failures)
	}
	if n.Cause != ErrorWithText || len(n.ErrorText) > 0 {
		h = h.With(Cause, n.Cause)
	}
	return h &^ (IsDelivered | IsSuspect | IsAlone)
}

// AfterDeath returns the history of a message whose holder has died.
func (h History) AfterDeath() History {
	h = h.After(Nack{IsFailure: h&IsAlone != 0, Cause: HolderDied}).plusOne(Deaths)
	if h.Get(Deaths) > 1 {
		return h | IsSuspect
	}
	return h
}

// Envelope is a message with all that is known of it. The slices may lie in the segment. Its encoding is:
//
//	| the history above the size of the error's text (8 bytes) | that text, padded to a word | the message |
type Envelope struct {
	History            History
	ErrorText, Message []byte
}

// LastError says why the message last failed.
func (e *Envelope) LastError() string {
	switch e.History.Get(Cause) {
	case MissedDeadline:
		return fault.ErrExpired.Error()
	case HolderDied:
		return "the process that held the message died"
	case ErrorWithoutRoom:
		return "the segment had no room for the text of the error"
	}
	return string(e.ErrorText)
}

// AppendTo appends the encoding.
func (e *Envelope) AppendTo(b []byte) []byte {
	b = binary.LittleEndian.AppendUint64(b, uint64(e.History)<<textSizeBits|uint64(len(e.ErrorText)))
	b = append(b, e.ErrorText...)
	b = append(b, make([]byte, -len(e.ErrorText)&(shm.WordSize-1))...)
	return append(b, e.Message...)
}

// OpenEnvelope reads, in place, the encoding of a message that has come from a log.
func OpenEnvelope(b []byte, from *chunklog.Log) Envelope {
	if len(b) >= shm.WordSize {
		header := binary.LittleEndian.Uint64(b)
		textEnd := shm.WordSize + shm.Size(header&(1<<textSizeBits-1))
		start := shm.Align(textEnd, shm.WordSize)
		if size := shm.Size(len(b)); start <= size && from.Holds(size-start, 1) {
			return Envelope{History(header >> textSizeBits), b[shm.WordSize:textEnd], b[start:]}
		}
	}
	fault.Corrupt("a delayed message of %d bytes does not hold what its header says", len(b))
	return Envelope{}
}
