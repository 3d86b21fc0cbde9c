package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/object"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/segment"
)

func newPush(out *output) *cobra.Command {
	var flags queueFlags
	var closeSend bool
	cmd := &cobra.Command{
		Use:   "push NAME QUEUE",
		Short: "Push each line of the input to a queue",
		Long: `Push each line of the standard input to an existing queue of string or []byte,
or to one that has a codec, waiting while it is full. For the codec "json" each
message must be JSON, and for another it is the codec's bytes.

A line ends with LF or CRLF, which is not part of the message. An empty line is
an empty message. With --null every other byte is kept as it is. With --json
each line is a value such as "pop --json" prints.

If a line fails, those before it have been pushed, and none after.`,
		Example: `  echo photo.jpg | casement push jobs todo
  find . -name '*.jpg' -print0 | casement push -z --close jobs todo`,
		Args:              arguments(cobra.ExactArgs(2)),
		ValidArgsFunction: completeObject(iqueue.Kind),
		RunE: func(cmd *cobra.Command, args []string) error {
			framing, err := flags.framing(out)
			if err != nil {
				return err
			}
			return useQueue("casement push", args[0], args[1], func(s *segment.Segment, q *iqueue.Raw) error {
				if !q.Type().IsBytes() {
					return notBytes(q, "")
				}
				in := messageReader{
					input: bufio.NewReaderSize(os.Stdin, 64<<10), framing: framing,
					text: q.Type().String() == "string", isJSON: q.Type().IsJSON(),
					ceiling: int(object.Of(s).Segment.Mem.Size()),
				}
				if err := push(cmd.Context(), q, &in, !flags.noWait); err != nil || !closeSend {
					return err
				}
				return q.CloseSend()
			})
		},
	}
	flags.register(cmd, "fail with status 6 when the queue is full")
	cmd.Flags().BoolVar(&closeSend, "close", false, "after the last line, close the queue to all producers for good")
	return cmd
}

func push(ctx context.Context, q *iqueue.Raw, in *messageReader, wait bool) error {
	for {
		message, err := in.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && in.isJSON {
			err = requireJSON(message)
		}
		if err == nil {
			_, err = q.Push(ctx, wait, message, 1)
		}
		if err != nil {
			return fmt.Errorf("line %d and the rest were not pushed: %w", in.number, err)
		}
	}
}

// requireJSON keeps out what no consumer could decode.
func requireJSON(message []byte) error {
	err := json.Unmarshal(message, new(json.RawMessage))
	if err == nil && !utf8.Valid(message) {
		err = errors.New("it is not UTF-8")
	}
	if err != nil {
		return fmt.Errorf("%.40q: the queue holds JSON: %w", message, err)
	}
	return nil
}

// messageReader cuts its input into messages.
type messageReader struct {
	input   *bufio.Reader
	framing framing
	text    bool // the queue holds strings
	isJSON  bool // the queue has a JSON codec
	ceiling int  // the segment's ceiling, which no message can exceed
	number  int  // of the last line, from 1
	line    []byte
	ended   bool // the input has reported its end; reading a terminal again would wait for more
}

// next returns a message that is valid until the next call, or io.EOF.
func (r *messageReader) next() ([]byte, error) {
	for {
		line, whole, err := r.readLine()
		if err != nil || r.framing == nulEnded {
			return line, err
		}
		if r.number == 1 {
			line, err = firstLine(line, whole)
			if err != nil {
				return nil, err
			}
		}
		if r.framing == lines {
			return bytes.TrimSuffix(line, []byte("\r")), nil
		}
		line = bytes.TrimSpace(line)
		if len(line) > 0 {
			return r.decode(line)
		}
	}
}

// firstLine drops a byte order mark, and refuses text that would be cut in the wrong places.
func firstLine(line []byte, whole bool) ([]byte, error) {
	line = bytes.TrimPrefix(line, []byte("\ufeff"))
	switch {
	case bytes.HasPrefix(line, []byte("\xff\xfe")), bytes.HasPrefix(line, []byte("\xfe\xff")):
		return nil, errors.New("the input is UTF-16: pass it through iconv -f UTF-16 -t UTF-8, or use --null for raw bytes")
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
	const escaped = 6 // the most bytes that JSON takes for one
	limit := r.ceiling
	if r.framing == jsonLines {
		limit *= escaped
	}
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
		case len(r.line) > limit:
			return nil, false, fmt.Errorf("it is longer than the segment's ceiling of %d bytes", r.ceiling)
		}
	}
	if len(r.line) == 0 {
		return nil, false, io.EOF
	}
	return r.line, false, nil
}

// decode undoes layout's JSON for a string, a []byte or a codec's bytes.
func (r *messageReader) decode(line []byte) (message []byte, err error) {
	switch {
	case r.isJSON:
		return line, nil
	case !utf8.Valid(line):
		err = errors.New("it is not UTF-8")
	case line[0] == '"' && r.text:
		var text string
		err = json.Unmarshal(line, &text)
		message = []byte(text)
	case line[0] == '"':
		err = json.Unmarshal(line, &message)
	case line[0] == '{' && r.text:
		var object map[string][]byte
		if json.Unmarshal(line, &object) == nil && len(object) == 1 && object["base64"] != nil {
			return object["base64"], nil
		}
		fallthrough
	default:
		err = errors.New("it is not a JSON string; without --json, lines are pushed as they are")
	}
	if err != nil {
		return nil, fmt.Errorf("%.40q: %w", line, err)
	}
	return message, nil
}
