// Package semaphore is a row of slots, each of which is vacant or names the peer that holds a permit.
//
//	limit: 3 permits, span 6
//	slots: | A | 0 | 0 | B | 0 | dead |
//	       |usable |
//
// A slot is vacant if it is zero or names a dead peer. IDs are never reused, so a death frees the
// permits by itself, and there is nothing to recover.
//
// No slot beyond the span is held. The span is usually the number of permits, n, and then each slot
// in the span is usable. After n has been lowered the span is greater, until the holders beyond n
// have left. The usable slots are then the first m slots, where m and the number of holders beyond
// those slots add up to n.
//
// Invariant: just after an acquisition there are at most n holders. While n stays the same, only
// usable slots are taken. So nobody takes a slot beyond the greatest m that anybody has computed.
// The holders beyond that m can only leave, and their number plus m is at most n. An acquirer reads
// the limit again after its CAS. Either the acquirer sees a change of n, and gives the slot back,
// or everyone who counts under the new n sees that slot held.
//
//	Acquire        takes effect at the CAS of a usable slot from vacant.
//	Release        stores zero in the slot and then counts a release. It takes effect at the count, or
//	               just before another call takes the slot, whichever is sooner.
//	TryAcquire     fails at the end of a search that has seen n slots held, if no release or death has been
//	               counted meanwhile: those slots are then all still held. Otherwise it searches again.
//	A change of n  takes effect at the CAS of the limit. More slots are linked before that, and none ever leaves.
//
// So TryAcquire fails only if all permits are taken, but a slot that is about to be given back counts as taken.
//
// Whoever dies after a CAS of a slot has left its ID there, and a slot with a dead peer's ID is
// vacant. Whoever dies after a release or a change of n, before waking anybody, delays the sleepers
// by one bounded sleep. Whoever dies while it adds slots leaves their block to the adopter of its
// guard.
//
// A permit is never handed to a waiter, who may be stopped. Waiters are kept from starving as a
// mutex's waiters are, by sync.Contender. A release wakes one sleeper, who wakes the next sleeper
// if another permit is free.
package semaphore
