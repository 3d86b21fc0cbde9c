// Package casement is the root of a module of lock-free data structures in memory
// that processes share, which keep working when a process is killed. It exports
// nothing itself.
//
// Start with package segment, and open a container in it:
//
//   - structures/queue gives each message to one consumer, and structures/topic to every subscriber.
//   - structures/hashmap, structures/skiplist and structures/list map keys to values, the last two in order.
//   - structures/cache is a map that stays within a number of bytes.
//
// Package txn changes several of them in one step, so that a message takes effect exactly once.
// Package codec is for types that change while programs run. Package sync has a mutex, a
// semaphore and an event, package offptr is for structures of your own, and package window
// adds ranks and one-sided operations.
package casement
