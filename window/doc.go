// Package window gives the processes of a job, its ranks, memory that each can
// read and write without the others' help: the windows of MPI-3, ARMCI and SHMEM.
//
// [Launch] starts the ranks on one machine, and each calls [Join]. To run on many
// machines, a program calls Join of package window/mpi instead, and changes
// nothing else. Within a node, operations are loads, stores and atomic
// instructions on shared memory. Between nodes they are messages to an agent, a
// goroutine in the lowest rank of the other node, which does the same there.
//
// There are no epochs: any operation may be made at any time, from any goroutine. The ranks
// make a window together with [Allocate], use [Window.Put], [Window.Get] and
// [Window.FetchAdd] on it, and order those operations with [Window.Flush] or
// [Window.Fence].
//
// # Collective calls
//
// Every rank of a group must make these, in the same order: Barrier, Broadcast,
// AllGather, AllReduce, Allocate, Create, Fence and Free. Each waits for all the ranks,
// and first completes the caller's puts. Ranks that disagree get [ErrMismatch].
//
// If a rank dies or closes its group before it has made the call, the others get
// [ErrRankDied], then and from every later collective call. Their windows and
// containers go on working, the dead rank's part of an allocated window included.
// (MPI's launchers, though, end the whole job when one rank dies.)
//
// A rank cannot take back its arrival. If the context ends while a collective call waits,
// the call returns that error but still counts. If the rank next repeats the call, with the
// same arguments, it goes on waiting for the unfinished call. Any other collective call
// first waits for the unfinished call, and discards its result.
package window
