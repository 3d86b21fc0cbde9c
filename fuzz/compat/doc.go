// Package compat tests the upgrade on segments that earlier releases have made. The tests of the
// upgrade's own mechanisms are in internal/upgrade.
//
// testdata/v1.segment.gz was stored by commit 8ce19c8, and testdata/release2.segment.gz by commit
// a70a88f, as was testdata/small.segment.gz, which is for the scheduler. All have format 1. They are
// never rewritten, and every release must open them and go on writing to them. The same holds for
// the third release's samples, which have format 2. These commands wrote them, and refuse a file that exists:
//
//	go test ./fuzz/compat -run ThirdSampleOfThisRelease -write-sample testdata/release3.segment.gz
//	go test ./fuzz/compat -run FormatOfThisRelease -write-sample testdata/release3.types.segment.gz
//	go test ./fuzz/compat -run BackupOfThisRelease -write-sample testdata/release3.backup.gz
//
// The program in helper is built twice: in the tree of a70a88f, which comes from git archive, and in
// today's. Old processes make segments, and are killed or paused in the middle of their calls. A new
// process upgrades those, and must find in them what an old one finds in a copy.
//
//	go test ./fuzz/compat                                      all of it
//	go test ./fuzz/compat -run Workers -seed 7 -kills 100      more kills of the old processes
//	go test ./fuzz/compat -run EachStep -every 1               every step of theirs, and no sample
//	go test ./fuzz/compat -run Upgrader -kills 300             more kills of the upgrade
//	go test ./fuzz/compat -run ManyKeys -keys 10000000 -v      the time and memory for a large map
//
// These tests skip, saying why, under an emulator, outside a full clone, or if a70a88f does not
// build. With CI=true in the environment, the last two are failures. The helpers are built by a go
// command of their own, so an -overlay must be in GOFLAGS.
package compat
