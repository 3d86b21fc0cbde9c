package main

import "unsafe"

// The contents of messages, as in peers/queue.h: word i holds value+i, and the receiver adds up every word.

const golden = 0x9E3779B97F4A7C15

type (
	message64 [8]uint64
	message4k [512]uint64
)

// valueOf is never zero.
func valueOf(producer int, n uint64) uint64 { return (2*n + uint64(producer) + 1) * golden }

// sumOf is the sum of a message of so many words that was filled with value.
func sumOf(value, words uint64) uint64 { return value*words + words*(words-1)/2 }

func (m *message64) fill(v uint64) {
	m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7] = v, v+1, v+2, v+3, v+4, v+5, v+6, v+7
}

func (m *message64) sum() uint64 {
	return (m[0] + m[1]) + (m[2] + m[3]) + (m[4] + m[5]) + (m[6] + m[7])
}

// wordsOf views a message as words.
func wordsOf[M any](m *M) []uint64 {
	return unsafe.Slice((*uint64)(unsafe.Pointer(m)), unsafe.Sizeof(*m)/8)
}

func wordsIn(b []byte) []uint64 { return unsafe.Slice((*uint64)(unsafe.Pointer(&b[0])), len(b)/8) }

// A message100 uses its first 100 bytes: twelve words and a half.
type message100 struct {
	line     message64
	rest     [4]uint64
	halfWord uint32
}

func as100(b []byte) *message100 { return (*message100)(unsafe.Pointer((*[100]byte)(b))) }

func (m *message100) fill(v uint64) {
	m.line.fill(v)
	m.rest[0], m.rest[1], m.rest[2], m.rest[3], m.halfWord = v+8, v+9, v+10, v+11, uint32(v)
}

func (m *message100) sum() uint64 {
	return m.line.sum() + m.rest[0] + m.rest[1] + m.rest[2] + m.rest[3] + uint64(m.halfWord)
}

func fillWords(words []uint64, v uint64) {
	for ; len(words) >= 8; words, v = words[8:], v+8 {
		(*message64)(words).fill(v)
	}
	for i := range words {
		words[i] = v + uint64(i)
	}
}

func sumWords(words []uint64) (s uint64) {
	for ; len(words) >= 8; words = words[8:] {
		s += (*message64)(words).sum()
	}
	for _, w := range words {
		s += w
	}
	return s
}

// An rng is the xorshift generator of the C++ drivers.
type rng uint64

func newRNG(seed int) rng { return rng(uint64(seed+1) * golden) }

func (r *rng) next() uint64 {
	x := *r
	x ^= x << 13
	x ^= x >> 7
	x ^= x << 17
	*r = x
	return uint64(x)
}
