package typejson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/casement/casement/internal/layout"
)

// tokenizer cuts a text that encoding/json has found valid into that package's tokens. That
// package's own tokenizer takes several times as long, and would change some text in silence.
type tokenizer struct{ rest []byte }

func newTokenizer(source []byte) (*tokenizer, error) {
	if !utf8.Valid(source) {
		return nil, invalidf("not JSON: the text is not UTF-8")
	}
	if json.Valid(source) {
		return &tokenizer{source}, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(source))
	if err := decoder.Decode(new(json.RawMessage)); err != nil {
		return nil, notJSON(err)
	}
	rest := bytes.Trim(source[decoder.InputOffset():], " \t\r\n")
	return nil, invalidf("not JSON: %s follows the value", quoteShort(string(rest)))
}

func invalidf(format string, args ...any) error { return layout.BadInput(fmt.Sprintf(format, args...)) }

func notJSON(cause error) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		return invalidf("not JSON: it ends too soon")
	}
	return invalidf("not JSON: %v", cause)
}

// next must not be called after the value's last token.
func (j *tokenizer) next() (json.Token, error) {
	for j.rest[0] <= ' ' || j.rest[0] == ',' || j.rest[0] == ':' {
		j.rest = j.rest[1:]
	}
	switch j.rest[0] {
	case '"':
		return j.nextString()
	case '{', '}', '[', ']':
		return json.Delim(j.cut(1)[0]), nil
	case 't':
		j.cut(len("true"))
		return true, nil
	case 'f':
		j.cut(len("false"))
		return false, nil
	case 'n':
		j.cut(len("null"))
		return nil, nil
	}
	after := bytes.TrimLeft(j.rest, "0123456789+-.eE")
	return json.Number(j.cut(len(j.rest) - len(after))), nil
}

func (j *tokenizer) cut(n int) []byte {
	token := j.rest[:n]
	j.rest = j.rest[n:]
	return token
}

func (j *tokenizer) nextString() (json.Token, error) {
	end := 1 + bytes.IndexByte(j.rest[1:], '"')
	escape := bytes.IndexByte(j.rest[:end], '\\')
	if escape < 0 {
		return string(j.cut(end + 1)[1:end]), nil
	}
	for end = escape; j.rest[end] != '"'; end++ {
		if j.rest[end] == '\\' {
			end++
		}
	}
	quoted := j.cut(end + 1)
	var text string
	if err := json.Unmarshal(quoted, &text); err != nil {
		return nil, notJSON(err)
	}
	if strings.ContainsRune(text, utf8.RuneError) {
		return text, requireNoLoneSurrogate(quoted)
	}
	return text, nil
}

// escapes matches a surrogate pair, or else half of a pair, which it captures, or else the start of
// another escape.
var escapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.`)

// requireNoLoneSurrogate refuses an escape that encoding/json has replaced by U+FFFD.
func requireNoLoneSurrogate(quoted []byte) error {
	for _, match := range escapes.FindAllSubmatch(quoted, -1) {
		if half := match[1]; half != nil {
			return invalidf(`%s is half of a surrogate pair; give bytes that are not UTF-8 as {"base64":"..."}`, half)
		}
	}
	return nil
}

// elements calls parse with the first token of each element of an array, and counts them.
func (j *tokenizer) elements(first json.Token, parse func(first json.Token) error) (count int, err error) {
	if first != json.Delim('[') {
		return 0, mismatch("an array", first)
	}
	for ; ; count++ {
		token, err := j.next()
		if token == json.Delim(']') {
			return count, nil
		}
		if err == nil {
			err = parse(token)
		}
		if err != nil {
			return count, layout.WithinElement(count, err)
		}
	}
}

// pair is elements for an array of two elements. An error shows form as what was wanted.
func (j *tokenizer) pair(first json.Token, form string, parseFirst, parseSecond func(json.Token) error) error {
	if first != json.Delim('[') {
		return mismatch(form, first)
	}
	parsers := []func(json.Token) error{parseFirst, parseSecond}
	count, err := j.elements(first, func(first json.Token) error {
		if len(parsers) == 0 {
			return invalidf("too many for %s", form)
		}
		parse := parsers[0]
		parsers = parsers[1:]
		return parse(first)
	})
	if err == nil && count < 2 {
		return invalidf("too few elements for %s", form)
	}
	return err
}

// members calls parse with each name in an object. parse must consume the member's value.
func (j *tokenizer) members(first json.Token, parse func(name string) error) error {
	if first != json.Delim('{') {
		return mismatch("an object", first)
	}
	for {
		token, err := j.next()
		name, isName := token.(string) // or else the closing brace
		if err != nil || !isName {
			return err
		}
		if err := parse(name); err != nil {
			return err
		}
	}
}

// mismatch says that a value which begins with a token is not what was wanted.
func mismatch(wanted string, first json.Token) error {
	got := fmt.Sprint(first)
	switch token := first.(type) {
	case nil:
		got = "null"
	case string:
		got = "the string " + quoteShort(token)
	case json.Number:
		got = strings.Trim(quoteShort(got), `"`) // a map's key may be any text
	case json.Delim:
		got = map[json.Delim]string{'[': "an array", '{': "an object"}[token]
	}
	return invalidf("want %s, not %s", wanted, got)
}

// quoteShort shows a user's text in an error: briefly, and with nothing that could steer a terminal.
func quoteShort(s string) string {
	const most = 60 // characters
	if utf8.RuneCountInString(s) > most {
		s = fmt.Sprintf("%.*s...", most, s)
	}
	return strconv.Quote(s)
}
