package leaves

// How a batch reads a range of an ordered map: a leaf at a time, into a copy. The read covers the
// gaps between the keys too, so a key that comes into the range counts as a change.

import (
	"bytes"
	"slices"

	"github.com/casement/casement/internal/offptr"
)

// rangeRead is what a batch has seen in one cell.
type rangeRead struct {
	keyRange
	first, end int // its entries are inRanges[first:end] of the batch, in rising order
	version    version
}

// keyRange is the keys from low on, and below high unless isEndless.
type keyRange struct {
	low, high []byte
	isEndless bool
}

func (r *keyRange) isAbove(key []byte) bool { return r.isEndless || bytes.Compare(key, r.high) < 0 }

func (r *keyRange) has(key []byte) bool { return bytes.Compare(key, r.low) >= 0 && r.isAbove(key) }

// pass takes out of the range a key, and all keys that a walk in this direction meets earlier. The
// range may keep the key's bytes, so they must not change.
func (r *keyRange) pass(key []byte, isUp bool) {
	if isUp {
		r.low = append(slices.Clip(key), 0)
	} else {
		r.high, r.isEndless = key, false
	}
}

// Walk visits the keys within a bound, in its direction, with the batch's changes on top. visit may
// use the batch, and the walk then sees the changes that visit makes further on. The value that
// visit is shown is valid until visit uses the batch.
func (b *Batch) Walk(from Bound, visit func(key, value []byte) bool) error {
	from.Bytes = b.keep(from.Bytes)
	for {
		beyond, more, err := b.readRange(from)
		if err != nil {
			return err
		}
		goOn, err := b.visitRange(len(b.ranges)-1, from.Direction == Up, visit)
		if !goOn || !more {
			return err
		}
		from = beyond
	}
}

// readRange reads the cell in which the keys within a bound begin, and adds that read to the batch.
// beyond and more are as for Index.Seek.
func (b *Batch) readRange(from Bound) (beyond Bound, more bool, err error) {
	c := b.cursor
	r := rangeRead{first: len(b.inRanges)}
	for isSeen := false; !isSeen; {
		commit, err := b.beforeRead()
		if err != nil {
			return Bound{}, false, err
		}
		b.at = from
		more = c.Index.Seek(b.guard, &b.at, &c.Place, &c.beyond)
		beyond = Bound{Direction: c.beyond.Direction}
		if more {
			beyond.Bytes = b.keep(c.beyond.Bytes)
		}
		r.keyRange = keyRange{beyond.Bytes, from.Bytes, from.Direction == DownFromEnd}
		if from.Direction == Up {
			r.keyRange = keyRange{from.Bytes, beyond.Bytes, !more}
		}
		b.inRanges = b.inRanges[:r.first]
		r.version, isSeen = b.holdIfAsked(commit)
		isSeen = isSeen && b.eachEntryIn(&r.keyRange, func(key []byte) bool {
			b.inRanges = append(b.inRanges, seenEntry{key: b.keep(key)})
			return b.copyValue(&b.inRanges[len(b.inRanges)-1])
		})
	}
	r.end = len(b.inRanges)
	b.ranges = append(b.ranges, r)
	b.latest = &b.ranges[len(b.ranges)-1].version
	return beyond, more, b.afterRead()
}

// eachEntryIn moves the cursor to each entry of its leaf that lies in a range. It fails if visit does, or the cell has changed.
func (b *Batch) eachEntryIn(r *keyRange, visit func(key []byte) bool) (ok bool) {
	c := b.cursor
	below, ok := c.EntriesBelow(b.guard, c.SpareSlot, &c.Place, r.low)
	for rest := c.Entries &^ below; ok && rest != 0; rest = rest.Rest() {
		var key []byte
		key, ok = c.moveTo(b.guard, rest.First())
		if ok && !r.isAbove(key) {
			break
		}
		ok = ok && visit(key)
	}
	return ok
}

// visitRange merges a read's entries with the batch's changes in its range.
func (b *Batch) visitRange(read int, isUp bool, visit func(key, value []byte) bool) (goOn bool, err error) {
	r := b.ranges[read]
	rest, entries := r.keyRange, b.inRanges[r.first:r.end]
	for goOn = true; goOn; {
		var stored *seenEntry
		if len(entries) > 0 && isUp {
			stored = &entries[0]
		} else if len(entries) > 0 {
			stored = &entries[len(entries)-1]
		}
		own := b.firstChangeIn(&rest, isUp, stored)
		if own == nil && stored == nil {
			return true, nil
		}
		if stored != nil && (own == nil || bytes.Equal(own.key, stored.key)) {
			entries = withoutFirst(entries, isUp)
		}
		var key []byte
		key, goOn, err = b.visitEntry(own, stored, visit)
		rest.pass(key, isUp)
	}
	b.narrow(&b.ranges[read], &rest, len(entries), isUp)
	return false, err
}

func withoutFirst(entries []seenEntry, isUp bool) []seenEntry {
	if isUp {
		return entries[1:]
	}
	return entries[:len(entries)-1]
}

// visitEntry visits the batch's own change, or the stored entry if own is nil, and returns the key.
func (b *Batch) visitEntry(own *access, stored *seenEntry, visit func(key, value []byte) bool) (key []byte, goOn bool, err error) {
	if own != nil {
		key = own.key
		return key, own.change == deleting || visit(key, own.stored), nil
	}
	if b.Observer != nil && b.findAccess(b.cursor.Hash(stored.key), stored.key) == nil {
		err = b.Observer.CountKey()
	}
	var value []byte
	if err == nil {
		value, err = b.valueOf(stored)
	}
	return stored.key, err == nil && visit(stored.key, value), err
}

// firstChangeIn returns the first access in a range that changes its key, or nil if the stored
// entry comes before that access.
func (b *Batch) firstChangeIn(r *keyRange, isUp bool, stored *seenEntry) *access {
	if b.changes == 0 {
		return nil
	}
	sorted := b.sorted()
	firstFrom := func(key []byte) int {
		at, _ := slices.BinarySearchFunc(sorted, key, func(r ranked, key []byte) int { return bytes.Compare(b.accesses[r.index].key, key) })
		return at
	}
	at, step := len(sorted)-1, -1
	if isUp {
		at, step = firstFrom(r.low), 1
	} else if !r.isEndless {
		at = firstFrom(r.high) - 1
	}
	for ; at >= 0 && at < len(sorted); at += step {
		a := &b.accesses[sorted[at].index]
		if !r.has(a.key) || stored != nil && bytes.Compare(a.key, stored.key) == step {
			break
		}
		if a.change != unchanged {
			return a
		}
	}
	return nil
}

// narrow takes out of a read the part of its range that a walk has not reached. That part is rest,
// and has so many entries.
func (b *Batch) narrow(r *rangeRead, rest *keyRange, entries int, isUp bool) {
	if isUp {
		r.high, r.isEndless, r.end = rest.low, false, r.end-entries
	} else {
		r.low, r.first = rest.high, r.first+entries
	}
}

// holdRange stages the cells of a read's range, and compares their entries with the entries that
// were read. The read's cell may have been split since.
func (b *Batch) holdRange(commit *offptr.Commit, r *rangeRead) error {
	c, expected := b.cursor, b.inRanges[r.first:r.end]
	c.from.set(Key{Bytes: r.low}, Up)
	for {
		more, err := b.seekAndStage(commit, &c.from, true)
		if err != nil {
			return err
		}
		isSame := true
		isRead := b.eachEntryIn(&r.keyRange, func(key []byte) bool {
			isSame = len(expected) > 0 && bytes.Equal(key, expected[0].key) && b.isAtValue(&expected[0])
			expected = expected[min(1, len(expected)):]
			return isSame
		})
		isLast := !more || !r.isAbove(c.beyond.Bytes)
		switch {
		case !isRead && isSame || commit.IsAborted(): // after an abort the cells may have been merged meanwhile
			return offptr.ErrAborted
		case !isSame || isLast && len(expected) > 0:
			b.requireMayChange()
			return offptr.ErrChanged
		case isLast:
			return nil
		}
		c.from, c.beyond = c.beyond, c.from
	}
}
