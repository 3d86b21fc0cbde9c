// Package topic is a chunklog that every subscriber reads for itself. Package chunklog argues that
// the records, publishing and closing are correct.
//
//	          root.Head                            root.Tail
//	             |                                    |
//	             v                                    v
//	[ 0 1 2 ]  [ before: 3 | 3 cancelled 4 ] ---> [ before: 5 | 5 6 reserved vacant ... ]
//	    ^                                ^                            ^
//	    a subscriber that will miss 2    a slow one                   one that has caught up
//
// A message's number is how many messages were published before it in the log. Records do not carry
// the number, since a publisher cannot know which of the reserved records before its own record
// will be cancelled. Readers count as they go, and each chunk has the count at its start.
//
// Invariant: a linked chunk's MessagesBefore and BytesBefore are the totals of the published
// records of all earlier chunks. Whoever links a chunk has first seen each record of its
// predecessor published or cancelled, and those phases are final.
//
// So a subscriber that finds its chunk dropped goes on at the head, and what it has missed
// is a difference of two numbers.
//
//	Next       takes effect at its load of a published header, or of the vacant header that ends the log.
//	Subscribe  takes effect when it has counted up to the end, or at its load of the head.
//	Dropping   takes effect at the CAS that moves the head (retain.go).
//
// A subscriber writes nothing that a publisher waits for. Its place is kept in its own process, and
// its guard protects one chunk, so a stopped subscriber keeps only that chunk from being freed. Its
// only shared writes are to cancel a record in its way, and to store a named position
// (position.go). tx.go has the topic's part in a transaction.
//
// A publisher that dies while it counts has cancelled some records, whose publishers try again, and
// leaves a sealed chunk for the next publisher to count. A publisher that dies after linking a
// chunk leaves the dropping to whoever links the next chunk.
package topic
