package upgrade

// The log of chunks under a queue or a topic.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// The log's part of a body, and a chunk.
const (
	headAt         = 64
	firstChunkAt   = 128
	firstChunkSize = 200

	chunkNextAt           = 8
	chunkKindAt           = 16
	chunkSerialAt         = 32
	chunkBaseAt           = 40
	chunkRecordsSizeAt    = 48
	chunkSoloSizeAt       = 56
	chunkMessagesBeforeAt = 80
	chunkHeadCursorAt     = 128
	chunkRecordsAt        = 192
	chunkSoloAt           = 208

	closedLog      = 1 // in place of the next chunk
	maxRecordsSize = 1 << 17
	endOfNumbers   = 1 << 62 // no message's number gets so high
)

// recordHeader begins a record.
type recordHeader uint64

const (
	vacantHeader recordHeader = 0
	sealHeader   recordHeader = 4

	reservedPhase  = 1
	publishedPhase = 2
	cancelledPhase = 3
)

func (h recordHeader) phase() uint64  { return uint64(h) & 7 }
func (h recordHeader) count() uint64  { return uint64(h) >> 3 & (1<<14 - 1) }
func (h recordHeader) first() uint64  { return uint64(h) >> 17 & (1<<14 - 1) }
func (h recordHeader) size() shm.Size { return shm.Size(h >> 31) }

// cursor is a message's place in its chunk.
type cursor struct {
	index    uint64
	position shm.Size   // of its record, in bytes
	lease    shm.Offset // that moved a head cursor here
}

func cursorOf(word uint64) cursor {
	return cursor{word & (1<<14 - 1), shm.Size(word>>14&(1<<15-1)) * shm.WordSize, shm.Offset(word>>29) * leaseSize}
}

type chunk struct {
	block
	header, records []byte
}

func (c chunk) field(at int) uint64 { return wordIn(c.header, at) }

func (o *oldObject) chunkIn(b block) chunk {
	c := chunk{block: b, header: o.read(b, 0, chunkRecordsAt)}
	size := c.field(chunkRecordsSizeAt)
	isSound := size > 0 && size <= maxRecordsSize && size%shm.WordSize == 0 && c.field(chunkKindAt) == 0
	if !isSound || c.field(chunkBaseAt) >= endOfNumbers || c.field(chunkMessagesBeforeAt) >= endOfNumbers {
		fault.Corrupt("the chunk at %#x has an impossible size or number", b.At)
	}
	c.records = o.read(b, chunkRecordsAt, shm.Size(size))
	return c
}

func (c chunk) headerAt(position shm.Size) recordHeader {
	if position >= shm.Size(len(c.records)) {
		fault.Corrupt("the records of the chunk at %#x have no end", c.At)
	}
	return recordHeader(wordIn(c.records, int(position)))
}

// run is some messages of one record, end to end.
type run struct {
	payload []byte
	count   int
}

// messagesFrom returns the messages of a published record, from a cursor on.
func (o *oldObject) messagesFrom(c chunk, at cursor) run {
	h := c.headerAt(at.position)
	payload := o.read(c.block, chunkRecordsAt+at.position+shm.WordSize, h.size())
	if solo := c.field(chunkSoloSizeAt); solo != 0 {
		payload = o.read(c.block, chunkSoloAt, shm.Size(solo))
	}
	width, skipped := o.types[0].Width(), at.index-h.first()
	holds := width < 0 && h.count() == 1 || width >= 0 && uint64(len(payload)) == h.count()*uint64(width)
	if h.phase() != publishedPhase || skipped >= h.count() || !holds {
		fault.Corrupt("a record of the chunk at %#x does not hold what its header says", c.At)
	}
	return run{payload[int(skipped)*max(width, 0):], int(h.count() - skipped)}
}

// oldLog is the chunks that are linked.
type oldLog struct {
	*oldObject
	chunks   []chunk
	isClosed bool
}

// claimLog claims the chunks.
func (o *oldObject) claimLog() oldLog {
	l := oldLog{oldObject: o}
	for at := o.link(o.body + headAt); ; {
		b := block{Extent: sys.Extent{At: at, Size: firstChunkSize}}
		if at != o.body+firstChunkAt {
			b = o.claim(at)
		}
		c := o.chunkIn(b)
		if n := len(l.chunks); n > 0 && c.field(chunkSerialAt) != l.chunks[n-1].field(chunkSerialAt)+1 {
			fault.Corrupt("the chunk at %#x is out of order", at)
		}
		l.chunks = append(l.chunks, c)
		at = shm.Offset(c.field(chunkNextAt))
		if at <= closedLog {
			l.isClosed = at == closedLog
			return l
		}
	}
}

// walk visits the published messages from a cursor in the first chunk on. A record that is still
// reserved has lost its writer. It returns the sequence number at which the log ends.
func (l oldLog) walk(from cursor, visit func(chunk, run)) (end uint64) {
	for i, c := range l.chunks {
		if i > 0 && c.field(chunkBaseAt) != end {
			fault.Corrupt("the chunk at %#x does not follow on from the one before", c.At)
		}
		end = c.field(chunkBaseAt) + l.walkChunk(c, from, visit)
		from = cursor{}
	}
	return end
}

// walkChunk returns the index after that of the chunk's last message.
func (l oldLog) walkChunk(c chunk, at cursor, visit func(chunk, run)) (end uint64) {
	for {
		h := c.headerAt(at.position)
		switch {
		case h == vacantHeader && c.field(chunkNextAt) != 0:
			fault.Corrupt("the chunk at %#x has a successor but no seal", c.At)
		case h == vacantHeader || h == sealHeader:
			return at.index
		case h.phase() == publishedPhase:
			visit(c, l.messagesFrom(c, at))
		case h.phase() != reservedPhase && h.phase() != cancelledPhase || h.first() != at.index:
			fault.Corrupt("a record has the impossible header %#x", uint64(h))
		}
		at = cursor{index: h.first() + h.count(), position: at.position + shm.WordSize + shm.Align(h.size(), shm.WordSize)}
	}
}
