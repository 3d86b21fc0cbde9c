package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/object/inspect"
	icache "github.com/casement/casement/internal/structures/cache"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/segment"
)

func newStat(out *output) *cobra.Command {
	var period time.Duration
	var quick, prometheus bool
	cmd := &cobra.Command{
		Use:   "stat NAME",
		Short: "Show a segment's objects and the processes attached to it",
		Long: `Show where a segment's memory is: each object with its kind, length,
unacknowledged messages, bytes and type, each named subscriber with its lag, and
each attached process with what it holds. Loose bytes are from
offptr.New and offptr.MakeSlice, and in no object.

The next table has each queue's and topic's totals, whether it is closed for
sending, its ready and its delayed messages, and its bound in bytes. With --watch
it has their rates too. Caches' hits and semaphores' holders come last.`,
		Example: `  casement stat jobs
  casement stat jobs --watch
  casement stat jobs --watch=10s --json >> jobs.log
  casement stat jobs --quick --prometheus`,
		Args:              arguments(cobra.ExactArgs(1)),
		ValidArgsFunction: completeSegment,
		RunE: func(cmd *cobra.Command, args []string) error {
			v := viewer{name: args[0], gather: inspect.FullStats, json: out.json}
			if quick {
				v.gather = inspect.QuickStats
			}
			switch isWatching := cmd.Flags().Changed("watch"); {
			case prometheus && (isWatching || out.json):
				return usagef("--prometheus cannot be used together with --watch or --json")
			case prometheus:
				return v.printPrometheus()
			case !isWatching:
				return v.print("")
			case period <= 0:
				return usagef("--watch=%v: the period must be above zero", period)
			}
			return v.watch(period)
		},
	}
	cmd.Flags().DurationVarP(&period, "watch", "w", 0, "show it again after each `period`, until interrupted")
	cmd.Flags().Lookup("watch").NoOptDefVal = "1s"
	cmd.Flags().BoolVar(&quick, "quick", false, "read counters in place of the contents; some figures are rough or unknown")
	cmd.Flags().BoolVar(&prometheus, "prometheus", false, "print Prometheus's text format")
	return cmd
}

// viewer makes the reports on one segment.
type viewer struct {
	name       string
	gather     func(*object.Attachment) (*inspect.Stats, error)
	json       bool
	isWatching bool
	last       report
}

func (v *viewer) watch(period time.Duration) error {
	v.isWatching = true
	const clearScreen = "\x1b[H\x1b[2J"
	first, later := "", "\n"
	if isTerminal(os.Stdout) && os.Getenv("TERM") != "dumb" {
		first, later = clearScreen, clearScreen
	}
	for prefix := first; ; prefix = later {
		if err := v.print(prefix); err != nil {
			return err
		}
		time.Sleep(period)
	}
}

type report struct {
	Name string `json:"name"`
	inspect.Stats
	Rates []rate `json:"rates,omitempty"` // since the report before

	at time.Time
}

func (v *viewer) next() (report, error) {
	r := report{Name: v.name}
	err := look(v.name, func(s *segment.Segment) error {
		r.at = time.Now()
		stats, err := v.gather(object.Of(s))
		if err != nil {
			return object.Of(s).Segment.Wrap(err)
		}
		r.Stats = *stats
		return nil
	})
	r.Peers = slices.DeleteFunc(r.Peers, func(p *inspect.Peer) bool { return isInspector(segment.PeerStats(*p)) })
	r.Rates = ratesBetween(v.last.Objects, r.Objects, r.at.Sub(v.last.at))
	v.last = r
	return r, err
}

func (v *viewer) print(prefix string) error {
	r, err := v.next()
	if err != nil {
		return err
	}
	if v.json {
		return printJSON(r)
	}
	_, err = fmt.Printf("%s%s: ceiling %s, committed %s, used %s (loose %s)\n\n%s\n%s%s%s%s%s", prefix, shown(r.Name),
		size(r.Size), size(r.Committed), size(r.Used), size(r.Loose),
		formatObjects(r.Objects), formatSubscribers(r.Subscribers), formatPeers(r.Peers),
		formatTotals(r.Objects, r.Rates, v.isWatching), formatCaches(r.Objects), formatHolders(r.Holders))
	return err
}

func (v *viewer) printPrometheus() error {
	r, err := v.next()
	if err != nil {
		return err
	}
	_, err = fmt.Print(formatPrometheus(r))
	return err
}

// isKnown is false of an object that a later release made.
func isKnown(o *inspect.Object) bool { return o.Type != "" }

func formatObjects(objects []*inspect.Object) string {
	if len(objects) == 0 {
		return "It has no objects.\n"
	}
	rows := [][]string{{"OBJECT", "KIND", "LEN", "UNACKED", "LIMIT", "BYTES", "TYPE"}}
	for _, o := range objects {
		length, unacked, limit, layout := number(o.Len), none, none, o.Type
		if o.Kind == iqueue.Kind.Name() {
			unacked = number(o.Unacked)
		}
		if o.Kind == icache.Kind.Name() {
			limit = size(int64(o.Limit))
		} else if o.Limit > 0 {
			limit = strconv.Itoa(o.Limit)
		}
		if o.Key != "" {
			layout = o.Key + " -> " + layout
		}
		if !isKnown(o) {
			length, unacked, layout = none, none, none
		}
		rows = append(rows, []string{o.Name, o.Kind, length, unacked, limit, size(o.Bytes), layout})
	}
	return tabulate(rows)
}

func formatSubscribers(subscribers []inspect.Subscriber) string {
	if len(subscribers) == 0 {
		return ""
	}
	rows := [][]string{{"TOPIC", "SUBSCRIBER", "LAG", "ACTIVE"}}
	for _, s := range subscribers {
		rows = append(rows, []string{s.Topic, s.Name, strconv.FormatInt(s.Lag, 10), strconv.FormatBool(s.Active)})
	}
	return tabulate(rows) + "\n"
}

func formatPeers(peers []*inspect.Peer) string {
	if len(peers) == 0 {
		return "Nobody is attached.\n"
	}
	rows := [][]string{{"PID", "PROGRAM", "UNACKED", "BYTES", "OPEN"}}
	for _, p := range peers {
		open := none
		if len(p.Open) > 0 {
			open = strings.Join(p.Open, ", ")
		}
		rows = append(rows, []string{strconv.Itoa(p.PID), p.Program, strconv.Itoa(p.Unacked), size(p.Bytes), open})
	}
	return tabulate(rows)
}

func formatCaches(objects []*inspect.Object) string {
	rows := [][]string{{"HITS", "MISSES", "EVICTIONS", "EXPIRATIONS", "CACHE"}}
	for _, o := range objects {
		if isOf(o, icache.Kind) {
			rows = append(rows, []string{number(o.Hits), number(o.Misses), number(o.Evictions), number(o.Expirations), o.Name})
		}
	}
	return laterTable(rows)
}

func formatHolders(holders []inspect.Holder) string {
	rows := [][]string{{"PERMITS", "SEMAPHORE", "HOLDER", "PROGRAM"}}
	for _, h := range holders {
		rows = append(rows, []string{number(h.Permits), h.Semaphore, number(h.PID), h.Program})
	}
	return laterTable(rows)
}

// laterTable returns a table after a blank line, or nothing if it has only its heading.
func laterTable(rows [][]string) string {
	if len(rows) == 1 {
		return ""
	}
	return "\n" + tabulate(rows)
}
