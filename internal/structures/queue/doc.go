// Package queue is a linked list of chunks, each an append-only log of records.
//
//	root.head                                      root.tail
//	   |                                              |
//	   v                                              v
//	[ chunk | taken | published | sealed ] ---> [ chunk | published | reserved | vacant ... ]
//	                ^                                                          ^
//	                head cursor                                    producers append here
//
// A record is a header word and the payload of one message, or of several of
// fixed width. A chunk starts out zeroed and each of its words is used once. A
// header goes from vacant to reserved and then to published or cancelled, or from
// vacant to sealed, which ends the chunk. Each change is a CAS.
//
// Invariant: the queue holds the messages of the published records from the
// first chunk's head cursor on, in that order, and before them those of the held
// leases whose owner is "returned" (lease.go).
//
//	Push       takes effect at the CAS to published.
//	Pop        takes effect at the CAS that moves the head cursor.
//	CloseSend  takes effect at the CAS that marks the last chunk's link.
//
// What survivors find if the writer dies or stops after a write:
//
//	reserved     Producers pass the record, since its header gives its length. A
//	             consumer takes the queue for empty while nothing follows it, and
//	             otherwise waits briefly and cancels it. A producer that resumes
//	             tries again, in the end by linking a chunk that already holds its
//	             message, which nobody can cancel.
//	published    Sleepers are not woken, and find the message when their sleep ends.
//	sealed       The next producer links a chunk.
//	linked       Anyone moves the tail on. A chunk that was not linked is named by
//	             its maker's guard.
//	head moved   The message is gone: at most once.
//
// Consumers move the tail past a chunk before they unlink it, so neither end ever
// points to a retired one. A per-call context keeps its two chunks protected between calls.
//
// Pushing and taking have fast paths, for when the chunk that the context has open will do:
// on bytes in push.go and take_fast.go, and for short pointer-free types in typed_push.go and
// typed_take.go. They recover from no panic, so they check each bound themselves, and leave
// damage and anything else unusual to the slow path.
package queue
