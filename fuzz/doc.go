// Package fuzz holds the tests that span packages, in a folder for each method. The
// doc.go of each has its commands.
//
//	model     random programs, beside a plain Go model
//	sim       every step under a scheduler: kills, stops and interleavings
//	crash     real processes, killed and stopped
//	damage    segments with words changed
//	compat    the upgrade of stored segments
//	inmemory  segments in memory, under a fake clock and on other systems
package fuzz
