//go:build !sim

package model_test

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// mappings are two attachments to one segment, at different addresses.
type mappings [2]*segment.Segment

func newMappings(t *rapid.T, size int64) *mappings {
	s := testseg.New(t, size)
	m := &mappings{s, testseg.Attach(t, s)}
	if m[0].Base() == m[1].Base() {
		t.Fatalf("both mappings are at %p", s.Base())
	}
	return m
}

func side(t *rapid.T) int { return rapid.IntRange(0, 1).Draw(t, "side") }

func (m *mappings) reattach(t *rapid.T, i int) {
	env.OK(t, m[i].Close())
	m[i] = testseg.Attach(t, m[1-i])
}

// sizes covers empty, small, chunk-sized and multi-page payloads.
var sizes = rapid.OneOf(rapid.IntRange(0, 64), rapid.IntRange(0, 64), rapid.IntRange(0, 9000), rapid.IntRange(0, 70_000))

type heapBlock struct {
	slice offptr.Slice[byte]
	seed  uint64
}

func TestHeapMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newMappings(t, env.MiB)
		var blocks []heapBlock
		var made uint64
		var loose int64
		allocate := func(t *rapid.T, s *segment.Segment, n int) {
			slice, err := offptr.MakeSlice[byte](s, n)
			if errors.Is(err, segment.ErrNoSpace) && len(blocks) > 0 {
				return
			}
			env.OK(t, err)
			b := slice.Deref(s)
			env.Equal(t, "zero bytes", bytes.Count(b, []byte{0}), n)
			env.Equal(t, "misalignment", uintptr(unsafe.Pointer(unsafe.SliceData(b)))%16, 0)
			made++
			copy(b, env.Pattern(made<<32, n))
			blocks = append(blocks, heapBlock{slice, made << 32})
			loose += int64(heap.RoundUp(shm.Size(n)))
		}
		free := func(t *rapid.T, s *segment.Segment, i int) {
			b := blocks[i]
			if !bytes.Equal(b.slice.Deref(s), env.Pattern(b.seed, b.slice.Len())) {
				t.Fatalf("the block %v was overwritten", b.slice)
			}
			env.OK(t, offptr.FreeSlice(s, b.slice))
			env.Is(t, offptr.FreeSlice(s, b.slice), fs.ErrInvalid)
			blocks = slices.Delete(blocks, i, i+1)
			loose -= int64(heap.RoundUp(shm.Size(b.slice.Len())))
		}
		t.Repeat(map[string]func(*rapid.T){
			"allocate": func(t *rapid.T) {
				s, n := m[side(t)], sizes.Draw(t, "size")
				for range rapid.IntRange(1, 12).Draw(t, "count") {
					allocate(t, s, n)
				}
			},
			"free": func(t *rapid.T) {
				s := m[side(t)]
				for range min(rapid.IntRange(1, 12).Draw(t, "count"), len(blocks)) {
					free(t, s, rapid.IntRange(0, len(blocks)-1).Draw(t, "block"))
				}
			},
			"reattach": func(t *rapid.T) { m.reattach(t, side(t)) },
			"check":    func(t *rapid.T) { env.Equal(t, "loose bytes", testseg.Rest(t, m[side(t)]).Loose, loose) },
		})
		for len(blocks) > 0 {
			free(t, m[len(blocks)%2], 0)
		}
		env.Equal(t, "bytes in use", testseg.Rest(t, m[:]...).Used, 0)
		allocate(t, m[0], int(object.Of(m[0]).Segment.Heap.Largest())) // it has all come together again
	})
}
