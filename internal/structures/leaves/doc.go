// Package leaves keeps keys and values in copy-on-write leaves. The hash map, the cache and the
// ordered map are all made of it, and differ in the Index that leads from a key to its leaf.
//
// A leaf is a block with a few entries, which never changes once it is linked, but for a cache's hints. It
// hangs from one word, its cell, which also has a bit for each entry that is still live. A large value lies in
// a block of its own, which the leaf names.
//
//	cell: | depth | live 1 0 1 | link |
//	                              |
//	                              v
//	leaf: | tags | extents | value, key | value, key | link, key |
//	                                         (dead)      |
//	                                                     v
//	                                        large entry: | key | value |
//
// Invariant: the cells divide the keys into ranges, and a key's value is that of the live entry in
// its cell's leaf, if there is one. A large entry is linked for as long as a live entry names it.
//
// Each change of a key takes effect at one CAS of the cell:
//
//	store   links a copy of the live entries with the new one among them, and unlinks the old leaf.
//	delete  clears the entry's bit, and so needs no memory. Once much of the leaf is dead it links a
//	        smaller copy instead, if it can. Deleting the last entry unlinks the leaf.
//
// The same CAS links a new large entry, and unlinks the one that the key had. A lookup takes effect
// when it rereads the cell, after it has protected the leaf or the large entry. A protected leaf is
// not used again and its bits are only ever cleared, so a cell that reads the same has not changed.
//
// A writer that dies before its CAS leaves up to two blocks that nobody has seen, and after it up to
// two that are unlinked. Its guard names them, and the adopter asks about each: a block has a key
// that leads to it (recover.go). Dead entries that the writer meant to copy away stay, and only take room.
//
// A split or a merge changes several cells but no key's value, in one offptr.Commit. A Batch (batch.go) changes
// several keys in one. A search reads through a staged cell. A writer whose CAS meets one settles it, so it waits
// for a stopped peer for a few milliseconds at most. Every other loop repeats only when another call has changed the cell.
package leaves
