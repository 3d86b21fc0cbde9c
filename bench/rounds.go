package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// attempts is how many runs a round may take for each side before the changes of mode are given up on.
const attempts = 4

// A result is all that was measured for one row. Its rivals are those that could run.
type result struct {
	suite string
	row
	kept      []round
	discarded int      // runs lost to a change of mode
	leftOut   []string // sides whose program is missing
	err       error
}

// A round is one figure from every side of a row, all taken in one mode.
type round struct {
	mode   mode
	probes []float64
	ours   float64
	theirs [][]float64 // by rival, then by side
}

// measure takes one round of every row before the next round of any, so that a disturbance spoils little of a row.
func measure(chosen []suite, s settings, peers builtPeers) []*result {
	var results []*result
	for _, suite := range chosen {
		for _, r := range suite.rows {
			results = append(results, newResult(suite.name, r, peers))
		}
	}
	for n := range s.rounds {
		due := slices.DeleteFunc(slices.Clone(results), func(r *result) bool {
			return r.err != nil || r.rounds > 0 && n >= r.rounds
		})
		if len(due) == 0 {
			break
		}
		begin := time.Now()
		for _, r := range due {
			r.addRound(n, s, peers)
		}
		fmt.Fprintf(os.Stderr, "round %d took %.0f s\n", n+1, time.Since(begin).Seconds())
	}
	return results
}

func newResult(suite string, r row, peers builtPeers) *result {
	res := &result{suite: suite, row: r}
	var regular, standIns []rival
	for _, v := range r.rivals {
		missing := slices.ContainsFunc(v.sides, func(s side) bool { return peers.failed[s.program] != nil })
		switch {
		case missing: // the best of fewer sides would be a weaker rival
			for _, s := range v.sides {
				res.leftOut = append(res.leftOut, s.name)
			}
		case v.standIn:
			standIns = append(standIns, v)
		default:
			regular = append(regular, v)
		}
	}
	res.rivals = regular
	if len(regular) == 0 {
		res.rivals = standIns
	}
	return res
}

// addRound runs the sides in turn until each has a figure from one and the same mode.
// Odd rounds run in reverse, so that no side always follows the same one.
func (r *result) addRound(n int, s settings, peers builtPeers) {
	sides := []side{r.ours}
	for _, v := range r.rivals {
		sides = append(sides, v.sides...)
	}
	taken := map[mode]map[int]sample{unprobed: {}, near: {}, far: {}}
	latest := unprobed
	for runs := 1; runs <= attempts*len(sides); runs++ {
		next := 0
		for k := range sides {
			next = k
			if n%2 == 1 {
				next = len(sides) - 1 - k
			}
			if _, ok := taken[latest][next]; !ok {
				break
			}
		}
		t := trial{settings: s, programPath: filepath.Join(peers.dir, sides[next].program)}
		if s.profileDir != "" && next == 0 {
			t.profile = filepath.Join(s.profileDir, fmt.Sprintf("%s.round%d", r.name, n+1))
		}
		got, err := r.take(sides[next], t)
		if err != nil {
			r.err = fmt.Errorf("%s/%s: %s: %w", r.suite, r.name, sides[next].name, err)
			return
		}
		latest = modeOf(got.after)
		if latest != modeOf(got.before) {
			continue
		}
		taken[latest][next] = got
		if len(taken[latest]) == len(sides) {
			r.keep(latest, taken[latest])
			r.discarded += runs - len(sides)
			return
		}
	}
	r.discarded += attempts * len(sides)
}

// A sample is a figure and the round trips probed on either side of it.
type sample struct{ figure, before, after float64 }

func (r *result) probe() float64 {
	if r.anyMode || !canProbe() {
		return 0
	}
	return probeRoundTrip()
}

func (r *result) take(s side, t trial) (sample, error) {
	var inner []float64
	t.probe = func() { inner = append(inner, r.probe()) }
	before, begin := r.probe(), time.Now()
	figure, err := s.measure(t)
	if err != nil {
		return sample{}, err
	}
	if len(inner) < 2 {
		inner = []float64{before, r.probe()}
	}
	got := sample{figure, inner[0], inner[len(inner)-1]}
	if t.verbose {
		fmt.Fprintf(os.Stderr, "%-18s %-38s %10s  %-4s %-4s  took %.2f s\n",
			r.name, s.name, r.unit.format(figure), modeOf(got.before), modeOf(got.after), time.Since(begin).Seconds())
	}
	return got, nil
}

// keep records a round. Its samples are numbered as the sides are listed, Casement's first.
func (r *result) keep(m mode, samples map[int]sample) {
	rd, next := round{mode: m, ours: samples[0].figure}, 1
	for _, v := range r.rivals {
		var figures []float64
		for range v.sides {
			figures, next = append(figures, samples[next].figure), next+1
		}
		rd.theirs = append(rd.theirs, figures)
	}
	for _, s := range samples {
		rd.probes = append(rd.probes, s.before, s.after)
	}
	r.kept = append(r.kept, rd)
}
