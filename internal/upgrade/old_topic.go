package upgrade

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// A topic's body, and the value of a position.
const (
	topicRetentionAt = 0
	topicPositionsAt = 16
	topicClearedAt   = 24

	positionOwnerAt = 0
	positionNextAt  = 8
	positionSize    = 16
	forgottenOwner  = 1
)

// oldTopic is a topic whose chunks have been claimed.
type oldTopic struct {
	oldLog
	retention int
	oldest    uint64 // the number of the first message that is neither dropped nor cleared
}

func (o *oldObject) claimTopic() oldTopic {
	t := oldTopic{oldLog: o.claimLog(), retention: o.setting("retention", topicRetentionAt, 0)}
	t.oldest = max(t.chunks[0].field(chunkMessagesBeforeAt), o.word(o.body+topicClearedAt))
	return t
}

// eachMessage visits the messages from the oldest on, and returns the number that the next message will have.
func (t oldTopic) eachMessage(visit func(message []byte)) (end uint64) {
	end = t.chunks[0].field(chunkMessagesBeforeAt)
	var current shm.Offset
	t.walk(cursor{}, func(c chunk, r run) {
		if r.count != 1 || c.At != current && c.field(chunkMessagesBeforeAt) != end {
			fault.Corrupt("the chunk at %#x has the wrong totals", c.At)
		}
		if end >= t.oldest {
			visit(r.payload)
		}
		current = c.At
		end++
	})
	if t.oldest > end {
		fault.Corrupt("it is cleared up to message %d, and only %d have been published", t.oldest, end)
	}
	return end
}

// eachPosition claims the named positions, and visits the positions that have not been forgotten.
func (t oldTopic) eachPosition(end uint64, visit func(name string, next uint64)) {
	t.walkChainBackward(t.word(t.body+topicPositionsAt), func(n node) {
		requireHashed(n, 0)
		position := t.valueOf(n, positionSize)
		next := wordIn(position, positionNextAt)
		if next > end {
			fault.Corrupt("it has a position at message %d, and only %d have been published", next, end)
		}
		if wordIn(position, positionOwnerAt) != forgottenOwner {
			visit(string(n.key), next)
		}
	})
}
