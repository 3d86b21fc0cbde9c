package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"golang.org/x/sys/unix"
)

var heading = []string{"Row", "Rounds", "Casement", "Against", "Its figure", "Ratio", "Spread", "Must", "Aim", "Result"}

func printReport(w io.Writer, results []*result, s settings, peers builtPeers, markdown bool) {
	for _, suite := range suites {
		table := [][]string{heading}
		for _, r := range results {
			if r.suite == suite.name {
				table = append(table, r.cells()...)
			}
		}
		if len(table) == 1 {
			continue
		}
		if markdown {
			printMarkdown(w, suite.name, dropEmptyColumns(withoutTargets(table)))
		} else {
			printText(w, suite.name, dropEmptyColumns(table))
		}
	}
	for _, note := range notes(results, s, peers) {
		fmt.Fprintln(w, "-", note)
	}
}

func (r *result) cells() [][]string {
	var rows [][]string
	for _, l := range r.lines() {
		rows = append(rows, l.cells())
	}
	if r.err != nil || len(rows) == 0 {
		cells := make([]string, len(heading))
		cells[0], cells[len(cells)-1] = r.name, "no steady round"
		if r.err != nil {
			cells[len(cells)-1] = "FAILED"
		}
		rows = append(rows, cells)
	}
	return rows
}

func (l line) cells() []string {
	var theirs, ratio, spread string
	if l.against != "" {
		theirs = l.unit.format(l.theirMedian)
	}
	if l.ratio > 0 {
		ratio = threeDigits(l.ratio) + "×"
		if l.count > 1 {
			spread = threeDigits(l.least) + "–" + threeDigits(l.most)
		}
	}
	required, aim := target(l.must), target(l.aim)
	if l.bounded() {
		required = l.unit.bound(*l.atMost)
		if l.aimAt > 0 {
			aim = l.unit.bound(l.aimAt)
		}
	}
	rounds := strings.TrimSpace(fmt.Sprint(l.count, " ", l.mode))
	return []string{
		l.name, rounds, l.unit.format(l.ourMedian), l.against, theirs, ratio, spread, required, aim, string(l.verdict()),
	}
}

func target(ratio float64) string {
	if ratio == 0 {
		return ""
	}
	return fmt.Sprintf("%g×", math.Round(ratio*1000)/1000)
}

func (u unit) bound(figure float64) string { return fmt.Sprintf("≤ %g %s", figure/u.scale, u.symbol) }

func (u unit) format(figure float64) string { return threeDigits(figure/u.scale) + " " + u.symbol }

func threeDigits(x float64) string {
	decimals := 0
	if size := math.Abs(x); size > 0 && size < 10 {
		decimals = 2
	} else if size > 0 && size < 100 {
		decimals = 1
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}

// withoutTargets leaves the columns that users care for.
func withoutTargets(table [][]string) (kept [][]string) {
	for _, cells := range table {
		kept = append(kept, cells[:slices.Index(heading, "Must")])
	}
	return kept
}

func dropEmptyColumns(table [][]string) [][]string {
	kept := make([][]string, len(table))
	for column := range table[0] {
		if slices.ContainsFunc(table[1:], func(cells []string) bool { return cells[column] != "" }) {
			for i, cells := range table {
				kept[i] = append(kept[i], cells[column])
			}
		}
	}
	return kept
}

func printText(w io.Writer, title string, table [][]string) {
	fmt.Fprintf(w, "%s\n\n", title)
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, cells := range table {
		fmt.Fprintln(aligned, strings.Join(cells, "\t"))
	}
	aligned.Flush()
	fmt.Fprintln(w)
}

func printMarkdown(w io.Writer, title string, table [][]string) {
	fmt.Fprintf(w, "### %s\n\n| %s |\n|%s\n", title, strings.Join(table[0], " | "), strings.Repeat("---|", len(table[0])))
	for _, cells := range table[1:] {
		fmt.Fprintf(w, "| `%s` | %s |\n", cells[0], strings.Join(cells[1:], " | "))
	}
	fmt.Fprintln(w)
}

// notes says how and on what the figures were taken, and what is missing from them.
func notes(results []*result, s settings, peers builtPeers) []string {
	list := []string{
		"Figures are medians. A ratio above 1 is in Casement's favour; its spread is the least and greatest of the rounds.",
		fmt.Sprintf("Runs of %v on %s.", s.duration, machine()),
	}
	if s.quick {
		list = append(list, "With -quick runs are short and large data sets are shrunk: do not quote these figures.")
	}
	if versions := peers.versions(); versions != "" {
		list = append(list, "Peers: "+versions+".")
	}

	probes, leftOut, discarded := map[mode][]float64{}, map[string]bool{}, 0
	for _, r := range results {
		for _, rd := range r.kept {
			probes[rd.mode] = append(probes[rd.mode], rd.probes...)
		}
		for _, name := range r.leftOut {
			leftOut[name] = true
		}
		discarded += r.discarded
	}
	for _, m := range []mode{near, far} {
		if len(probes[m]) > 0 {
			list = append(list, fmt.Sprintf("In mode %q a cache line's round trip between the cores took %.0f ns.",
				m, quantile(probes[m], 0.5)))
		}
	}
	if discarded > 0 {
		list = append(list, fmt.Sprintf("Runs discarded because the mode changed: %d.", discarded))
	}
	if len(leftOut) > 0 {
		list = append(list, "Left out: "+strings.Join(slices.Sorted(maps.Keys(leftOut)), "; ")+".")
	}
	for _, program := range slices.Sorted(maps.Keys(peers.failed)) {
		list = append(list, fmt.Sprintf("The peer program %q was not built: %v.", program, peers.failed[program]))
	}
	return list
}

func machine() string {
	model := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // without it, the architecture will do
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		model = string(match[1])
	}
	var name unix.Utsname
	must(unix.Uname(&name))
	kernel, _, _ := strings.Cut(unix.ByteSliceToString(name.Release[:]), "-")
	return fmt.Sprintf("%d CPUs (%s), Linux %s, %s", runtime.NumCPU(), model, kernel, runtime.Version())
}
