package chunklog

import (
	"math/bits"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// Log is a log as any process can read it.
type Log struct {
	mem   shm.Memory
	heap  *heap.Heap
	ends  *Ends
	first offptr.Ptr[Chunk]

	Width     int      // of a message, or -1 if messages vary in size
	MaxChunk  shm.Size // a power of two
	MaxInline shm.Size // a larger message that does not fit the last chunk gets a chunk of its own
}

const (
	minChunk = 512*shm.Normal + 320*shm.Tiny // tiny chunks hold three words, and then seven
	// A chunk costs about a microsecond to allocate and free, and an idle context may protect two
	// chunks, so chunks are large only in a large segment.
	largestChunk     = 128 << 10
	chunksPerSegment = 256
)

// New returns the log with these ends and this first chunk, which lie in its structure's root.
func New(env *offptr.Env, ends *Ends, first *First, width int) Log {
	at := offptr.Ptr[Chunk](env.Mem.OffsetOf(unsafe.Pointer(first)))
	l := Log{mem: env.Mem, heap: env.Heap, ends: ends, first: at, Width: width, MaxChunk: largestChunk}
	l.LimitChunks(env.Mem.Size() / chunksPerSegment)
	return l
}

// LimitChunks keeps the chunks that this process adds within a size, as far as chunks can be that
// small.
func (l *Log) LimitChunks(size shm.Size) {
	size = min(max(size, minChunk), l.MaxChunk)
	l.MaxChunk = shm.Tuned(shm.Size(1)<<(bits.Len64(uint64(size))-1), minChunk+shm.CacheLine)
	l.MaxInline = shm.Tuned(l.MaxChunk/4, 32)
}

// Init makes an empty log in zeroed memory.
func (l *Log) Init() {
	first := offptr.Ptr[First](l.first).Deref(l.mem)
	first.chunk.RecordsSize.StoreRelease(shm.WordSize)
	first.seal.StoreRelease(SealHeader)
	l.ends.Head.StoreRelease(l.first)
	l.ends.Tail.StoreRelease(l.first)
}

// IsFirst reports whether a chunk is the chunk in the root, which is not a block of its own.
func (l *Log) IsFirst(at offptr.Ptr[Chunk]) bool { return at == l.first }

// RaceRelease tells the race detector that the caller hands something over through the log.
func (l *Log) RaceRelease() { shm.RaceRelease(l.first.Offset()) }

// RaceAcquire tells the race detector that the caller has been handed something.
func (l *Log) RaceAcquire() { shm.RaceAcquire(l.first.Offset()) }

// RequireFit returns an error unless a block of this size can hold the message.
func RequireFit(message, block shm.Size) error {
	if largest := block - min(block, ChunkHeaderSize+SoloRecordsSize); message > largest {
		return fault.TooLarge(uint64(message), uint64(largest))
	}
	return nil
}

// UnlinkHead unlinks a protected chunk whose successor is next, if that chunk is the head. It
// reports whether it has retired a block.
func (l *Log) UnlinkHead(g *offptr.Guard, at, next offptr.Ptr[Chunk]) (retired bool) {
	if l.ends.Head.Load() != at {
		return false
	}
	l.ends.Tail.CompareAndSwap(at, next)
	unlink := func() bool { return l.ends.Head.CompareAndSwap(at, next) }
	if l.IsFirst(at) {
		unlink()
		return false
	}
	return g.Unlink(at.Block(), unlink)
}

// IsChunk tells a chunk from the other blocks of its structure. The block must be filled in.
func (l *Log) IsChunk(block offptr.Ptr[offptr.Block]) bool {
	const kindAt = 2 * shm.WordSize
	return shm.At[shm.Word[BlockKind]](l.mem, block.Offset()+kindAt).Load() == ChunkBlock
}

// Linked is offptr.Hooks.Linked for a chunk. A new chunk's predecessor is protected by the
// guard that names the chunk.
func (l *Log) Linked(block offptr.Ptr[offptr.Block], isNew bool) bool {
	at := offptr.Ptr[Chunk](block)
	if !isNew {
		return l.ends.Head.Load() == at
	}
	return at.Deref(l.mem).prev.Load().Deref(l.mem).Next.Load() == Successor(at)
}
