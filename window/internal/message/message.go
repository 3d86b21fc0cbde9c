// Package message encodes what ranks send to each other: numbers, byte strings
// and errors.
package message

import "encoding/binary"

// Writer is a message being built. Like append, its methods return the longer message.
type Writer []byte

// Int appends a number.
func (w Writer) Int(v int64) Writer { return binary.AppendVarint(w, v) }

// Bool appends a flag.
func (w Writer) Bool(v bool) Writer {
	if v {
		return w.Int(1)
	}
	return w.Int(0)
}

// Bytes appends a byte string.
func (w Writer) Bytes(b []byte) Writer { return append(w.Int(int64(len(b))), b...) }

// Text appends a string.
func (w Writer) Text(s string) Writer { return append(w.Int(int64(len(s))), s...) }

// Reader takes a message apart. Once something is amiss it yields zero values,
// and End says so.
type Reader struct {
	rest []byte
	bad  bool
}

// Read returns a reader whose byte strings are parts of b.
func Read(b []byte) *Reader { return &Reader{rest: b} }

func (r *Reader) fail() { r.rest, r.bad = nil, true }

// Int reads a number.
func (r *Reader) Int() int64 {
	v, n := binary.Varint(r.rest)
	if n <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Upto reads a number from 0 to most.
func (r *Reader) Upto(most int) int {
	v := r.Int()
	if v < 0 || v > int64(most) {
		r.fail()
		return 0
	}
	return int(v)
}

// Bool reads a flag.
func (r *Reader) Bool() bool { return r.Upto(1) == 1 }

// Bytes reads a byte string.
func (r *Reader) Bytes() []byte {
	length, n := binary.Uvarint(r.rest) // zigzag: twice the length, or odd for a negative length
	if n <= 0 || length%2 != 0 || length/2 > uint64(len(r.rest)-n) {
		r.fail()
		return nil
	}
	end := n + int(length/2)
	b := r.rest[n:end:end]
	r.rest = r.rest[end:]
	return b
}

// Text reads a string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// More reports whether anything is left.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// Remainder returns what has not been read.
func (r *Reader) Remainder() []byte { return r.rest }

// Rest reads the byte strings that fill the remainder.
func (r *Reader) Rest() (all [][]byte) {
	for r.More() {
		all = append(all, r.Bytes())
	}
	return all
}

// End returns ErrMalformed unless the message held just what has been read.
func (r *Reader) End() error {
	if r.bad || r.More() {
		return ErrMalformed
	}
	return nil
}
