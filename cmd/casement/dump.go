package main

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/object/inspect"
	"github.com/casement/casement/segment"
)

func newDump() *cobra.Command {
	var onlyValues bool
	cmd := &cobra.Command{
		Use:   "dump NAME OBJECT",
		Short: "Print an object's contents as JSON Lines, consuming nothing",
		Long: `Print an object's contents as JSON Lines, consuming nothing:

  queue      {"attempts":0,"state":"ready","failures":0,"value":...}
  list, map  {"key":...,"value":...}     a list in the order of its keys
  skiplist   as a list
  cache      {"key":...,"expires":...,"value":...}
  topic      {"value":...}               what is kept, oldest first
  semaphore  {"pid":...,"program":...,"value":{}}  each permit that is held
  value      {"value":...}
  domain     {"offset":...,"value":...}  each node

A message's state is "ready"; or "held", with its "holder" and the "age" of the
delivery in seconds; or "delayed", with the time when it is "due". One that has
failed may have a "last_error".

With --values each line is only the value, which is what "push --json" takes. To
save a segment use backup, and to move messages use move.

It reads all of the object before it prints, so that a slow reader holds nothing
in the segment. A large dump waits in $TMPDIR, unless the output is a file.`,
		Example: `  casement dump jobs todo | less
  casement dump jobs todo | jq -Rr 'select(fromjson.age > 60)'
  casement dump --values jobs todo | casement push --json test todo`,
		Args:              arguments(cobra.ExactArgs(2)),
		ValidArgsFunction: completeObject(anyKind),
		RunE:              func(_ *cobra.Command, args []string) error { return dump(args[0], args[1], onlyValues) },
	}
	cmd.Flags().BoolVar(&onlyValues, "values", false, "print only the values, as push --json takes them")
	return cmd
}

func dump(name, objectName string, onlyValues bool) error {
	write := inspect.Dump
	if onlyValues {
		write = inspect.DumpValues
	}
	var held spool
	w := bufio.NewWriterSize(&held, 64<<10)
	if isRegular(os.Stdout) {
		w.Reset(os.Stdout) // a file does not stall
	}
	err := look(name, func(s *segment.Segment) error { return write(object.Of(s), objectName, w) })
	if err := w.Flush(); err != nil {
		return err
	}
	return cmp.Or(held.copyTo(os.Stdout), err) // what came before any damage is worth having
}

// spool keeps the start of what is written in memory, and the rest in a file with no name.
type spool struct {
	start bytes.Buffer
	rest  *os.File
}

const spoolMemory = 16 << 20

func (s *spool) Write(b []byte) (n int, err error) {
	if s.rest == nil && s.start.Len()+len(b) <= spoolMemory {
		return s.start.Write(b)
	}
	if s.rest == nil {
		s.rest, err = os.CreateTemp("", "casement-dump-")
		if err == nil {
			err = os.Remove(s.rest.Name())
		}
	}
	if err == nil {
		n, err = s.rest.Write(b)
	}
	if err != nil {
		err = statusError{fmt.Errorf("holding a large dump: %w; set TMPDIR, or send the output to a file", err), statusFailed}
	}
	return n, err
}

func (s *spool) copyTo(w io.Writer) error {
	if _, err := s.start.WriteTo(w); err != nil || s.rest == nil {
		return err
	}
	defer s.rest.Close()
	if _, err := s.rest.Seek(0, io.SeekStart); err != nil {
		return err
	}
	_, err := io.Copy(w, s.rest)
	return err
}
