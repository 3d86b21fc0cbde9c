// Package compat tests today's code against the first release.
//
// testdata/v1.segment.gz is a segment that the first release stored. It is never
// rewritten, and every release must read it and go on writing to it.
package compat
