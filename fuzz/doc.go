// Package fuzz holds the tests that span packages, and no code of its own.
//
// Without build tags they use real processes and damaged files. With the tag sim
// they run the library step by step under internal/testing/sim:
//
//	go test -tags sim ./fuzz/ -v | grep total:        kills, stops and schedules, with their counts
//	go test -tags sim ./fuzz/ -sim.long -timeout 0    the same, with nothing sampled
//	go test -tags sim ./fuzz/ -run Planted -sim.plant each of a list of bugs must be caught
//
// A failure prints the command that replays it. A new structure joins these
// tests with one call of join: see sim_stack_test.go.
package fuzz
