package typejson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/casement/casement/internal/layout"
)

func (w *printer) reference(t *layout.Type, src []byte) (rest []byte, err error) {
	count, isNil, src, err := t.CutReference(src)
	switch {
	case err != nil:
		return nil, err
	case t.Kind() == layout.KindNestedSlice:
		return w.elements(t.Elem(), count, src)
	case isNil:
		w.out = append(w.out, "null"...)
		return src, nil
	case t.Kind() == layout.KindGoPointer:
		return w.value(t.Elem(), src)
	}
	return w.entries(t, count, src)
}

// elements is array for a count that the bytes have bounded, so it shows empty elements too.
func (w *printer) elements(elem *layout.Type, count int, src []byte) (rest []byte, err error) {
	w.out = append(w.out, '[')
	for i := range count {
		if i > 0 {
			w.out = append(w.out, ',')
		}
		src, err = w.value(elem, src)
		if err != nil {
			return nil, err
		}
	}
	w.out = append(w.out, ']')
	return src, nil
}

// An entry is an entry of a map: its key as JSON, and its value still encoded.
type entry struct{ key, value []byte }

// entries writes a map in the order of its keys' JSON, so that equal maps look the same.
func (w *printer) entries(t *layout.Type, count int, src []byte) (rest []byte, err error) {
	entries, rest, err := sortedEntries(t, count, src)
	if err != nil {
		return nil, err
	}
	isNumber := t.KeyType().Kind().IsSigned() || t.KeyType().Kind().IsUnsigned()
	isNotText := func(e entry) bool { return e.key[0] != '"' }
	open, before, between, after, end := "[", "[", ",", "]", "]"
	switch {
	case isNumber:
		open, before, between, after, end = "{", `"`, `":`, "", "}"
	case IsShownAsText(t.KeyType()) && !slices.ContainsFunc(entries, isNotText):
		open, before, between, after, end = "{", "", ":", "", "}"
	}
	w.out = append(w.out, open...)
	for i, e := range entries {
		if i > 0 {
			w.out = append(w.out, ',')
		}
		w.out = append(append(append(w.out, before...), e.key...), between...)
		if _, err := w.value(t.Elem(), e.value); err != nil {
			return nil, err
		}
		w.out = append(w.out, after...)
	}
	w.out = append(w.out, end...)
	return rest, nil
}

func sortedEntries(t *layout.Type, count int, src []byte) (entries []entry, rest []byte, err error) {
	for range count {
		var key printer
		value, err := key.value(t.KeyType(), src)
		if err != nil {
			return nil, nil, err
		}
		src, err = t.Elem().Skip(value, 0)
		if err != nil {
			return nil, nil, err
		}
		entries = append(entries, entry{key.out, value})
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return bytes.Compare(a.key, b.key) })
	return entries, src, nil
}

// IsShownAsText reports whether most values of t are JSON strings.
func IsShownAsText(t *layout.Type) bool {
	return t.Kind() == layout.KindString || t.Kind() == layout.KindTime || t.Kind() == layout.KindAddr || t.Kind() == layout.KindAddrPort || t.Kind() == layout.KindMarshaler
}

func (w *printer) marshaled(t *layout.Type, src []byte) (rest []byte, err error) {
	var b []byte
	switch t.Kind() {
	case layout.KindAddr:
		var a netip.Addr
		a, rest, err = layout.CutAddr(src)
		w.out = AppendString(w.out, a.AppendTo(nil))
	case layout.KindAddrPort:
		var a netip.AddrPort
		a, rest, err = layout.CutAddrPort(src)
		w.out = AppendString(w.out, addrPortText(a))
	default:
		b, rest, err = layout.CutText(src)
		w.out = appendMarshaled(w.out, t.Name(), b)
	}
	return rest, err
}

// addrPortText is like MarshalText, but keeps a port that has no address.
func addrPortText(a netip.AddrPort) []byte {
	if a.IsValid() || a.Port() == 0 {
		return a.AppendTo(nil)
	}
	return fmt.Appendf(nil, ":%d", a.Port())
}

func appendMarshaled(dst []byte, name string, b []byte) []byte {
	switch name {
	case layout.NameURL:
		return AppendString(dst, b)
	case layout.NamePrefix:
		var p netip.Prefix
		if p.UnmarshalBinary(b) != nil || !p.IsValid() && p != (netip.Prefix{}) {
			return appendBytesObject(dst, b)
		}
		return appendText(dst, p.AppendTo(nil))
	}
	return appendBase64(dst, b)
}

// appendStoredJSON shows what a JSON codec has stored, on one line. A raw writer may have stored anything.
func appendStoredJSON(dst, stored []byte) []byte {
	var compact bytes.Buffer
	if !utf8.Valid(stored) || json.Compact(&compact, stored) != nil {
		return appendBytesObject(dst, stored)
	}
	text := compact.String()
	if _, looksRaw := cutNonJSON(compact.Bytes()); looksRaw { // the same JSON, in a spelling that a parser can tell apart
		text = strings.Replace(text, "b", `\u0062`, 1)
	}
	for _, r := range text { // outside its strings, compact JSON has nothing to escape
		dst = appendRune(dst, r)
	}
	return dst
}
