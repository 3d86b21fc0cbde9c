package message

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"reflect"
	"testing"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

func TestValuesRoundTrip(t *testing.T) {
	w := Writer(nil).Int(math.MinInt64).Int(math.MaxInt64).Bool(true).Bool(false).Text("é").Bytes([]byte{1}).Bytes(nil)
	r := Read(w)
	got := []any{r.Int(), r.Int(), r.Bool(), r.Bool(), r.Text(), r.Rest(), r.End()}
	want := []any{int64(math.MinInt64), int64(math.MaxInt64), true, false, "é", [][]byte{{1}, {}}, nil}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEncodingIsZigzagVarints(t *testing.T) {
	got := Writer(nil).Int(-1).Int(64).Bool(true).Text("ab")
	if want := []byte{1, 0x80, 1, 2, 4, 'a', 'b'}; !bytes.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestMalformedMessages(t *testing.T) {
	for name, c := range map[string]struct {
		message Writer
		read    func(*Reader)
	}{
		"nothing":             {nil, func(r *Reader) { r.Int() }},
		"half a number":       {Writer{0x80}, func(r *Reader) { r.Int() }},
		"too long a number":   {bytes.Repeat([]byte{0xff}, 11), func(r *Reader) { r.Int() }},
		"above the limit":     {Writer(nil).Int(4), func(r *Reader) { r.Upto(3) }},
		"negative":            {Writer(nil).Int(-1), func(r *Reader) { r.Upto(3) }},
		"no flag":             {Writer(nil).Int(2), func(r *Reader) { r.Bool() }},
		"a byte short":        {Writer(nil).Text("abc")[:3:3], func(r *Reader) { r.Bytes() }},
		"a huge length":       {Writer(nil).Int(math.MaxInt64), func(r *Reader) { r.Rest() }},
		"something left over": {Writer(nil).Int(1).Int(2), func(r *Reader) { r.Int() }},
	} {
		r := Read(c.message)
		c.read(r)
		if err := r.End(); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestReaderYieldsZeroAfterAFailure(t *testing.T) {
	r := Read(Writer(nil).Int(9).Int(1))
	if first, second := r.Upto(3), r.Int(); first != 0 || second != 0 {
		t.Errorf("got %d and %d", first, second)
	}
}

func TestAppendingToBytesLeavesTheMessageAlone(t *testing.T) {
	r := Read(Writer(nil).Text("a").Int(7))
	_ = append(r.Bytes(), 0)
	if got := r.Int(); got != 7 {
		t.Errorf("got %d", got)
	}
}

func sent(err error) error { return Read(Writer(nil).Error(err)).Failure() }

func TestErrorsKeepTheirNumbersAndComeBackBare(t *testing.T) {
	for bit, err := range []error{
		ErrRankDied, ErrMismatch, ErrRange, ErrMisaligned, ErrFreed, ErrNotLocked, ErrMalformed,
		segment.ErrClosed, segment.ErrNoSpace, segment.ErrCorrupt, segment.ErrVersion, segment.ErrTypeMismatch,
		segment.ErrNotSymmetric, segment.ErrBusy,
		context.Canceled, io.EOF, fs.ErrInvalid, fs.ErrExist, fs.ErrNotExist, fs.ErrPermission,
		queue.ErrEmpty, queue.ErrFull, queue.ErrSendClosed,
	} {
		got := Read(Writer(nil).Bool(true).Int(1 << bit).Text(err.Error())).Failure()
		if got != err || sent(err) != err { //nolint:errorlint // they must come bare
			t.Errorf("bit %d does not stand for a bare %q", bit, err)
		}
	}
	if err := sent(nil); err != nil {
		t.Errorf("nil came back as %v", err)
	}
}

func TestWrappedErrorsKeepTextAndCauses(t *testing.T) {
	err := fmt.Errorf("%w, and %w", Died(3), fs.ErrInvalid)
	got := sent(err)
	if got.Error() != err.Error() || !errors.Is(got, ErrRankDied) || !errors.Is(got, fs.ErrInvalid) || errors.Is(got, ErrRange) {
		t.Errorf("got %#v", got)
	}
}
