// Package crash tests with real processes, which are killed and stopped.
//
// The cases (death_test.go, wakeup_test.go and system_test.go) each stage one fault that
// users of shared memory run into. The soak kills and stops workers at random, and
// compares the segment with a ledger of what their calls returned. Other soaks do the same to
// transactions and a semaphore (txn_test.go) and to backups (backup_test.go), age a segment near its
// ceiling (ageing_test.go), and record the slowest calls (latency_test.go). The files named machine_*
// stage accidents of the machine: full disks, cgroups, reboots and overlays.
//
//	go test ./fuzz/crash                                               the cases, and a short soak
//	go test ./fuzz/crash -run '^TestSoak$' -kills 20000 -timeout 30m   a long soak, or TestSoakOfTransactions
//
// The cases that need a namespace of their own skip unless they run as root.
package crash
