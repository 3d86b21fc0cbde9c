package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/layout"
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
an empty message. With --null every other byte is kept as it is.

With --json the queue may be of any type, and each line is a value such as
"pop --json" prints. A field that is left out is zero. A line leaves a pipe only
once it has been pushed, so "pop --json | push --json" loses no message.

If a line fails, those before it have been pushed, and none after.`,
		Example: `  echo photo.jpg | casement push jobs todo
  find . -name '*.jpg' -print0 | casement push -z --close jobs todo
  echo '{"ID":1,"Path":"a.txt"}' | casement push --json jobs work
  casement pop --json --no-wait jobs failed | casement push --json jobs work`,
		Args:              arguments(cobra.ExactArgs(2)),
		ValidArgsFunction: completeObject(only(iqueue.Kind)),
		RunE: func(cmd *cobra.Command, args []string) error {
			framing, err := flags.framing(out)
			if err != nil {
				return err
			}
			return useQueue("casement push", args[0], args[1], func(s *segment.Segment, q *iqueue.Raw) error {
				if framing != jsonLines && !q.Type().IsBytes() {
					return q.Wrap(notBytes(q.Type(), "; --json takes any type"))
				}
				in, err := newMessageReader(object.Of(s), q.Type(), framing)
				if err != nil {
					return err
				}
				if err := push(cmd.Context(), q, in, !flags.noWait); err != nil || !closeSend {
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
		if err == nil && in.typ.IsJSON() && in.framing != jsonLines {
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

// messageReader cuts its input into messages.
type messageReader struct {
	input   *bufio.Reader
	framing framing
	typ     *layout.Type
	largest int        // of a message
	limit   inputLimit // of a line
	number  int        // of the last line, from 1
	line    []byte
	ended   bool // the input has reported its end; reading a terminal again would wait for more
}

func newMessageReader(a *object.Attachment, typ *layout.Type, framing framing) (_ *messageReader, err error) {
	var input io.Reader = os.Stdin
	if framing == jsonLines {
		input, err = peekIfPipe(os.Stdin) // a bufio.Reader reads again only when it has no whole line left
	}
	return &messageReader{
		input: bufio.NewReaderSize(input, 64<<10), framing: framing,
		typ: typ, largest: largest(a), limit: limitOf(a, typ, framing == jsonLines),
	}, err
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
	message, err := r.typ.ParseJSON(line, r.largest)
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
