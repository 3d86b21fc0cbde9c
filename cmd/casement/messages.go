package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/typejson"
)

// messageReader cuts its input into messages.
type messageReader struct {
	input    *bufio.Reader
	framing  framing
	typ      *layout.Type
	largest  int        // of a message
	limit    inputLimit // of a line
	number   int        // of the last line, from 1
	line     []byte
	wasEmpty bool // the last line was an empty message, and not the first
	ended    bool // the input has reported its end; reading a terminal again would wait for more
}

const readSize = 64 << 10

func newMessageReader(a *object.Attachment, typ *layout.Type, framing framing) (_ *messageReader, err error) {
	var input io.Reader = os.Stdin
	if framing == jsonLines {
		input, err = peekIfPipe(os.Stdin) // a bufio.Reader reads again only when it has no whole line left
	} else if framing == lines && !typ.IsJSON() {
		input = withoutBlankEnd(os.Stdin)
	}
	return &messageReader{
		input: bufio.NewReaderSize(input, readSize), framing: framing,
		typ: typ, largest: largest(a), limit: limitOf(a, typ, framing == jsonLines),
	}, err
}

// withoutBlankEnd leaves out the empty lines that follow the text of a file, as editors save it. In a pipe
// an empty line must be pushed as it comes, when nobody knows yet whether it is the last.
func withoutBlankEnd(f *os.File) io.Reader {
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return f
	}
	at, _ := f.Seek(0, io.SeekCurrent) // reading will meet the same error
	tail := make([]byte, max(min(info.Size()-at, readSize), 0))
	_, err = f.ReadAt(tail, info.Size()-int64(len(tail)))
	text := bytes.TrimRight(tail, "\r\n")
	_, blank, _ := bytes.Cut(tail[len(text):], []byte("\n"))
	if err != nil || len(text) == 0 || len(blank) == 0 {
		return f
	}
	warn(errors.New("the empty lines at the end of the file are left out; through a pipe each would be an empty message"))
	return io.LimitReader(f, info.Size()-at-int64(len(blank)))
}

// next returns a message that is valid until the next call, or io.EOF.
func (r *messageReader) next() ([]byte, error) {
	for {
		line, err := r.nextLine()
		if err != nil && r.wasEmpty && errors.Is(err, io.EOF) {
			warn(errors.New("the last line was empty, and has been pushed as an empty message"))
		}
		if err != nil {
			return nil, err
		}
		if r.framing != jsonLines && !r.typ.IsJSON() {
			r.wasEmpty = r.framing == lines && len(line) == 0 && r.number > 1
			return line, nil
		}
		text := bytes.TrimSpace(line)
		if len(text) == 0 && r.framing != nulEnded {
			continue
		}
		if r.number == 1 && dumpLine.Match(text) {
			warn(errors.New("this looks like the output of dump, whose lines have more than the messages; dump --values prints only those"))
		}
		if r.framing == jsonLines {
			return r.decode(text)
		}
		return line, requireJSON(line)
	}
}

// dumpLine matches the start of a line in the dump of a queue.
var dumpLine = regexp.MustCompile(`^\{"attempts":\d+,"(state|value)":`)

// nextLine returns a line without what an editor has added to it.
func (r *messageReader) nextLine() ([]byte, error) {
	line, whole, err := r.readLine()
	if err != nil || r.framing == nulEnded {
		return line, err
	}
	if r.number == 1 {
		line, err = firstLine(line, whole)
	}
	return bytes.TrimSuffix(line, []byte("\r")), err
}

// firstLine drops a byte order mark, and refuses text that would be cut in the wrong places.
func firstLine(line []byte, whole bool) ([]byte, error) {
	line, err := withoutMark(line)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w, or use --null for raw bytes", err)
	case whole:
	case len(line) == 0:
		return nil, io.EOF
	case bytes.ContainsRune(line[:len(line)-1], '\r'):
		return nil, errors.New(`the input's lines end with CR alone: pass it through tr '\r' '\n', or use --null for raw bytes`)
	}
	return line, nil
}

// readLine returns a line without its end, and whether it had one.
func (r *messageReader) readLine() (line []byte, whole bool, err error) {
	r.number++
	r.line = r.line[:0]
	for !r.ended {
		piece, err := r.input.ReadSlice(r.framing.end())
		r.line = append(r.line, piece...)
		switch {
		case err == nil:
			return r.line[:len(r.line)-1], true, nil
		case errors.Is(err, io.EOF):
			r.ended = true
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, false, err
		}
		if err := r.limit.require(len(r.line)); err != nil {
			return nil, false, err
		}
	}
	if len(r.line) == 0 {
		return nil, false, io.EOF
	}
	return r.line, false, nil
}

// decode parses a line of JSON that is not empty, and explains the common mistakes.
func (r *messageReader) decode(line []byte) ([]byte, error) {
	message, err := typejson.Parse(r.typ, line, r.largest)
	switch {
	case err == nil:
		return message, nil
	case r.typ.IsBytes() && !r.typ.IsJSON() && line[0] != '"':
		err = errors.New("it is not a JSON string; without --json, lines are pushed as they are")
	case bytes.ContainsAny(line[len(line)-1:], "{[,"):
		err = fmt.Errorf("%w; each message must be alone on one line, as from jq -c", err)
	}
	return nil, fmt.Errorf("%.40q: %w", line, err)
}
