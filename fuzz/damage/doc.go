// Package damage tests with segments in which words have been changed.
//
// A populated segment, the specimen, is damaged before it is opened or while it is open,
// and is then read, written, checked and emptied. Each call may return any data or any
// error, but must not fault, panic, hang or allocate hugely.
//
//	go test ./fuzz/damage                                     a short sweep, and the fuzzers' seeds
//	go test ./fuzz/damage -run TestDamageSweep -flips 36000   a long sweep
//	go test ./fuzz/damage -fuzz '^FuzzOpen$'                  or FuzzCheck, FuzzRead, FuzzWrite
package damage
