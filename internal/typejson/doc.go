// Package typejson converts between JSON and the encodings of package layout, by a recorded type and without
// the Go type. docs/format-types.md describes that JSON.
package typejson
