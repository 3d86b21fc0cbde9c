package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/casement/casement/structures/queue"
)

func init() {
	workloads["queue-fixed"] = func() workload { return openQueue("fixed", 500, encodeFixed, fixed.decode) }
	workloads["queue-struct"] = func() workload { return openQueue("struct", 50, encodeJob, job.decode) }
	workloads["queue-bytes"] = func() workload { return &bytesLoad{openQueue("bytes", 20, encodeBytes, decodeBytes)} }
	workloads["queue-unlimited"] = func() workload { return openQueue("unlimited", 0, encodeFixed, fixed.decode) }
}

// Each type of message follows from its ID, which is a serial number times slots, plus
// its producer's slot. Decoding gives the ID, and checks the rest.
type (
	fixed struct{ ID, Complement uint64 }
	job   struct {
		ID   uint64
		Text string
	}
)

func encodeFixed(id uint64) fixed { return fixed{id, ^id} }
func encodeJob(id uint64) job     { return job{id, string(pattern(id, sizeFor(id, 20_000)))} }

// encodeBytes now and then gives a message that is larger than any chunk.
func encodeBytes(id uint64) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, id), pattern(id, sizeFor(id, 300_000))...)
}

func (m fixed) decode() uint64 {
	require(m == encodeFixed(m.ID), "message %d is torn", m.ID)
	return m.ID
}

func (m job) decode() uint64 {
	require(m == encodeJob(m.ID), "message %d is torn", m.ID)
	return m.ID
}

func decodeBytes(m []byte) uint64 {
	id := binary.LittleEndian.Uint64(m)
	require(bytes.Equal(m, encodeBytes(id)), "message %d is torn", id)
	return id
}

// The bits of a message's fate.
const (
	pushed   = 1 << iota // its push has returned
	refused              // its push has failed
	acking               // an Ack has begun
	consumed             // an Ack or a Pop has returned
	leased               // a Receive has returned it
)

type queueLedger struct {
	serial  atomic.Uint64
	popping atomic.Int64 // the most messages that the Pops which never returned can have taken
	fates   [1 << 22]atomic.Uint32
}

type queueLoad[T any] struct {
	*queue.Queue[T]
	*queueLedger
	name      string
	limit     int
	encode    func(id uint64) T
	decode    func(T) uint64
	unsettled []*queue.Delivery[T]
	latest    [slots]uint64 // the last ID received from each producer
}

func openQueue[T any](name string, limit int, encode func(uint64) T, decode func(T) uint64) *queueLoad[T] {
	return &queueLoad[T]{
		Queue: must(queue.Open[T](seg, name, queue.WithLimit(limit))), queueLedger: openLedger[queueLedger](name),
		name: name, limit: limit, encode: encode, decode: decode,
	}
}

const maxBatch = 8

func (q *queueLoad[T]) step(w *worker) {
	switch w.IntN(8) {
	case 0, 1:
		q.push(w, 1, func(ctx context.Context, batch []T) (int, error) { return one(q.Push(ctx, batch[0])) })
	case 2:
		q.push(w, 1+w.IntN(maxBatch), q.PushBatch)
	case 3:
		q.pop(1, func(ctx context.Context, into []T) (_ int, err error) {
			into[0], err = q.Pop(ctx)
			return one(err)
		})
	case 4:
		q.pop(1+w.IntN(maxBatch), q.PopBatch)
	default:
		q.receive()
		if len(q.unsettled) > w.IntN(4) {
			q.settle(w.IntN(4) != 0)
		}
	}
}

// one gives a call for one message the results of a batch.
func one(err error) (int, error) {
	if err != nil {
		return 0, err
	}
	return 1, nil
}

type batchCall[T any] = func(context.Context, []T) (int, error)

func (q *queueLoad[T]) push(w *worker, n int, call batchCall[T]) {
	var ids []uint64
	var batch []T
	for range n {
		id := q.serial.Add(1)*slots + uint64(w.slot)
		if id >= uint64(len(q.fates)) {
			return
		}
		ids, batch = append(ids, id), append(batch, q.encode(id))
	}
	waitBriefly(func(ctx context.Context) (err error) {
		n, err = call(ctx, batch)
		return err
	})
	for _, id := range ids[:n] {
		q.fates[id].Or(pushed)
	}
	for _, id := range ids[n:] {
		q.fates[id].Or(refused)
	}
}

func (q *queueLoad[T]) pop(most int, call batchCall[T]) {
	batch, n := make([]T, most), 0
	q.popping.Add(int64(most))
	waitBriefly(func(ctx context.Context) (err error) {
		n, err = call(ctx, batch)
		return err
	})
	for _, m := range batch[:n] {
		q.consume(q.decode(m))
	}
	q.popping.Add(-int64(most))
}

func (q *queueLoad[T]) consume(id uint64) {
	before := q.fates[id].Or(consumed)
	require(before&consumed == 0, "message %d was consumed twice", id)
}

func (q *queueLoad[T]) receive() bool {
	d, err := q.TryReceive()
	if !succeeded(err, queue.ErrEmpty) {
		return false
	}
	id := q.decode(d.Value())
	before := q.fates[id].Or(leased)
	require(before&consumed == 0, "message %d came back after it was consumed", id)
	if d.Attempts() == 1 {
		require(before&leased == 0, "message %d had two first deliveries", id)
		require(id > q.latest[id%slots], "message %d came after %d of the same producer", id, q.latest[id%slots])
		q.latest[id%slots] = id
	}
	q.unsettled = append(q.unsettled, d)
	return true
}

func (q *queueLoad[T]) settle(ack bool) {
	d := q.unsettled[0]
	q.unsettled = q.unsettled[1:]
	if !ack {
		check(d.Nack())
		return
	}
	id := q.decode(d.Value())
	q.fates[id].Or(acking)
	check(d.Ack())
	q.consume(id)
}

func (q *queueLoad[T]) audit() {
	for len(q.unsettled) > 0 {
		q.settle(true)
	}
	length := must(q.Len())
	require(q.limit == 0 || length <= q.limit+slots*maxBatch, "%d messages are far over the limit", length)
	for n := length; n > 0; n-- {
		require(q.receive(), "%d messages cannot be received", n)
		q.settle(true)
	}
	require(!q.receive(), "there were more messages than Len said")
	excused := q.popping.Load()
	for id := range min((q.serial.Load()+1)*slots, uint64(len(q.fates))) {
		fate := q.fates[id].Load()
		require(fate&refused == 0 || fate == refused, "message %d arrived, though its push failed", id)
		if fate&(pushed|acking|consumed) == pushed {
			require(excused > 0, "message %d was lost", id)
			excused--
		}
	}
	if q.limit != 0 { // the dead must not have used up any of it
		for range q.limit {
			check(q.TryPush(q.encode(0)))
		}
		require(errors.Is(q.TryPush(q.encode(0)), queue.ErrFull), "the limit does not hold")
		for range q.limit {
			must(q.TryPop())
		}
	}
}

func (q *queueLoad[T]) remove() { check(queue.Remove(seg, q.name)) }

// bytesLoad adds the calls that work in place.
type bytesLoad struct{ *queueLoad[[]byte] }

func (q *bytesLoad) step(w *worker) {
	switch w.IntN(6) {
	case 0:
		q.push(w, 1, func(ctx context.Context, batch [][]byte) (int, error) {
			return one(queue.PushInPlace(ctx, q.Queue, len(batch[0]), func(room []byte) error {
				copy(room, batch[0])
				return nil
			}))
		})
	case 1:
		q.pop(1, func(ctx context.Context, into [][]byte) (int, error) {
			return one(queue.PopInPlace(ctx, q.Queue, func(m []byte) error {
				into[0] = bytes.Clone(m)
				return nil
			}))
		})
	default:
		q.queueLoad.step(w)
	}
}
