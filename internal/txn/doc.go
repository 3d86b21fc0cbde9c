// Package txn runs a user's function as one atomic step over several objects. Each object that the function uses has a
// Part, which keeps its reads and changes in this process. Afterwards the parts stage the reads and changes in one
// offptr.Joint commit: two-phase locking, with locks that any writer can break.
//
// Invariant: after each read, all that the function has read so far was true at one instant. A transaction keeps the
// invariant in one of two ways (reads.go):
//
//	verifying  After each read it finds that no earlier read has changed. That writes nothing, and is quadratic.
//	holding    It stages each word that it reads, and after each read finds its commit undecided. That is
//	           linear, and makes writers wait. It is for many reads, and for a transaction that keeps losing.
//
// A transaction with changes takes effect at the CAS of its commit's status, when it has also staged all that it has
// read. A transaction with no change, or whose function fails, takes effect at its last read.
//
// If a writer aborts the commit, the parts stage again and compare what they have read. Only if a read has changed does
// the function run again. A death before the commit leaves nothing in the segment except guards. Packages offptr
// (commit.go, joint.go) and object (patrol.go) say what becomes of a commit whose owner dies.
package txn
