// Package sim holds the scheduler's tests that span packages, and no code of its own:
// the scenarios of the stack example, and the planted bugs.
//
// Under the build tag sim, the library runs one step at a time. Each structure's
// scenarios are in its own folder, in a test named TestSim. Their harness is
// internal/testing/simtest, and stack_test.go is the shortest example of its use.
//
// From the module's root:
//
//	.ci/run sim                        every package's scenarios, and the sums of their counts
//	SIM_FLAGS=-short .ci/run sim       a sample of them
//	SIM_FLAGS=-sim.long .ci/run sim    nothing sampled, and two preemptions everywhere
//	SIM_FLAGS=-sim.literal .ci/run sim also the schedules that are equivalent to others
//	.ci/run planted                    each bug in bugs_*_test.go must be caught
//
// A package times out after 80 minutes; add "-timeout 0" to SIM_FLAGS for a long run.
//
// For one package, one scenario, and one planted bug:
//
//	go test -tags sim ./internal/structures/queue -v -run TestSim | grep total:
//	go test -tags sim ./internal/structures/queue -v -run TestSim/Preempt/queue/first
//	go test -tags sim ./fuzz/sim -v -run Planted/hazard-not-rechecked -sim.plant
//
// A failure prints the command that replays it, with -sim.replay.
package sim
