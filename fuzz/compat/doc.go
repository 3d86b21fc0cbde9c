// Package compat tests today's code against the first release, commit 8ce19c8.
//
// testdata/v1.segment.gz is a segment that the first release stored, and
// testdata/release2.segment.gz has what the second added. They are never rewritten, and
// every release must read them and go on writing to them.
//
// The program in helper is built twice: in the first release's tree, which comes from git
// archive, and in today's. The tests direct old and new processes of it, which share
// objects through kills and stops, and open what the other stored. The seed fixes each
// process's choice of calls and the order of the faults, but not the instant of a kill.
//
//	go test ./fuzz/compat                                          all of it
//	go test ./fuzz/compat -run Sharing/map -seed 7 -kills 1000     one workload, for longer
//
// These tests skip, saying why, under an emulator, outside a full clone, or if the first
// release does not build. With CI=true in the environment, the last two are failures.
// The helpers are built by a go command of their own, so an -overlay must be in GOFLAGS.
//
// To test more:
//
//   - Another use of an object that both sides know is a workload: see helper/workload.go.
//     Once it is in the map workloads, TestSharingThroughKillsAndStops runs it.
//   - Another stored type is a line in helper/stored.go.
//   - What only today's code can do goes in a file of helper with the build constraint
//     !firstrelease. A workload there is run on the new side only, while both sides run
//     all the shared ones: that suits a new kind, and maintenance that moves or frees memory.
//   - A moment that must be staged exactly is a command: see helper/staged.go.
package compat
