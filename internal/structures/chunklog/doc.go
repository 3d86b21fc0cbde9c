// Package chunklog is the log under the queue and the topic: a linked list of chunks, each
// of which holds records that are only appended.
//
//	Head                                             Tail
//	 |                                                |
//	 v                                                v
//	[ chunk | published | cancelled | sealed ] ---> [ chunk | published | reserved | vacant ... ]
//	                                                                                   ^
//	                                                                 appenders reserve here
//
// A record is a header word and the payload of one message, or of several messages of fixed width.
// A chunk starts out zeroed and each of its words is used once. A header goes from vacant to
// reserved and then to published or cancelled, or from vacant to sealed, which ends the chunk. Each
// change is a CAS. One CAS of a header together with a payload of one word goes straight from
// vacant to published.
//
// Invariant: the log holds the messages of the published records of the chunks from Head on, in
// that order. No reader passes a reserved record, so all readers see the same messages.
//
//	Appending  takes effect at the CAS to published, or just before a later record's.
//	           In a commit it takes effect with the commit: see batch.go.
//	Closing    takes effect at the CAS that marks the last chunk's link.
//
// What survivors find if the writer dies or stops after a write:
//
//	reserved     Appenders pass the record, since its header gives its length. A
//	             reader takes it for the end of the log while nothing follows it, and
//	             otherwise waits briefly and cancels it. An appender that resumes
//	             tries again, in the end by linking a chunk that already holds its
//	             message, which nobody can cancel.
//	published    Sleepers are not woken, and find the message when their sleep ends.
//	sealed       The next appender links a chunk.
//	linked       Anyone moves the tail on. A chunk that was not linked is named by
//	             its maker's guard.
//	unlinked     The guard names the chunk, and its adopter retires it.
//
// The tail is moved past a chunk before the chunk is unlinked, so neither end ever points to a
// retired chunk. The structure decides who reads what, when chunks are unlinked, and whom to wake.
package chunklog
