package offptr

// A commit's record, as its owner and other calls read it. commit.go has the argument.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// commitRecord precedes a commit's places, its pins, and its changes of blocks. The owner writes all fields but status
// and isMet. It writes each place before it stages the place's word.
type commitRecord struct {
	_        Block
	_        uint64           // zero, where a structure's own blocks may have their kind
	isMet    shm.Counter      // set by any other call that is about to read the record, and never cleared
	status   shm.Word[status] // the owner and anyone who meets a staged word decide it, by CAS
	patience shm.Word[nanoseconds]
	room     shm.Word[packedRoom]
	// The guard's totals once the commit has taken effect.
	bytes, elements, keys shm.Counter
	joint                 shm.Word[jointStatus] // zero, or the shared status that decides the commit, with its undecided value
}

type nanoseconds uint64

type status uint64

const (
	undecided status = iota
	committed
	aborted
)

// packedRoom is the room for words in the high half, and for blocks in the low.
type packedRoom uint64

func packRoom(r Room) packedRoom  { return packedRoom(r.Words)<<32 | packedRoom(r.Blocks) }
func (r packedRoom) unpack() Room { return Room{int(r >> 32), int(uint32(r))} }

// place is one word of a commit. It is unused while at is zero.
type place struct {
	at       shm.Word[shm.Offset]
	old, new shm.Counter
}

// blockChange is a block's offset, with the flag fresh if the commit links the block. It is zero if it is
// unused or has been carried out.
type blockChange uint64

const fresh blockChange = 1

func (c blockChange) block() Ptr[Block] { return Ptr[Block](c &^ fresh) }

// A staged value is, from the high bits to the low:
//
//	| Staged (1) | the index of its place (27) | the record's offset / 16 (36) |
const (
	// Staged is the flag of a staged value. In a word that commits change, no other value has the flag, except for the
	// flag alone, which names no record.
	Staged = 1 << 63

	recordBits = 36
	blockUnit  = 16
)

// IsStaged reports whether a value names a commit's record.
func IsStaged[T ~uint64](value T) bool { return value > Staged }

func stagedValue(record Ptr[commitRecord], index int) uint64 {
	return Staged | uint64(index)<<recordBits | uint64(record/blockUnit)
}

func recordOf(staged uint64) Ptr[commitRecord] {
	return Ptr[commitRecord](staged&(1<<recordBits-1)) * blockUnit
}

func indexOfPlace(staged uint64) int { return int(staged &^ Staged >> recordBits) }

// commitView is a record that the caller protects or owns.
type commitView struct {
	env     *Env
	at      Ptr[commitRecord]
	record  *commitRecord
	places  []place
	pins    []Link[Block] // zero from the first unused pin on
	changes []shm.Word[blockChange]
}

func (e *Env) viewCommit(at Ptr[commitRecord]) (v commitView) {
	room := at.Deref(e.Mem).room.Load().unpack()
	e.Heap.RequireSize(at.Offset(), room.RecordSize())
	v.lay(e, at, room)
	return v
}

func (v *commitView) lay(e *Env, at Ptr[commitRecord], room Room) {
	placesAt := at.Offset().Plus(Room{}.RecordSize())
	v.env, v.at, v.record = e, at, at.Deref(e.Mem)
	v.places = shm.Array[place](e.Mem, placesAt, room.Words)
	v.pins = shm.Array[Link[Block]](e.Mem, placesAt.Plus(shm.Size(room.Words)*shm.SizeOf[place]()), room.Words)
	v.changes = shm.Array[shm.Word[blockChange]](e.Mem, at.Offset().Plus(Room{Words: room.Words}.RecordSize()), room.Blocks)
}

// placeOf returns the place that a staged value of this record names.
func (v *commitView) placeOf(staged uint64) *place {
	index := indexOfPlace(staged)
	if index >= len(v.places) {
		fault.Corrupt("a word names place %d of the commit at %#x, which has %d", index, v.at, len(v.places))
	}
	return &v.places[index]
}

// outcome returns the status. Once a joint commit is decided, it first copies the decision into the record.
func (v *commitView) outcome() status {
	outcome := v.record.status.Load()
	if outcome == undecided {
		joint := v.record.joint.Load()
		if joint == 0 {
			return undecided
		}
		outcome = v.env.outcomeOf(joint)
		if outcome != undecided && !v.record.status.CompareAndSwap(undecided, outcome) {
			outcome = v.record.status.Load()
		}
	}
	if outcome > aborted {
		fault.Corrupt("the commit at %#x has the impossible status %d", v.at, outcome)
	}
	return outcome
}

func (v *commitView) abortIfUndecided() status {
	if outcome := v.outcome(); outcome != undecided {
		return outcome
	}
	if joint := v.record.joint.Load(); joint != 0 {
		v.env.abort(joint)
	} else {
		v.record.status.CompareAndSwap(undecided, aborted)
	}
	return v.outcome()
}

// resolve gives the word of place i its value, if it is still staged.
func (v *commitView) resolve(i int, outcome status) {
	p := &v.places[i]
	at := p.at.Load()
	if at == 0 {
		return
	}
	value := &p.old
	if outcome == committed {
		value = &p.new
	}
	shm.At[shm.Counter](v.env.Mem, at).CompareAndSwap(stagedValue(v.at, i), value.Load())
}

func (v *commitView) appendPins(blocks []Ptr[Block]) []Ptr[Block] {
	for i := range v.pins {
		block := v.pins[i].Load()
		if block == 0 {
			break
		}
		blocks = append(blocks, block)
	}
	return blocks
}
