// Package skiplist is a skip list (Pugh; Fraser): one chain in the order of its keys, with
// further levels of links through a quarter of its nodes, a sixteenth, and so on.
//
//	level 2   head ------------------------------> [ 4 ] ------------------------> 0
//	level 1   head ------------> [ 2 ] ----------> [   ] ----------> [ 6 ] ------> 0
//	chain     head --> [ 1 ] --> [   ] -> [ 3 ] -> [   ] -> [ 5 ] -> [   ] ------> 0
//
// The chain alone says what the contents are. So each operation takes effect at the CAS or the
// load that package chain names, and a node is retired when it leaves the chain. The upper
// levels only tell a search of the chain where to begin. A node's links on them are its tower.
//
// Invariants:
//   - The keys on a level rise. A marked link never leads anywhere else, and no search follows one.
//   - A node joins the levels from the chain up, each at most once, and only by its maker's CAS.
//     So a node that a search has reached is on each lower level until its link there is marked.
//   - A node is marked from the top of its tower down, and in the chain last.
//   - While a node that is marked in the chain is on an upper level, or may yet join one, some
//     guard has it in chain.TargetSlot.
//
// The last is what lets a node be retired early. Two guards see to it. The deleter takes the node
// before marking it in the chain, and keeps it until a search for its key has passed every level.
// The maker takes it before its first upper link. That may come after the deleter's search, so
// after the last the maker looks at the mark, and searches too. Both held the node before it was
// retired, and offptr.Guard.Scan says why it is then not freed under a reader.
//
// What survivors find if the writer dies after:
//
//	marking some of a tower   A key that is still there. Searches take its node off those levels.
//	the CAS in the chain      What package chain says. The adopter's search for the key in
//	                          TargetSlot also takes the old node off every level.
//	linking some of a tower   A node that is shorter than it was meant to be. If it has been marked,
//	                          the adopter searches for it in the same way.
//
// A node left short makes searches near it a little longer, until its key is next stored.
// No loop waits: each repeats only when another call has changed a link.
package skiplist
