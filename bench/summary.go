package main

import (
	"math"
	"slices"
)

// A line compares Casement with one rival, or with none, over the rounds taken in one mode.
type line struct {
	*result
	mode         mode
	count        int    // of rounds
	against      string // the rival's best side; empty without a rival
	ourMedian    float64
	theirMedian  float64
	ratio        float64 // the median of the rounds' ratios; zero if there is none
	least, most  float64 // of those ratios
	must, aim    float64
	firstForMode bool
}

// quantile interpolates between the two nearest values.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	whole, part := math.Modf(q * float64(len(sorted)-1))
	below := sorted[int(whole)]
	if part == 0 {
		return below
	}
	return below + part*(sorted[int(whole)+1]-below)
}

func (r *result) lines() []line {
	var lines []line
	for _, m := range []mode{unprobed, near, far} {
		rounds := slices.DeleteFunc(slices.Clone(r.kept), func(rd round) bool { return rd.mode != m })
		if len(rounds) == 0 {
			continue
		}
		alone := line{result: r, mode: m, count: len(rounds), firstForMode: true}
		alone.ourMedian = quantile(collect(rounds, func(rd round) float64 { return rd.ours }), 0.5)
		if len(r.rivals) == 0 {
			lines = append(lines, alone)
		}
		for i := range r.rivals {
			lines = append(lines, alone.compare(i, rounds))
			alone.firstForMode = false
		}
	}
	return lines
}

// compare completes the line with the side of a rival against which Casement's median ratio is lowest.
func (l line) compare(rival int, rounds []round) line {
	v := l.rivals[rival]
	l.must, l.aim = v.must, v.aim
	for j, side := range v.sides {
		ratios := collect(rounds, func(rd round) float64 { return l.unit.ratio(rd.ours, rd.theirs[rival][j]) })
		if ratio := quantile(ratios, 0.5); j == 0 || ratio < l.ratio {
			l.against, l.ratio, l.least, l.most = side.name, ratio, slices.Min(ratios), slices.Max(ratios)
			l.theirMedian = quantile(collect(rounds, func(rd round) float64 { return rd.theirs[rival][j] }), 0.5)
		}
	}
	if l.unit.better == unranked {
		l.ratio = 0
	}
	return l
}

func collect(rounds []round, figure func(round) float64) []float64 {
	values := make([]float64, len(rounds))
	for i, rd := range rounds {
		values[i] = figure(rd)
	}
	return values
}

type verdict string

const (
	noTarget verdict = ""
	missed   verdict = "MISSED"
	met      verdict = "met"
	aimMet   verdict = "aim met"
	belowAim verdict = "below aim" // for a line that has a ratio to aim for, but none that it must reach
)

// bounded says whether this line is the one that shows the row's bound on Casement's own figure.
func (l line) bounded() bool { return l.atMost != nil && l.firstForMode }

func (l line) verdict() verdict {
	switch {
	case l.ratio < l.must, l.bounded() && l.ourMedian > *l.atMost:
		return missed
	case l.aim > 0 && l.ratio >= l.aim, l.bounded() && l.aimAt > 0 && l.ourMedian <= l.aimAt:
		return aimMet
	case l.must > 0, l.bounded():
		return met
	case l.aim > 0:
		return belowAim
	}
	return noTarget
}
