// Package lease records in the segment the messages that have been delivered and not acknowledged, so that they outlive
// their holders. A lease says where a message lies and what has become of it. The queue decides which consumer gets which
// message, and when.
//
//	       Own          Advance                  Confirm
//	free -------> spare ------------> pending ------------> held <---------------.
//	 ^            | ^ |                                     ^ | |                | Own
//	 '--GiveUp----' | '--------- FillIn and Decide ---------' | '--- GiveUp ---> returned
//	                '--------- Clear or StageClearing --------'
//
// Invariant: only a lease's owner writes it, but anyone may confirm a pending lease. A lease that is not free pins the block
// in which its message lies, so that block may be unlinked meanwhile.
//
// A receiver first marks a spare lease pending, and then puts the lease's number into a log's head cursor, by the CAS
// that takes the message. Whoever moves the cursor next confirms that lease as held. So a pending lease has its
// message exactly if the cursor still names it. Each other arrow is one write of the lease's state or its owner.
//
// What survivors find if a process dies:
//
//	owning a lease       They settle its state if that is staged, adopt it by CAS, and confirm it if it is
//	                     pending. They return it if it is held, and otherwise free it. None of that needs memory.
//	with a delivery out  The lease's history says so. One store replaces that mark by the death.
//	before counting      Its guard's tally names the lease, whose state decides: see tally.go.
//	before announcing    Recovery announces all returned leases again.
package lease
