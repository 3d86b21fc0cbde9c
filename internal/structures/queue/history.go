package queue

import (
	"encoding/binary"
	"math"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// history is what has become of a message so far. It goes with the message from lease to map and back.
type history struct {
	attempts, failures, deaths int
	cause                      cause
	isDelivered                bool // a delivery is out, or its holder has died
	isSuspect                  bool // the latest delivery ended in a death, and not the message's first
	isAlone                    bool // it is its holder's only suspect, so a death is its failure
}

// cause says what a message's last error was.
type cause uint8

const (
	errorWithText cause = iota // which is empty if there has been no error
	missedDeadline
	holderDied
	errorWithoutRoom
)

func (c cause) describe(text []byte) string {
	switch c {
	case missedDeadline:
		return fault.ErrExpired.Error()
	case holderDied:
		return "the process that held the message died"
	case errorWithoutRoom:
		return "the segment had no room for the text of the error"
	}
	return string(text)
}

// afterDeath returns the history of a message whose holder has died.
func (h history) afterDeath() history {
	if h.isAlone {
		h.failures++
	}
	h.deaths++
	h.cause, h.isDelivered, h.isSuspect, h.isAlone = holderDied, false, h.deaths > 1, false
	return h
}

// packedHistory is a history in 53 bits. Each count stops at its greatest value.
//
//	| attempts (28) | failures (16) | deaths (4) | cause (2) | isAlone | isSuspect | isDelivered |
type packedHistory uint64

const (
	deliveredBit packedHistory = 1 << iota
	suspectBit
	aloneBit

	causeShift, deathsShift, failuresShift, attemptsShift = 3, 5, 9, 25
	maxCause, maxDeaths, maxFailures, maxAttempts         = 1<<2 - 1, 1<<4 - 1, 1<<16 - 1, 1<<28 - 1

	firstDelivery = 1<<attemptsShift | deliveredBit
)

func (h history) pack() packedHistory {
	flag := func(isSet bool, bit packedHistory) packedHistory {
		if isSet {
			return bit
		}
		return 0
	}
	counts := min(h.attempts, maxAttempts)<<attemptsShift | min(h.failures, maxFailures)<<failuresShift |
		min(h.deaths, maxDeaths)<<deathsShift | int(h.cause)<<causeShift
	return packedHistory(counts) | flag(h.isDelivered, deliveredBit) | flag(h.isSuspect, suspectBit) | flag(h.isAlone, aloneBit)
}

func (p packedHistory) unpack() history {
	return history{
		attempts: int(p >> attemptsShift & maxAttempts), failures: int(p >> failuresShift & maxFailures),
		deaths: int(p >> deathsShift & maxDeaths), cause: cause(p >> causeShift & maxCause),
		isDelivered: p&deliveredBit != 0, isSuspect: p&suspectBit != 0, isAlone: p&aloneBit != 0,
	}
}

// envelope is a message with all that is known of it. The slices may lie in the segment.
type envelope struct {
	history
	errorText, message []byte
}

// In the map, a key is the time at which its message is due and then a serial number, both big-endian. A value is:
//
//	| the history above the size of the error's text (8 bytes) | that text, padded to a word | the message |
const (
	keySize     = 2 * shm.WordSize
	valueHeader = shm.WordSize
)

func (e *envelope) size() shm.Size {
	return valueHeader + shm.Align(shm.Size(len(e.errorText)), shm.WordSize) + shm.Size(len(e.message))
}

func (e *envelope) appendTo(value []byte) []byte {
	value = binary.LittleEndian.AppendUint64(value, uint64(e.pack())<<textSizeBits|uint64(len(e.errorText)))
	value = append(value, e.errorText...)
	value = append(value, make([]byte, -len(e.errorText)&(shm.WordSize-1))...)
	return append(value, e.message...)
}

// openEnvelope reads a value of the map, in place.
func (v *view) openEnvelope(value []byte) envelope {
	if len(value) >= valueHeader {
		header := binary.LittleEndian.Uint64(value)
		textEnd := valueHeader + shm.Size(header&(1<<textSizeBits-1))
		start := shm.Align(textEnd, shm.WordSize)
		if size := shm.Size(len(value)); start <= size && v.Holds(size-start, 1) {
			return envelope{packedHistory(header >> textSizeBits).unpack(), value[valueHeader:textEnd], value[start:]}
		}
	}
	fault.Corrupt("a delayed message of %d bytes does not hold what its header says", len(value))
	return envelope{}
}

func dueOf(key []byte) shm.Instant {
	if len(key) != keySize || key[0] > math.MaxInt8 {
		fault.Corrupt("a delayed message has the impossible key %.32x", key)
	}
	return shm.Instant(binary.BigEndian.Uint64(key))
}
