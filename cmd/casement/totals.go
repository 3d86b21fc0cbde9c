package main

import (
	"slices"
	"strconv"
	"time"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/object/inspect"
	"github.com/casement/casement/internal/structures"
	iqueue "github.com/casement/casement/internal/structures/queue"
)

// hasTotals reports whether an object counts what is added to it.
func hasTotals(o *inspect.Object) bool {
	isItsKind := func(k object.Kind) bool { return k.Name() == o.Kind && hasMessages(k) }
	return isKnown(o) && slices.ContainsFunc(structures.Kinds, isItsKind)
}

// removed returns how many messages have left a queue, or been dropped from a topic.
func removed(o *inspect.Object) int64 { return max(o.Added-int64(o.Len), 0) }

// ready returns how many of a queue's messages are neither held nor delayed.
func ready(o *inspect.Object) int {
	if o.Unacked == object.Unknown || o.Delayed == object.Unknown {
		return object.Unknown
	}
	return max(o.Len-o.Unacked-o.Delayed, 0)
}

// rate is how fast an object's totals grew between two reports.
type rate struct {
	Object  string  `json:"object"`
	Added   float64 `json:"added_per_second"`
	Removed float64 `json:"removed_per_second"`
}

// ratesBetween leaves out an object that is new, or whose total shows that it was made anew.
func ratesBetween(earlier, later []*inspect.Object, elapsed time.Duration) (rates []rate) {
	before := map[string]*inspect.Object{}
	for _, o := range earlier {
		before[o.Name] = o
	}
	perSecond := func(n int64) float64 { return float64(max(n, 0)) / elapsed.Seconds() } // a busy queue's Len is not exact
	for _, o := range later {
		if was := before[o.Name]; was != nil && hasTotals(o) && was.Kind == o.Kind && was.Added <= o.Added {
			rates = append(rates, rate{o.Name, perSecond(o.Added - was.Added), perSecond(removed(o) - removed(was))})
		}
	}
	return rates
}

// formatTotals returns a table that scripts written for the ones above it will pass over: it comes
// after them, and no row begins with a name or a PID, or has a kind in it.
func formatTotals(objects []*inspect.Object, rates []rate, withRates bool) string {
	rateOf := map[string]rate{}
	for _, r := range rates {
		rateOf[r.Object] = r
	}
	rows := [][]string{{"SENDING", "NAME", "ADDED", "REMOVED"}}
	if withRates {
		rows[0] = append(rows[0], "ADDED/S", "REMOVED/S")
	}
	rows[0] = append(rows[0], "READY", "DELAYED", "MAX-BYTES")
	for _, o := range objects {
		if !hasTotals(o) {
			continue
		}
		row := []string{"open", o.Name, strconv.FormatInt(o.Added, 10), strconv.FormatInt(removed(o), 10)}
		if o.SendClosed {
			row[0] = "closed"
		}
		if r, ok := rateOf[o.Name]; ok {
			row = append(row, strconv.FormatFloat(r.Added, 'f', 1, 64), strconv.FormatFloat(r.Removed, 'f', 1, 64))
		} else if withRates {
			row = append(row, unknown, unknown)
		}
		rows = append(rows, append(row, backlogCells(o)...))
	}
	return laterTable(rows)
}

func backlogCells(o *inspect.Object) []string {
	cells := []string{none, none, none}
	if isOf(o, iqueue.Kind) {
		cells[0], cells[1] = number(ready(o)), number(o.Delayed)
	}
	if o.MaxBytes > 0 {
		cells[2] = size(o.MaxBytes)
	}
	return cells
}
