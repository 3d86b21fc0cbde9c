package main

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
)

// A suite is one table of the report. A file adds one by calling addSuite from its init function.
type suite struct {
	name  string
	order int // suites run and print in this order
	rows  []row
}

// A row is one workload: Casement's side of it, and what that is compared with.
type row struct {
	name   string
	unit   unit
	ours   side
	rivals []rival
	atMost *float64 // a bound on Casement's own figure
	aimAt  float64  // the figure to aim for, within that bound; zero for none
	rounds int      // if set, the most rounds that the row is worth
	// anyMode marks a row that no traffic between cores decides. It is not probed.
	anyMode bool
}

// A rival is one line of a table. The best of its sides counts.
type rival struct {
	sides     []side
	must, aim float64 // the ratios that Casement must reach and aims for; zero for none
	standIn   bool    // runs only if the row's other rivals are all left out
}

// A side is one way to do a row's workload.
type side struct {
	name    string
	program string // the make target in peers/ that it needs, if any
	measure measurer
}

// A measurer takes one figure.
type measurer func(trial) (float64, error)

// A trial is what a side is told about one measurement.
type trial struct {
	settings
	programPath string // where side.program was built
	profile     string // the start of the names of CPU profiles; empty for none
	// probe may be called just before and just after the timed part, with the cores idle. Otherwise the mode is
	// probed around the whole measurement.
	probe func()
}

// A unit says how to print and compare figures.
type unit struct {
	symbol string
	scale  float64 // a figure is divided by this to be printed
	better direction
}

type direction int

const (
	higher direction = iota
	lower
	unranked // figures are shown side by side, with no ratio
)

var (
	perSecond          = unit{"M/s", 1e6, higher}
	thousandsPerSecond = unit{"k/s", 1e3, higher}
	nanoseconds        = unit{"ns", 1, lower}
	microseconds       = unit{"µs", 1e3, lower} // measured in nanoseconds
	milliseconds       = unit{"ms", 1e6, lower} // likewise
	bytesEach          = unit{"B", 1, lower}
	allocations        = unit{"allocs", 1, lower}
	percent            = unit{"%", 1, unranked}
)

// ratio says how many times better ours is than theirs.
func (u unit) ratio(ours, theirs float64) float64 {
	if u.better == higher {
		return ours / theirs
	}
	return theirs / ours
}

var suites []suite

func addSuite(s suite) {
	suites = append(suites, s)
	slices.SortStableFunc(suites, func(a, b suite) int { return cmp.Compare(a.order, b.order) })
}

// casement makes Casement's side of a row.
func casement(measure measurer) side {
	return side{name: "Casement", measure: measure}
}

// beside makes a rival that is shown for comparison and sets no target.
func beside(name string, measure measurer) rival {
	return rival{sides: []side{{name: name, measure: measure}}}
}

func chooseRows(filter *regexp.Regexp) []suite {
	var chosen []suite
	for _, s := range suites {
		s.rows = slices.DeleteFunc(slices.Clone(s.rows), func(r row) bool {
			return !filter.MatchString(s.name+"/"+r.name) && !filter.MatchString(r.name)
		})
		if len(s.rows) > 0 {
			chosen = append(chosen, s)
		}
	}
	return chosen
}

func listRows(w io.Writer, chosen []suite) {
	for _, s := range chosen {
		for _, r := range s.rows {
			fmt.Fprintf(w, "%s/%s\n", s.name, r.name)
		}
	}
}

// programsOf lists the peer programs that the rows need.
func programsOf(chosen []suite) []string {
	var programs []string
	for _, s := range chosen {
		for _, r := range s.rows {
			for _, v := range r.rivals {
				for _, side := range v.sides {
					if side.program != "" && !slices.Contains(programs, side.program) {
						programs = append(programs, side.program)
					}
				}
			}
		}
	}
	return programs
}
