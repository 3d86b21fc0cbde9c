// Package model tests the heap, each structure, the semaphore and transactions against plain Go models.
//
// Package rapid draws a program of calls, which runs on one goroutine through two
// mappings of a segment. Each result must be the model's, and at the end no byte may be
// in use. A failure is shrunk to a short program. The seed is fixed, so runs repeat.
//
//	go test ./fuzz/model                                     a hundred programs for each type
//	go test ./fuzz/model -rapid.seed 0 -rapid.checks 10000   more, and new ones
package model
