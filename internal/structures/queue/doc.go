// Package queue is a chunklog whose messages each go to one consumer. That package has the
// argument for the records, for pushing and for closing.
//
//	root.Head                                      root.Tail
//	   |                                              |
//	   v                                              v
//	[ chunk | taken | published | sealed ] ---> [ chunk | published | reserved | vacant ... ]
//	                ^                                                          ^
//	                head cursor                                    producers append here
//
// Invariant: the queue holds the messages of the published records from the
// first chunk's head cursor on, in that order, and before them those of the held
// leases whose owner is "returned" (lease.go).
//
// Pop takes effect at the CAS that moves the head cursor. If the consumer dies after that,
// the message is gone: at most once. The consumer that finds the cursor at a seal unlinks the chunk.
//
// A per-call context keeps its two chunks protected between calls.
//
// Pushing and taking have fast paths, for when the chunk that the context has open will do:
// on bytes in push.go and take_fast.go, and for short pointer-free types in typed_push.go and
// typed_take.go. They recover from no panic, so they check each bound themselves, and leave
// damage and anything else unusual to the slow path.
//
// What a pool of workers needs lies on top of leases, and off the fast paths: delay.go,
// deadline.go, deadletter.go with trial.go, receive_inplace.go, and any.go with relay.go.
package queue
