package main

// What push and set ask of their input.

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
)

// largest returns the size beyond which no value fits in a segment.
func largest(a *object.Attachment) int { return int(a.Segment.Heap.Largest()) }

// inputLimit ends the reading of a text that is too long to stand for anything in the segment.
type inputLimit struct {
	ceiling int64
	factor  int64 // the bytes of text that are allowed for each that is stored
}

func limitOf(a *object.Attachment, typ *layout.Type, isJSON bool) inputLimit {
	const escaped, named = 6, 64 // the most that JSON takes for a byte of a string, and room for a field's name
	limit := inputLimit{int64(a.Segment.Mem.Size()), 1}
	if isJSON && typ.IsBytes() {
		limit.factor = escaped
	} else if isJSON {
		limit.factor = named
	}
	return limit
}

func (l inputLimit) bytes() int64 { return l.ceiling * l.factor }

func (l inputLimit) require(length int) error {
	switch {
	case int64(length) <= l.bytes():
		return nil
	case l.factor > 1:
		return fmt.Errorf("it is over %d times as long as the segment's ceiling of %d bytes", l.factor, l.ceiling)
	}
	return fmt.Errorf("it is longer than the segment's ceiling of %d bytes", l.ceiling)
}

var errUTF16 = errors.New("the input is UTF-16: pass it through iconv -f UTF-16 -t UTF-8")

// withoutMark drops a UTF-8 byte order mark, and refuses text that has UTF-16's.
func withoutMark(text []byte) ([]byte, error) {
	if bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) {
		return nil, errUTF16
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), nil
}

// requireJSON keeps out what no reader could decode.
func requireJSON(text []byte) error {
	if json.Valid(text) && utf8.Valid(text) {
		return nil
	}
	err := json.Unmarshal(text, new(json.RawMessage)) // for the reason
	return fmt.Errorf("%.40q: the object holds JSON: %w", text, cmp.Or(err, errors.New("it is not UTF-8")))
}
