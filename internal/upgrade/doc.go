// Package upgrade converts a segment of format 1 to today's format, once, in the same file.
// It is the only package that knows format 1.
//
// It reads the old segment at rest (old_*.go), and builds a new one, the image, beyond the end of
// the file. Blocks whose offsets users know are pinned in the image, and all else is stored again
// through the structures' byte-level API (image.go, refill.go). Then it copies the image down
// (replace.go).
//
//	| old segment |   | image | plan |      becomes      | image |
//
// Invariant: the file holds all the contents, and the stage word, at offset 8, says where.
//
//	stage      The contents are      Whoever finds that stage
//	format 1   in the old segment    cuts off any image, and begins again
//	copying    in the image          copies all of the image down, which leaves the image unchanged
//	copied     at the front          cuts off the image
//	format 2   at the front          attaches
//
// Each stage begins with one store to that word, after all that it needs has been written and
// synced. The upgrade takes effect at the store of "copying". Nothing can refuse it from then on, since both
// places have their storage. Until just before then the old segment is only read, so a refusal
// leaves it as it was. No release attaches while the stage is "copying" or "copied".
//
// One process works at a time (turn.go), and no process of format 1 is attached meanwhile (fence.go).
package upgrade
