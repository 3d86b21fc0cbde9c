package object

import (
	"bytes"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/typejson"
)

// JSONLines is where a kind dumps an object. Each line is a JSON object of any number
// of fields, which Value ends and writes.
type JSONLines struct {
	W io.Writer
	// OnlyValues makes each line the value alone.
	OnlyValues bool
	// Err is W's first error.
	Err error

	line []byte
}

func (l *JSONLines) beginField(name string) {
	separator := byte(',')
	if len(l.line) == 0 {
		separator = '{'
	}
	l.line = append(l.line, separator, '"')
	l.line = append(l.line, name...)
	l.line = append(l.line, '"', ':')
}

// Number adds a field that is a number.
func (l *JSONLines) Number(name string, n uint64) {
	l.beginField(name)
	l.line = strconv.AppendUint(l.line, n, 10)
}

// Text adds a field that is a string.
func (l *JSONLines) Text(name, text string) {
	l.beginField(name)
	l.line = AppendText(l.line, text)
}

// AppendText appends a JSON string that cannot steer a terminal. Bytes that are not UTF-8 become U+FFFD.
func AppendText(dst []byte, text string) []byte {
	return typejson.AppendString(dst, []byte(strings.ToValidUTF8(text, "\ufffd")))
}

// Time adds a field that is a time in UTC, or null for zero.
func (l *JSONLines) Time(name string, t shm.Instant) {
	l.beginField(name)
	if t == 0 {
		l.line = append(l.line, "null"...)
		return
	}
	l.line = append(l.line, '"')
	l.line = time.Unix(0, int64(t)).UTC().AppendFormat(l.line, time.RFC3339Nano)
	l.line = append(l.line, '"')
}

// Field adds a field whose JSON appendTo appends. An error from appendTo counts as damage.
func (l *JSONLines) Field(name string, appendTo func([]byte) ([]byte, error)) {
	l.beginField(name)
	l.append(appendTo)
}

func (l *JSONLines) append(appendTo func([]byte) ([]byte, error)) {
	line, err := appendTo(l.line)
	if err != nil {
		fault.Corrupt("an element: %v", err)
	}
	l.line = line
}

// Value adds the field "value", writes the line, and reports whether to go on.
func (l *JSONLines) Value(t *layout.Type, encoded []byte) bool {
	end := "}\n"
	l.beginField("value")
	if l.OnlyValues {
		l.line, end = l.line[:0], "\n"
	}
	l.append(func(b []byte) ([]byte, error) { return typejson.Append(t, b, encoded) })
	l.line = append(l.line, end...)
	_, l.Err = l.W.Write(l.line)
	l.line = l.line[:0]
	return l.Err == nil
}

// ValueAt is Value for a pointer-free value that its users change in place, which it copies first.
func (l *JSONLines) ValueAt(t *layout.Type, mem shm.Memory, at shm.Offset) bool {
	return l.Value(t, bytes.Clone(mem.Bytes(at, FlatSize(t))))
}

// FlatSize returns the size of a recorded type that must be pointer-free.
func FlatSize(t *layout.Type) shm.Size {
	if t.Width() < 0 {
		fault.Corrupt("its recorded type, %v, is not pointer-free", t)
	}
	return shm.Size(t.Width())
}
