// Package queue is a chunklog whose messages each go to one consumer, with leases (package lease) for the deliveries in
// flight, and a map (package delayed) for the messages that wait for a time. Each of those three packages has the argument
// for its own steps, and for what a death leaves. This package moves messages between the log, the leases and the map.
//
//	            Pop                                           Ack
//	      .-------------> gone <----------------------------------------------.
//	      |                 ^                                                 |
//	      |                 | Pop          Nack, Close, a death               |
//	      |           returned lease <--------------------------------.       |
//	      |                 |                                         |       |
//	      |                 '------------- Receive --------------.    |       |
//	      |                                                      v    |       |
//	Push --> log ------------------------- Receive ------------> held lease --'
//	                                                             ^    |    |
//	                        .-------- Receive, when due ---------'    |    | too many failures
//	                        |                                         |    v
//	PushAfter -------> delayed map <------ Fail, Postpone, NackAfter -'  the dead-letter queue's map
//	                        |
//	                        '-- Pop, when due --> gone
//
// Invariant: each message is in exactly one place: in a published record from the head cursor on, on a
// lease whose state is held, or in the delayed map. Each arrow takes effect at one write:
//
//	out of the log       The CAS of the head cursor, which for a Receive names the lease.
//	Ack                  The store that clears the lease's state.
//	held to returned     The store that makes the lease's owner "returned".
//	returned to held     The CAS that gives it an owner again. A Pop then acks.
//	in or out of a map   The decision of a commit, which also changes the lease's state.
//
// So whenever a process dies, no message is in two places or in none, and a dead letter moves once. Survivors return the
// leases that the process held. They also make producers work out their budgets again, in case it died before telling them
// to.
//
// A message that is large, or for whose copy there is no memory, is not moved to the map. It stays on its returned lease
// until it is due. So ending a delivery cannot fail, and taking a message that is due needs only a commit's record, which
// may come from the heap's reserve.
//
// Consumers take returned messages first, oldest first. After the returned messages, the log and the delayed messages that
// are due take turns. But while moves to the map lack memory, the log gets only a few turns: each message from the log might
// pin one more chunk.
//
// A per-call context (call.go) has a producer, a consumer and a change, which is the queue's part of a commit. The context
// keeps the head and tail chunks protected between calls. The fast paths work in those chunks, and recover from no panic:
// they check each bound themselves, and leave anything unusual to the slow path.
package queue
