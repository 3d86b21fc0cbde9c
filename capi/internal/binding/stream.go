package binding

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/txn"
)

// sink is a queue or a topic. Its messages have been encoded.
type sink interface {
	valueForm() form
	push(message []byte, delay, timeout Milliseconds) error
	pushFilled(size int, fill func([]byte) bool, timeout Milliseconds) error
	pushIn(tx *txn.Tx, message []byte, delay Milliseconds) error
	CloseSend() error
	Wrap(error) error
}

const anySink = "a queue or a topic"

// findSink returns a queue or a topic, and a message in its encoding.
func findSink(h Handle, given []byte) (s sink, message []byte, err error) {
	s, err = find[sink](h, anySink)
	if err != nil {
		return nil, nil, err
	}
	message, err = s.valueForm().encode(given)
	if err != nil {
		return nil, nil, s.Wrap(err)
	}
	return s, message, nil
}

// Push pushes to a queue, or publishes to a topic.
func Push(h Handle, given []byte, delay, timeout Milliseconds) error {
	s, message, err := findSink(h, given)
	if err != nil {
		return err
	}
	return s.push(message, delay, timeout)
}

var errGivenUp = errors.New("the function that was to fill the message has given up")

// PushInPlace pushes the message that fill writes, unless fill returns false.
func PushInPlace(h Handle, size uint64, fill func([]byte) bool, timeout Milliseconds) error {
	s, err := find[sink](h, anySink)
	switch {
	case err != nil:
		return err
	case size > segment.MaxSize:
		return fmt.Errorf("%w: the size is %d, which is more than any segment's", fs.ErrInvalid, size)
	case !s.valueForm().isBytes():
		return s.Wrap(fmt.Errorf("%w: only bytes, strings and codecs' messages can be pushed in place or in parts", fs.ErrInvalid))
	case size == 0:
		return s.push(nil, 0, timeout)
	}
	var isFilled bool
	err = s.pushFilled(int(size), func(room []byte) bool {
		isFilled = fill(room)
		return isFilled
	}, timeout)
	if err == nil && !isFilled {
		return errGivenUp
	}
	return err
}

// PushParts pushes the parts as one message.
func PushParts(h Handle, parts [][]byte, timeout Milliseconds) error {
	var size uint64
	for _, part := range parts {
		size += uint64(len(part))
	}
	if size < leastInPlace {
		return Push(h, bytes.Join(parts, nil), 0, timeout)
	}
	return PushInPlace(h, size, func(room []byte) bool {
		for _, part := range parts {
			room = room[copy(room, part):]
		}
		return true
	}, timeout)
}

// CloseSend closes a queue or a topic for all senders.
func CloseSend(h Handle) error {
	s, err := find[sink](h, anySink)
	if err != nil {
		return err
	}
	return s.CloseSend()
}

// source is a queue, a subscription, a cursor or a computation.
type source interface {
	receive(timeout Milliseconds, buffer []byte) (Message, error)
}

// Receive returns a source's next message. The message lies in the buffer if it fits and the buffer is not nil.
func Receive(h Handle, timeout Milliseconds, buffer []byte) (Message, error) {
	s, err := find[source](h, "a queue, a subscription, a cursor or a computation")
	if err != nil {
		return Message{}, err
	}
	return s.receive(timeout, buffer)
}
