package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/casement/casement/internal/object"
	icache "github.com/casement/casement/internal/structures/cache"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/segment"
)

// objectMetrics each have a sample for the objects to which they apply.
var objectMetrics = []struct {
	name, help string
	of         func(segment.ObjectStats) (value int64, applies bool)
}{
	{"object_length", "Messages, keys or nodes.",
		func(o segment.ObjectStats) (int64, bool) { return int64(o.Len), isKnown(o) }},
	{"object_bytes", "Bytes in the object's blocks.",
		func(o segment.ObjectStats) (int64, bool) { return o.Bytes, true }},
	{"object_added_total", "Messages ever pushed or published.",
		func(o segment.ObjectStats) (int64, bool) { return o.Added, hasTotals(o) }},
	{"object_send_closed", "1 if the queue or topic is closed for sending.",
		func(o segment.ObjectStats) (int64, bool) { return oneIf(o.SendClosed), hasTotals(o) }},
	{"object_unacked", "Messages that receivers hold.",
		func(o segment.ObjectStats) (int64, bool) { return int64(o.Unacked), isOf(o, iqueue.Kind) }},
	{"object_delayed", "Messages that are not yet due.",
		func(o segment.ObjectStats) (int64, bool) { return int64(o.Delayed), isOf(o, iqueue.Kind) }},
	{"object_limit", "The most messages that the queue takes.",
		func(o segment.ObjectStats) (int64, bool) { return int64(o.Limit), isOf(o, iqueue.Kind) && o.Limit > 0 }},
	{"object_limit_bytes", "The cache's maxBytes, or the queue's.",
		func(o segment.ObjectStats) (int64, bool) {
			if isOf(o, icache.Kind) {
				return int64(o.Limit), true
			}
			return o.MaxBytes, isOf(o, iqueue.Kind) && o.MaxBytes > 0
		}},
}

func isOf(o segment.ObjectStats, kind object.Kind) bool { return isKnown(o) && o.Kind == kind.Name() }

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// formatPrometheus returns a report in Prometheus's text format, version 0.0.4.
func formatPrometheus(r report) string {
	e := exposition{segment: label("segment", r.Name)}
	e.sample("segment_size_bytes", "The ceiling.", r.Size)
	e.sample("segment_committed_bytes", "Memory or disk taken.", r.Committed)
	e.sample("segment_used_bytes", "Bytes in allocated blocks.", r.Used)
	e.sample("segment_loose_bytes", "Used bytes that are in no object.", r.Loose)
	e.sample("segment_attachments", "Live attachments.", int64(len(r.Peers)))
	for _, m := range objectMetrics {
		for _, o := range r.Objects {
			if value, applies := m.of(o); applies {
				e.sample(m.name, m.help, value, label("object", o.Name), label("kind", o.Kind))
			}
		}
	}
	for _, s := range r.Subscribers {
		e.sample("subscriber_lag", "Messages that the subscriber has not done.", s.Lag,
			label("object", s.Topic), label("subscriber", s.Name))
	}
	for _, s := range r.Subscribers {
		e.sample("subscriber_active", "1 if a live process has the subscription.", oneIf(s.Active),
			label("object", s.Topic), label("subscriber", s.Name))
	}
	attachments := map[string]int64{} // by program, since a PID is neither unique nor lasting
	for _, p := range r.Peers {
		attachments[p.Program]++
	}
	for _, program := range slices.Sorted(maps.Keys(attachments)) {
		e.sample("program_attachments", "Live attachments of one program.", attachments[program], label("program", program))
	}
	return e.String()
}

type exposition struct {
	strings.Builder
	segment string // the label that every sample has
	current string // the metric of the last sample
}

// sample adds a line, unless the figure is unknown. A metric's samples must come together.
func (e *exposition) sample(metric, help string, value int64, labels ...string) {
	if value == object.Unknown {
		return
	}
	if metric != e.current {
		e.current = metric
		typ := "gauge"
		if strings.HasSuffix(metric, "_total") {
			typ = "counter"
		}
		fmt.Fprintf(e, "# HELP casement_%[1]s %[2]s\n# TYPE casement_%[1]s %[3]s\n", metric, help, typ)
	}
	fmt.Fprintf(e, "casement_%s{%s} %d\n", metric, strings.Join(slices.Insert(labels, 0, e.segment), ","), value)
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func label(name, value string) string {
	if needsQuoting(value) {
		value = strconv.QuoteToGraphic(value)
	}
	return name + `="` + labelEscapes.Replace(value) + `"`
}

// needsQuoting reports whether the format has no escape for some of a text. It is also true of what
// looks like such a text quoted, since two names with one label would spoil the whole scrape.
func needsQuoting(text string) bool {
	if !isHarmless(strings.ReplaceAll(text, "\n", " ")) {
		return true
	}
	unquoted, err := strconv.Unquote(text)
	return err == nil && needsQuoting(unquoted)
}
