// Package inmemory tests segment.InMemory and Segment.Reopen: their memory, the deaths that closing stands for, and
// every kind of wait under testing/synctest. It runs on every system. So do the structures' own tests, which
// use such segments wherever there is no other kind, and wherever CASEMENT_TEST_IN_MEMORY is set.
package inmemory
