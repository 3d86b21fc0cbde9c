package layout

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/casement/casement/internal/testing/sampletypes"
)

func verifyAgreesWithDecode[T any](t *testing.T, sample T) {
	e, err := newEncoder[T]()
	if err != nil {
		t.Fatal(err)
	}
	whole := encode(e, &sample)
	rapid.Check(t, func(t *rapid.T) {
		b := append([]byte(nil), whole[:rapid.IntRange(0, len(whole)).Draw(t, "kept")]...)
		if rapid.Bool().Draw(t, "whole") {
			b = append(b[:0], whole...)
		}
		if at := rapid.IntRange(0, len(b)+1).Draw(t, "changed"); at < len(b) {
			b[at] = rapid.Byte().Draw(t, "byte")
		} else if at > len(b) {
			b = append(b, 0)
		}
		if verified, decoded := e.Type().Verify(b), e.Decode(b, new(T)); (verified == nil) != (decoded == nil) {
			t.Fatalf("%x: Verify says %v, and Decode %v", b, verified, decoded)
		}
	})
}

func TestVerifyAgreesWithDecode(t *testing.T) {
	type padded struct {
		A byte
		B int64
	}
	type mixed struct {
		Flag  bool
		Names [2]string
		_     int32
		Inner padded
		When  time.Time
		List  []padded
	}
	verifyAgreesWithDecode(t, mixed{Names: [2]string{"a", "bc"}, When: time.Unix(5, 6), List: make([]padded, 2)})
	verifyAgreesWithDecode(t, padded{1, 2})
	verifyAgreesWithDecode(t, []int32{1, 2})
	verifyAgreesWithDecode(t, "text")
	verifyAgreesWithDecode(t, sampletypes.SomeTree())
}
