package testenv

import (
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// Record is a user's struct with every kind of field that needs encoding.
type Record struct {
	ID    uint64
	Text  string
	When  time.Time
	Marks []int16
}

// NewRecord returns a record that follows from id, with size bytes of text.
func NewRecord(id uint64, size int) Record {
	r := Record{ID: id, Text: string(Pattern(id, size)), When: time.Unix(int64(id), 7).UTC()}
	for i := range id % 4 {
		r.Marks = append(r.Marks, int16(id+i))
	}
	return r
}

// Same is Equal for any type. A nil slice is the same as an empty one.
func Same[T any](t Reporter, what string, got, want T) {
	t.Helper()
	bytesEqual := cmp.Comparer(func(a, b []byte) bool { return string(a) == string(b) })
	if cmp.Equal(got, want, bytesEqual) { // much faster than Diff on long slices
		return
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%.2000s", what, diff)
	}
}

// Units of size.
const (
	KiB = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

// Pattern returns n bytes that follow from seed, so that a torn or misplaced copy shows.
func Pattern(seed uint64, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte((seed+uint64(i))*0x9e3779b97f4a7c15>>56) | 1
	}
	return b
}
