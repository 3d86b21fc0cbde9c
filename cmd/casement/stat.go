package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	icache "github.com/casement/casement/internal/structures/cache"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/segment"
)

func newStat(out *output) *cobra.Command {
	var period time.Duration
	cmd := &cobra.Command{
		Use:   "stat NAME",
		Short: "Show a segment's objects and the processes attached to it",
		Long: `Show where a segment's memory is: each object with its kind, length,
unacknowledged messages, bytes and type, each named subscriber with its lag, and
each attached process with what it holds. Loose bytes are from
offptr.New and offptr.MakeSlice, and in no object.`,
		Example: `  casement stat jobs
  casement stat jobs --watch
  casement stat jobs --watch=10s --json >> jobs.log`,
		Args:              arguments(cobra.ExactArgs(1)),
		ValidArgsFunction: completeSegment,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("watch") {
				return stat(out, args[0], "")
			}
			if period <= 0 {
				return usagef("--watch=%v: the period must be above zero", period)
			}
			return watch(out, args[0], period)
		},
	}
	cmd.Flags().DurationVarP(&period, "watch", "w", 0, "show it again after each `period`, until interrupted")
	cmd.Flags().Lookup("watch").NoOptDefVal = "1s"
	return cmd
}

func watch(out *output, name string, period time.Duration) error {
	const clearScreen = "\x1b[H\x1b[2J"
	first, later := "", "\n"
	if isTerminal(os.Stdout) && os.Getenv("TERM") != "dumb" {
		first, later = clearScreen, clearScreen
	}
	for prefix := first; ; prefix = later {
		if err := stat(out, name, prefix); err != nil {
			return err
		}
		time.Sleep(period)
	}
}

type report struct {
	Name string `json:"name"`
	segment.Stats
}

func stat(out *output, name, prefix string) error {
	r := report{Name: name}
	if err := look(name, func(s *segment.Segment) (err error) {
		r.Stats, err = s.Stats()
		return err
	}); err != nil {
		return err
	}
	r.Peers = withoutInspectors(r.Peers)
	if out.json {
		return printJSON(r)
	}
	_, err := fmt.Printf("%s%s: ceiling %s, committed %s, used %s (loose %s)\n\n%s\n%s%s", prefix, shown(name),
		size(r.Size), size(r.Committed), size(r.Used), size(r.Loose),
		formatObjects(r.Objects), formatSubscribers(r.Subscribers), formatPeers(r.Peers))
	return err
}

func formatObjects(objects []segment.ObjectStats) string {
	if len(objects) == 0 {
		return "It has no objects.\n"
	}
	rows := [][]string{{"OBJECT", "KIND", "LEN", "UNACKED", "LIMIT", "BYTES", "TYPE"}}
	for _, o := range objects {
		length, unacked, limit, layout := strconv.Itoa(o.Len), none, none, o.Type
		if o.Kind == iqueue.Kind.Name() {
			unacked = strconv.Itoa(o.Unacked)
		}
		if o.Kind == icache.Kind.Name() {
			limit = size(int64(o.Limit))
		} else if o.Limit > 0 {
			limit = strconv.Itoa(o.Limit)
		}
		if o.Key != "" {
			layout = o.Key + " -> " + layout
		}
		if o.Type == "" { // a later release made it
			length, unacked, layout = none, none, none
		}
		rows = append(rows, []string{o.Name, o.Kind, length, unacked, limit, size(o.Bytes), layout})
	}
	return tabulate(rows)
}

func formatSubscribers(subscribers []segment.SubscriberStats) string {
	if len(subscribers) == 0 {
		return ""
	}
	rows := [][]string{{"TOPIC", "SUBSCRIBER", "LAG", "ACTIVE"}}
	for _, s := range subscribers {
		rows = append(rows, []string{s.Topic, s.Name, strconv.FormatInt(s.Lag, 10), strconv.FormatBool(s.Active)})
	}
	return tabulate(rows) + "\n"
}

func formatPeers(peers []segment.PeerStats) string {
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
