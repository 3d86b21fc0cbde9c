package main

import (
	"encoding/xml"
	"errors"
	"slices"
	"strings"
	"testing"
)

func twoSided(u unit, rounds ...round) *result {
	v := rival{sides: []side{{name: "small"}, {name: "large <&>"}}, must: 2, aim: 4}
	return &result{row: row{name: "row", unit: u, rivals: []rival{v}}, kept: rounds}
}

func figures(m mode, ours float64, theirs ...float64) round {
	return round{mode: m, ours: ours, theirs: [][]float64{theirs}}
}

func TestTheBestSideCountsAndModesStayApart(t *testing.T) {
	lines := twoSided(perSecond,
		figures(near, 30e6, 5e6, 10e6),
		figures(far, 4e6, 4e6, 2e6),
		figures(near, 20e6, 5e6, 8e6),
		figures(near, 50e6, 5e6, 10e6),
	).cells()
	want := [][]string{
		{"row", "3 near", "30.0 M/s", "large <&>", "10.0 M/s", "3.00×", "2.50–5.00", "2×", "4×", "met"},
		{"row", "1 far", "4.00 M/s", "small", "4.00 M/s", "1.00×", "", "2×", "4×", "MISSED"},
	}
	if !slices.EqualFunc(lines, want, slices.Equal) {
		t.Errorf("got  %q\nwant %q", lines, want)
	}
}

func TestLessTimeIsBetter(t *testing.T) {
	l := twoSided(nanoseconds, figures(near, 100, 400, 900)).lines()[0]
	if l.against != "small" || l.ratio != 4 || l.verdict() != aimMet {
		t.Errorf("got %g× against %q: %q", l.ratio, l.against, l.verdict())
	}
}

func TestABoundAppliesToCasementsOwnFigure(t *testing.T) {
	for figure, want := range map[float64]verdict{20: aimMet, 24: met, 24.5: missed} {
		r := result{row: row{unit: bytesEach, atMost: new(24.0), aimAt: 20}, kept: []round{{ours: figure}}}
		if got := r.lines()[0].verdict(); got != want {
			t.Errorf("%g bytes: got %q, want %q", figure, got, want)
		}
	}
}

func TestStandInsRunOnlyForAMissingPeer(t *testing.T) {
	r := row{rivals: orElse(rival{sides: []side{{name: "ring", program: "queues"}}}, []rival{beside("socket", nil)})}
	for want, failed := range map[string]map[string]error{"ring": nil, "socket": {"queues": errors.New("no compiler")}} {
		got := newResult("speed", r, builtPeers{failed: failed})
		if len(got.rivals) != 1 || got.rivals[0].sides[0].name != want || len(got.leftOut) != len(failed) {
			t.Errorf("want %s alone; got rivals %v, left out %q", want, got.rivals, got.leftOut)
		}
	}
}

func TestTheChartIsWellFormed(t *testing.T) {
	svg := drawChart(twoSided(perSecond, figures(near, 30, 5, 10)).lines())
	var parsed struct {
		Texts []string `xml:"text"`
	}
	if err := xml.NewDecoder(strings.NewReader(svg)).Decode(&parsed); err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(parsed.Texts, "large <&>") || !slices.Contains(parsed.Texts, "3.00×") {
		t.Errorf("the peer or the ratio is missing from %q", parsed.Texts)
	}
}
