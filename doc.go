// Package casement is the root of a module of lock-free data structures in memory
// that processes share, which keep working when a process is killed. It exports
// nothing itself.
//
// Start with package segment, and open a container from structures/queue,
// structures/list, structures/skiplist, structures/hashmap or structures/cache in
// it. Package sync has a mutex and an event, package offptr is for structures of
// your own, and package window adds ranks and one-sided operations.
package casement
