package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/object/inspect"
	icache "github.com/casement/casement/internal/structures/cache"
	iqueue "github.com/casement/casement/internal/structures/queue"
)

// objectMetrics each have a sample for the objects to which they apply.
var objectMetrics = []struct {
	name, help string
	of         func(*inspect.Object) (value int64, applies bool)
}{
	{"object_length", "Messages, keys, nodes, or permits that are held.",
		func(o *inspect.Object) (int64, bool) { return int64(o.Len), isKnown(o) }},
	{"object_bytes", "Bytes in the object's blocks.",
		func(o *inspect.Object) (int64, bool) { return o.Bytes, true }},
	{"object_added_total", "Messages ever pushed or published.",
		func(o *inspect.Object) (int64, bool) { return o.Added, hasTotals(o) && !o.AutoRemove }},
	{"object_send_closed", "1 if the queue or topic is closed for sending.",
		func(o *inspect.Object) (int64, bool) { return oneIf(o.SendClosed), hasTotals(o) && !o.AutoRemove }},
	{"object_ready", "Messages that are waiting for a receiver.",
		func(o *inspect.Object) (int64, bool) { return int64(ready(o)), isOf(o, iqueue.Kind) }},
	{"object_unacked", "Messages that receivers hold.",
		func(o *inspect.Object) (int64, bool) { return int64(o.Unacked), isOf(o, iqueue.Kind) }},
	{"object_delayed", "Messages that are not yet due.",
		func(o *inspect.Object) (int64, bool) { return int64(o.Delayed), isOf(o, iqueue.Kind) }},
	{"object_limit", "The most messages that the queue takes, or the semaphore's permits.",
		func(o *inspect.Object) (int64, bool) { return int64(o.Limit), o.Limit > 0 && !isOf(o, icache.Kind) }},
	{"object_limit_bytes", "The cache's or the queue's bound, or the topic's retention.",
		func(o *inspect.Object) (int64, bool) { return o.MaxBytes, o.MaxBytes > 0 }},
	{"cache_hits_total", "Lookups that found an entry.",
		func(o *inspect.Object) (int64, bool) { return o.Hits, isOf(o, icache.Kind) }},
	{"cache_misses_total", "Lookups that found none.",
		func(o *inspect.Object) (int64, bool) { return o.Misses, isOf(o, icache.Kind) }},
	{"cache_evictions_total", "Entries that were deleted to make room.",
		func(o *inspect.Object) (int64, bool) { return o.Evictions, isOf(o, icache.Kind) }},
	{"cache_expirations_total", "Entries that were deleted because they had expired.",
		func(o *inspect.Object) (int64, bool) { return o.Expirations, isOf(o, icache.Kind) }},
}

// sumAutoRemoved replaces the queues that end with their creators by one nameless queue. Each reply queue
// has a new name, and its series would stay in the monitor's database long after it has gone.
func sumAutoRemoved(objects []*inspect.Object) (_ []*inspect.Object, queues int64) {
	sum := &inspect.Object{Kind: iqueue.Kind.Name(), Type: "any", AutoRemove: true}
	var lasting []*inspect.Object
	for _, o := range objects {
		if !o.AutoRemove {
			lasting = append(lasting, o)
			continue
		}
		queues++
		sum.Len, sum.Bytes = sum.Len+o.Len, sum.Bytes+o.Bytes
		sum.Unacked, sum.Delayed = addKnown(sum.Unacked, o.Unacked), addKnown(sum.Delayed, o.Delayed)
	}
	if queues == 0 {
		return lasting, 0
	}
	return append(lasting, sum), queues
}

func addKnown(a, b int) int {
	if a == object.Unknown || b == object.Unknown {
		return object.Unknown
	}
	return a + b
}

func isOf(o *inspect.Object, kind object.Kind) bool { return isKnown(o) && o.Kind == kind.Name() }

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
	objects, autoRemoved := sumAutoRemoved(r.Objects)
	e.sample("segment_auto_remove_queues", "Queues that end with their creators, and are summed under no name.", autoRemoved)
	labels := make([]string, len(objects))
	for i, o := range objects {
		labels[i] = label("object", o.Name) + "," + label("kind", o.Kind)
	}
	for _, m := range objectMetrics {
		for i, o := range objects {
			if value, applies := m.of(o); applies {
				e.sample(m.name, m.help, value, labels[i])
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
	// The rest go by program, since a PID is neither unique nor lasting.
	permits, attachments := map[string]int64{}, map[string]int64{}
	for _, h := range r.Holders {
		permits[label("object", h.Semaphore)+","+label("program", h.Program)] += int64(h.Permits)
	}
	for _, p := range r.Peers {
		attachments[label("program", p.Program)]++
	}
	e.samples("program_permits", "Permits of a semaphore that one program holds.", permits)
	e.samples("program_attachments", "Live attachments of one program.", attachments)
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

// samples adds a line for each set of labels.
func (e *exposition) samples(metric, help string, values map[string]int64) {
	for _, labels := range slices.Sorted(maps.Keys(values)) {
		e.sample(metric, help, values[labels], labels)
	}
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
