package layout

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"
)

func (w *jsonWriter) reference(t *Type, src []byte) (rest []byte, err error) {
	count, isNil, src, err := t.cutReference(src)
	switch {
	case err != nil:
		return nil, err
	case t.kind == kindNestedSlice:
		return w.elements(t.elem, count, src)
	case isNil:
		w.out = append(w.out, "null"...)
		return src, nil
	case t.kind == kindGoPointer:
		return w.value(t.elem, src)
	}
	return w.entries(t, count, src)
}

// elements is array for a count that the bytes have bounded, so it shows empty elements too.
func (w *jsonWriter) elements(elem *Type, count int, src []byte) (rest []byte, err error) {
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

// A jsonEntry is an entry of a map: its key as JSON, and its value still encoded.
type jsonEntry struct{ key, value []byte }

// entries writes a map in the order of its keys' JSON, so that equal maps look the same.
func (w *jsonWriter) entries(t *Type, count int, src []byte) (rest []byte, err error) {
	entries, rest, err := t.sortedEntries(count, src)
	if err != nil {
		return nil, err
	}
	isNumber := t.key.kind.signed() || t.key.kind.unsigned()
	isNotText := func(e jsonEntry) bool { return e.key[0] != '"' }
	open, before, between, after, end := "[", "[", ",", "]", "]"
	switch {
	case isNumber:
		open, before, between, after, end = "{", `"`, `":`, "", "}"
	case t.key.IsShownAsText() && !slices.ContainsFunc(entries, isNotText):
		open, before, between, after, end = "{", "", ":", "", "}"
	}
	w.out = append(w.out, open...)
	for i, e := range entries {
		if i > 0 {
			w.out = append(w.out, ',')
		}
		w.out = append(append(append(w.out, before...), e.key...), between...)
		if _, err := w.value(t.elem, e.value); err != nil {
			return nil, err
		}
		w.out = append(w.out, after...)
	}
	w.out = append(w.out, end...)
	return rest, nil
}

func (t *Type) sortedEntries(count int, src []byte) (entries []jsonEntry, rest []byte, err error) {
	for range count {
		var key jsonWriter
		value, err := key.value(t.key, src)
		if err != nil {
			return nil, nil, err
		}
		src, err = t.elem.skip(value, 0)
		if err != nil {
			return nil, nil, err
		}
		entries = append(entries, jsonEntry{key.out, value})
	}
	slices.SortStableFunc(entries, func(a, b jsonEntry) int { return bytes.Compare(a.key, b.key) })
	return entries, src, nil
}

// IsShownAsText reports whether most values of t are JSON strings.
func (t *Type) IsShownAsText() bool {
	return t.kind == kindString || t.kind == kindTime || t.kind == kindAddr || t.kind == kindAddrPort || t.kind == kindMarshaler
}

func (w *jsonWriter) marshaled(t *Type, src []byte) (rest []byte, err error) {
	var b []byte
	switch t.kind {
	case kindAddr:
		var a netip.Addr
		a, rest, err = cutAddr(src)
		w.out = appendString(w.out, a.AppendTo(nil))
	case kindAddrPort:
		var a netip.AddrPort
		a, rest, err = cutAddrPort(src)
		w.out = appendString(w.out, addrPortText(a))
	default:
		b, rest, err = cutText(src)
		w.out = appendMarshaled(w.out, t.name, b)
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
	case nameURL:
		return appendString(dst, b)
	case namePrefix:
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
	for _, r := range text { // outside its strings it now has nothing to escape
		dst = appendRune(dst, r)
	}
	return dst
}
