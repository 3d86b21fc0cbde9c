// Package crash tests with real processes, which are killed and stopped.
//
// The cases (death_test.go, wakeup_test.go and system_test.go) each stage one fault that
// users of shared memory run into. The soak kills and stops workers at random, and
// compares the segment with a ledger of what their calls returned. A second soak does that to
// transactions and a semaphore (txn_test.go).
//
//	go test ./fuzz/crash                                               the cases, and a short soak
//	go test ./fuzz/crash -run '^TestSoak$' -kills 20000 -timeout 30m   a long soak, or TestSoakOfTransactions
//
// The cases that need a namespace of their own skip unless they run as root.
package crash
