// Package queue is a chunklog whose messages each go to one consumer, with leases for the deliveries in
// flight and an ordered map for the messages that wait for a time. Package chunklog has the argument for
// pushing and closing, and package offptr for commits.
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
// lease whose state is held, or in the delayed map. A lease pins the block in which its message lies, so
// that block may be unlinked meanwhile. Only a lease's owner writes it, but anyone may confirm it.
//
// Each arrow takes effect at one write:
//
//	out of the log       The CAS of the head cursor. A receiver first marks a lease pending, and puts the
//	                     lease's number into the cursor. Whoever moves the cursor next confirms that lease
//	                     as held. So a pending lease has its message exactly if the cursor still names it.
//	Ack                  The store that clears the lease's state.
//	held to returned     The store that makes the lease's owner "returned".
//	returned to held     The CAS that gives it an owner again. A Pop then acks.
//	in or out of a map   The decision of a commit, which also changes the lease's state and the map's
//	                     counts. So a message is never in two places or in none, and a dead letter moves once.
//
// What survivors find if a process dies:
//
//	owning a lease       They settle its state if that is staged, adopt it by CAS, and confirm it if it is
//	                     pending. They return it if it is held, and otherwise free it. None of that needs memory.
//	with a delivery out  The lease's history says so. One store replaces that mark by the death.
//	in a commit          The move has happened whole or not at all.
//	before its hints     Recovery clears the summaries of the leases, and has every consumer look again.
//
// A message that is large, or for whose copy there is no memory, is not moved to the map. It waits for
// its time on its returned lease. So ending a delivery cannot fail, and taking a message that is due needs
// only a commit's record, which may come from the heap's reserve.
//
// Consumers take returned messages first, oldest first. After those, the log and the messages that are due take turns.
//
// A per-call context keeps its two chunks protected between calls. The fast paths work in those chunks, and
// recover from no panic: they check each bound themselves, and leave anything unusual to the slow path.
package queue
