package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/casement/casement/internal/object"
)

// output holds the flag that all commands share.
type output struct{ json bool }

func isRegular(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode().IsRegular()
}

// printJSON prints a line that cannot steer a terminal.
func printJSON[T any](v T) error {
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	var line []byte
	for _, r := range plain.String() {
		if r == '\n' || strconv.IsGraphic(r) {
			line = utf8.AppendRune(line, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	_, err := os.Stdout.Write(line)
	return err
}

// shown returns text as it is if that is harmless and unambiguous, and otherwise quoted as in Go.
func shown(text string) string {
	if isHarmless(text) && !strings.HasPrefix(text, `"`) {
		return text
	}
	return strconv.QuoteToGraphic(text)
}

func isHarmless(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) })
}

// tabulate lines up rows, whose cells it passes through shown.
func tabulate(rows [][]string) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			if i > 0 {
				fmt.Fprint(w, "\t")
			}
			fmt.Fprint(w, shown(cell))
		}
		fmt.Fprintln(w)
	}
	_ = w.Flush() // a Builder does not fail
	return text.String()
}

// What fills a cell that has no figure.
const (
	none    = "-" // it does not apply
	unknown = "?"
)

func number[N int | int64](n N) string {
	if n == object.Unknown {
		return unknown
	}
	return strconv.FormatInt(int64(n), 10)
}

// size shows bytes as one word, as ls -h does.
func size(bytes int64) string {
	if bytes == object.Unknown {
		return unknown
	}
	if bytes < 1024 {
		return fmt.Sprintf("%dB", bytes)
	}
	n, units := float64(bytes)/1024, "KMGTPE"
	for n >= 1023.95 {
		n, units = n/1024, units[1:]
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", n), ".0") + units[:1] + "iB"
}

// failures are the errors of a command that goes on after each.
type failures []error

func (f failures) Error() string   { return errors.Join(f...).Error() }
func (f failures) Unwrap() []error { return f }

func (f failures) orNil() error {
	if len(f) == 0 {
		return nil
	}
	return f
}

func warn(err error) {
	each := failures{err}
	errors.As(err, &each)
	for _, err := range each {
		fmt.Fprintln(os.Stderr, "casement:", shown(err.Error()))
	}
}
