// Package leaves keeps keys and values in copy-on-write leaves. The hash map, the cache and the
// ordered map are all made of such leaves, and differ in the Index that leads from a key to its
// leaf.
//
// A leaf is a block with a few entries. It never changes once it is linked, except for a cache's
// hints. One word links it, the leaf's cell, which also has a bit for each entry that is still
// live. A large value lies in a block of its own, which the leaf points to.
//
//	cell: | depth | live 1 0 1 | link |
//	                              |
//	                              v
//	leaf: | tags | extents | value, key | value, key | link, key |
//	                                         (dead)      |
//	                                                     v
//	                                        large entry: | key | value |
//
// Invariant: the cells divide the keys into ranges, and a key's value is the value of its live
// entry in its cell's leaf, if there is such an entry. A large entry is linked for as long as a
// live entry names it.
//
// Each change of a key takes effect at one CAS of the cell:
//
//	store   links a copy of the live entries with the new one among them, and unlinks the old leaf.
//	delete  clears the entry's bit, and so needs no memory. Once much of the leaf is dead it links a
//	        smaller copy instead, if it can. Deleting the last entry unlinks the leaf.
//
// The same CAS links a new large entry, and unlinks the large entry that the key had. A lookup
// takes effect when it rereads the cell, after it has protected the leaf or the large entry. A
// protected leaf's block is not reused, and the leaf's bits are only ever cleared, so a cell that
// reads the same has not changed.
//
// A writer that dies before its CAS leaves up to two blocks that nobody has seen. A writer that
// dies after its CAS leaves up to two blocks that are unlinked. The writer's guard names these
// blocks, and the guard's adopter searches the table for each of them, by a key that the block
// holds (recover.go). Dead entries that the writer meant to copy away stay, and only take room.
//
// A split or a merge changes several cells but no key's value, in one offptr.Commit. A Batch
// (batch.go) changes several keys in one commit. A search reads through a staged cell. A writer
// whose CAS meets a staged cell settles that cell, so it waits for a stopped peer for a few
// milliseconds at most. Every other loop repeats only when another call has changed the cell.
package leaves
