// Package agent serves windows and containers to ranks that cannot reach them,
// and makes the requests of such a rank.
//
// Every rank has a Server. The Server of a node's lowest rank is the node's agent. The other
// Servers serve only the private memory of their own process.
package agent

import "github.com/casement/casement/window/internal/message"

// op is the first number of a request. The numbers are part of the protocol.
type op int64

const (
	opFlush      op = iota // → the first failure, since the last flush, of a request without a reply
	opDisconnect           // lets go of all that the sender holds

	// These requests go on with a window and the index of a part.
	opPut        // (displacement, bytes)...; no reply
	opGet        // (displacement, length)... → the bytes
	opAccumulate // operation, float, (displacement, bytes)...; no reply
	opAtomic     // operation, displacement, operand, expected → found
	opLock       // shared → the owner died
	opUnlock     // shared

	opOpen // kind, name, limit, type... → handle

	// These requests go on with a handle. A batch is a count and that many messages, end to end. A
	// key is an order and bytes. An entry is a flag that says whether there is a value, and the
	// value.
	opClose
	opLen         // → length
	opPush        // wait, batch... → count, error
	opPop         // wait, most → batch...
	opReceive     // wait → delivery, attempts, message
	opSettle      // delivery, acknowledge
	opCloseSend   //
	opLoad        // key → entry
	opChange      // key, conditional, expected entry, new entry, want former → done, former entry (empty if done and not wanted)
	opScan        // key → there is more, the key to go on from, (key, value)...
	opUndecodable // delivery, which goes back with a delay
	opBatch       // action, (key's bytes, value)... → for a load, entry...

	numberOfOps
)

// maxPayload is the most data in one request for a window, or in its reply.
const maxPayload = 1 << 20

func (o op) begin(w message.Writer) message.Writer { return w.Int(int64(o)) }

// Target names one rank's part of a window.
type Target struct {
	Server int // the rank to ask
	Window int64
	Part   int // the index among the ranks of its node
}

func (t Target) begin(w message.Writer, o op) message.Writer {
	return o.begin(w).Int(t.Window).Int(int64(t.Part))
}
