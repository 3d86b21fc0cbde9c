package main

// Both sides must describe a segment alike, once they have recovered it.

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/object/inspect"
	"github.com/casement/casement/segment"
)

func init() {
	command("describe", func(args []string) { // SEGMENT OUTPUT
		attached := seg
		seg = must(segment.Open(args[0]))
		check(os.WriteFile(args[1], describe(), 0o600))
		check(seg.Close())
		seg = attached
	})
}

func describe() []byte {
	for _, o := range must(seg.Stats()).Objects {
		if o.Kind == "domain" { // only its own code can recover it
			openCounter(o.Name)
		}
	}
	check(seg.Recover())
	check(seg.Check())
	var text bytes.Buffer
	stats := must(seg.Stats())
	fmt.Fprintf(&text, "loose %d, subscribers %v\n", stats.Loose, stats.Subscribers)
	for _, o := range stats.Objects {
		fmt.Fprintf(&text, "%s %q of %q %q: len %d, limit %d, added %d, closed %v\n", o.Kind, o.Name, o.Key, o.Type, o.Len, o.Limit, o.Added, o.SendClosed)
		var dump lines
		check(inspect.Dump(object.Of(seg), o.Name, &dump))
		if o.Kind == "map" || o.Kind == "cache" { // whose order follows from a seed
			slices.Sort(dump)
		}
		text.WriteString(strings.Join(dump, ""))
	}
	return text.Bytes()
}

// laterFields matches the start of a queue's line, of whose fields the earlier releases have only the first.
var laterFields = regexp.MustCompile(`^(\{"attempts":\d+),"state":.*?,"value":`)

// lines takes a line at each Write, and keeps a checksum in place of the end of a long one.
type lines []string

func (l *lines) Write(line []byte) (int, error) {
	const longest = 100
	written := len(line)
	line = laterFields.ReplaceAll(line, []byte(`$1,"value":`))
	if len(line) > longest {
		*l = append(*l, fmt.Sprintf("%s... %08x\n", line[:longest], crc32.ChecksumIEEE(line)))
	} else {
		*l = append(*l, string(line))
	}
	return written, nil
}
