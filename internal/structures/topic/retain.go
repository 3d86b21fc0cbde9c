package topic

// Messages are dropped a chunk at a time, from the head. A chunk may go when enough lies
// after it. That is judged by totals which never change, against an end of the log which only
// moves on, so it stays true however long the dropper is stopped before its CAS.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// dropUnretained drops the chunks that the retention does not reach, once for each last chunk.
func (c *call) dropUnretained() {
	_, _ = c.SeekEnd() // a closed log has an end too
	serial := c.Tail.Serial.Load()
	if serial == c.droppedFor {
		return
	}
	c.droppedFor = serial
	end := c.Tail.BytesBefore.Load() + uint64(c.Tail.Solo)
	retention := max(uint64(c.root.retention.Load()), 1) // so the latest stays
	c.dropWhile(func(next totals, _ shm.Size) bool { return end >= next.bytes+retention })
	c.guard.ScanIfDue()
}

// dropForRoom drops the wanted bytes, but not the latest message, and returns how many it has dropped.
func (c *call) dropForRoom(wanted shm.Size) shm.Size {
	c.forgetChunks()
	end, _ := c.end(c.guard, pass)
	dropped := c.dropWhile(func(next totals, dropped shm.Size) bool { return dropped < wanted && next.messages < end })
	c.guard.Scan()
	return dropped
}

// Clear drops every message. A subscriber that is reading the last chunk may still get the rest of that.
func (t *Topic) Clear() error {
	return t.do(func(c *call) error {
		end, _ := t.end(c.guard, settle)
		t.root.cleared.Raise(end)
		c.dropWhile(func(next totals, _ shm.Size) bool { return next.messages <= end })
		c.guard.Scan()
		return nil
	})
}

// dropWhile unlinks the head for as long as it has a successor, and either has no message or
// mayGo agrees. That is told the totals before the successor, and the bytes of the chunks
// dropped so far, which dropWhile returns.
func (c *call) dropWhile(mayGo func(next totals, dropped shm.Size) bool) (dropped shm.Size) {
	c.forgetReading()
	defer c.guard.ClearHazard(readSlot)
	defer c.guard.ClearHazard(chunklog.FrontSlot)
	for {
		var head chunklog.OpenChunk
		c.Follow(&head, c.guard, chunklog.FrontSlot, &c.root.Head)
		successor := head.Next.Load()
		if !successor.IsChunk() {
			return dropped
		}
		c.guard.SetHazard(readSlot, successor.Chunk().Block())
		if c.root.Head.Load() != head.At { // another has dropped it, and perhaps the successor too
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
