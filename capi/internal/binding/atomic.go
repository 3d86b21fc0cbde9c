package binding

// The calls that change a key according to its value.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
)

// StoreIfAbsent sets a key's value if the key is missing.
func StoreIfAbsent(h Handle, key, value []byte, ttl Milliseconds) (isStored bool, err error) {
	m, key, value, err := findEntry(h, key, value)
	if err != nil {
		return false, err
	}
	err = m.update(key, ttl.duration(), func(_ []byte, found bool) []byte {
		isStored = !found
		if found {
			return nil
		}
		return value
	})
	return isStored, err
}

// CompareAndSwap replaces a key's value if the value equals old.
func CompareAndSwap(h Handle, key, givenOld, value []byte) (isSwapped bool, err error) {
	m, key, value, err := findEntry(h, key, value)
	if err != nil {
		return false, err
	}
	old, err := m.encodeValue(givenOld)
	if err != nil {
		return false, err
	}
	err = m.update(key, 0, func(stored []byte, found bool) []byte {
		isSwapped = found && (bytes.Equal(stored, old) || m.value.isPrintedAs(stored, givenOld))
		if !isSwapped {
			return nil
		}
		return value
	})
	return isSwapped, err
}

// ErrOverflow is the error for a sum that an int64 cannot hold.
var ErrOverflow = errors.New("the sum does not fit in 64 bits")

// Add adds to a key's value, which is zero if it is missing, and returns the sum.
func Add(h Handle, key []byte, amount int64, ttl Milliseconds) (sum int64, err error) {
	m, key, err := findKey(h, key)
	if err != nil {
		return 0, err
	}
	if t := m.value.Type; t != Int64 && t != JSON && t != GoType {
		return 0, m.Wrap(fmt.Errorf("%w: its values are not integers", fs.ErrInvalid))
	}
	a := addition{form: m.value, amount: amount}
	if err := m.update(key, ttl.duration(), a.decide); err != nil {
		return 0, err
	}
	if a.refusal != nil {
		return 0, m.Wrap(a.refusal)
	}
	return a.sum, nil
}

type addition struct {
	form        form
	amount, sum int64
	refusal     error
	encoded     [8]byte
}

func (a *addition) decide(stored []byte, found bool) (value []byte) {
	var old int64
	a.refusal = nil
	if found {
		old, a.refusal = a.parse(stored)
	}
	a.sum = old + a.amount
	switch {
	case a.refusal != nil:
	case (a.sum > old) != (a.amount > 0):
		a.refusal = ErrOverflow
	case a.form.Type == Int64:
		value = binary.LittleEndian.AppendUint64(a.encoded[:0], uint64(a.sum))
	default:
		value, a.refusal = a.form.encode(strconv.AppendInt(nil, a.sum, 10))
	}
	if a.refusal != nil {
		return nil
	}
	return value
}

func (a *addition) parse(stored []byte) (int64, error) {
	value, err := a.form.decode(stored)
	if err != nil {
		return 0, err
	}
	if a.form.Type == Int64 {
		return int64(binary.LittleEndian.Uint64(value)), nil
	}
	n, err := strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, ErrOverflow
	case err != nil:
		return 0, fmt.Errorf("%w: the value %.40s is not an integer", fs.ErrInvalid, value)
	}
	return n, nil
}
