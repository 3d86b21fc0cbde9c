package topic

// Messages are dropped a chunk at a time, from the head. A chunk may go when enough bytes lie after
// it. The dropper judges that by totals which never change, against an end of the log which only
// moves on. So its judgement stays true however long it is stopped before its CAS. But it goes by
// the retention that it has read, so it may drop one more chunk by a retention that has since been
// raised.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// followRetention gives the chunks that c will add a size that suits the retention.
func (c *call) followRetention() {
	const chunksPerRetention = 4 // so that the first and the last chunk add half as much again at most
	c.appendLog = c.Log
	c.appendLog.LimitChunks(c.root.retention.Load() / chunksPerRetention)
}

// SetRetention takes effect at its store. Publishers read the retention whenever they add a chunk.
func (t *Topic) SetRetention(retention shm.Size) error {
	return t.do(func(c *call) error {
		if t.root.retention.Swap(retention) > retention {
			c.followRetention()
			c.endOversizedChunk()
			c.dropUnretained()
		}
		return nil
	})
}

// endOversizedChunk appends a new chunk, if the last chunk has more room than the retention now
// allows. If there is no memory for a new chunk, the last chunk just fills.
func (c *call) endOversizedChunk() {
	isOpen, _ := c.SeekEnd()
	if !isOpen || c.Tail.Records.Size() <= c.appendLog.MaxChunk {
		return
	}
	size := c.appendLog.MaxChunk - shm.CacheLine
	at, size, err := chunklog.AllocUpTo[chunklog.Chunk](c.guard, heap.OnlyHigh, size, size, offptr.Try)
	if err == nil {
		c.InitChunk(at, size-chunklog.ChunkHeaderSize)
		_ = c.AppendEmpty(at, nil) // a closed log needs no chunk
		c.guard.Discard()
	}
}

// dropIfExtended calls dropUnretained, unless the log's last chunk is the same as at the previous
// call.
func (c *call) dropIfExtended() {
	_, _ = c.SeekEnd() // a closed log has an end too
	if c.Tail.Serial.Load() != c.droppedFor {
		c.dropUnretained()
	}
}

// dropUnretained drops the chunks that the retention does not reach.
func (c *call) dropUnretained() {
	_, _ = c.SeekEnd()
	c.droppedFor = c.Tail.Serial.Load()
	end := c.Tail.BytesBefore.Load() + uint64(c.Tail.Solo)
	retention := max(uint64(c.root.retention.Load()), 1) // so that the latest message stays
	c.dropWhile(func(next totals, _ shm.Size) bool { return end >= next.bytes+retention })
	c.guard.ScanIfDue()
}

// dropForRoom drops the wanted bytes, but not the latest message, and returns how many it has dropped.
func (c *call) dropForRoom(wanted shm.Size) shm.Size {
	c.forgetChunks()
	end, _ := c.end(c.guard, skipReserved)
	dropped := c.dropWhile(func(next totals, dropped shm.Size) bool { return dropped < wanted && next.messages < end })
	c.guard.Scan()
	return dropped
}

// Clear drops every message. A subscriber that is reading the last chunk may still get the rest of
// that chunk.
func (t *Topic) Clear() error {
	return t.do(func(c *call) error {
		end, _ := t.end(c.guard, cancelReserved)
		t.root.cleared.Raise(end)
		c.dropWhile(func(next totals, _ shm.Size) bool { return next.messages <= end })
		c.guard.Scan()
		return nil
	})
}

// dropWhile unlinks the head for as long as the head has a successor, and either the head has no
// message or mayGo agrees. mayGo is given the totals before the successor, and the bytes of the
// chunks dropped so far. dropWhile returns those bytes.
func (c *call) dropWhile(mayGo func(next totals, dropped shm.Size) bool) (dropped shm.Size) {
	c.forgetReading()
	defer c.guard.ClearHazard(readSlot)
	defer c.guard.ClearHazard(chunklog.FrontSlot)
	for {
		var head chunklog.OpenChunk
		c.Follow(&head, c.guard, chunklog.FrontSlot, &c.root.Head)
		successor := head.Successor(c.guard)
		if !successor.IsChunk() {
			return dropped
		}
		c.guard.SetHazard(readSlot, successor.Chunk().Block())
		if c.root.Head.Load() != head.At { // another call has dropped the head, and perhaps the successor too
			continue
		}
		next := c.OpenChunk(successor.Chunk())
		if next.Serial.Load() != head.Serial.Load()+1 {
			fault.Corrupt("the chunk at %#x is out of order", next.At)
		}
		if totalsBefore(&next) != totalsBefore(&head) && !mayGo(totalsBefore(&next), dropped) {
			return dropped
		}
		c.UnlinkHead(c.guard, head.At, next.At)
		dropped += head.Size()
	}
}
