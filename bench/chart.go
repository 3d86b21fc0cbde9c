package main

import (
	"errors"
	"fmt"
	"html"
	"math"
	"os"
	"slices"
	"strings"
)

// The chart's geometry, in pixels.
const (
	chartWidth  = 920
	plotLeft    = 400
	plotRight   = 850
	plotTop     = 84
	linePitch   = 26
	chartFooter = 36
)

const (
	inkColour   = "#1f2328"
	mutedColour = "#656d76"
	gridColour  = "#e3e6ea"
	winColour   = "#2f6fb7"
	lossColour  = "#d1572b"
)

// A chart draws each ratio as a bar from 1× on a logarithmic axis.
type chart struct {
	strings.Builder
	least, most float64 // the ends of the axis
}

// writeChart draws the lines that have a target. Of a row measured in both modes it draws the one with more rounds.
func writeChart(path string, results []*result) error {
	var lines []line
	for _, r := range results {
		all := r.lines()
		if len(all) == 0 {
			continue
		}
		usual := slices.MaxFunc(all, func(a, b line) int { return a.count - b.count }).mode
		for _, l := range all {
			if l.mode == usual && l.ratio > 0 && (l.must > 0 || l.aim > 0) {
				lines = append(lines, l)
			}
		}
	}
	if len(lines) == 0 {
		return errors.New("-chart: no row that ran has a ratio with a target")
	}
	if err := os.WriteFile(path, []byte(drawChart(lines)), 0o644); err != nil {
		return fmt.Errorf("-chart: %w", err)
	}
	return nil
}

func drawChart(lines []line) string {
	c := &chart{least: 0.5, most: 2}
	for _, l := range lines {
		c.least, c.most = min(c.least, l.least), max(c.most, l.most)
	}
	c.least, c.most = c.least/1.1, c.most*1.1
	bottom := plotTop + linePitch*len(lines)

	fmt.Fprintf(c, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" height="%[2]d" `+
		`font-family="system-ui, sans-serif" font-size="13">`+"\n", chartWidth, bottom+chartFooter)
	fmt.Fprintln(c, `<rect width="100%" height="100%" fill="#fff"/>`)
	c.text(16, 28, inkColour, `font-size="17" font-weight="600"`, "How many times as fast Casement is as each peer")
	c.text(16, 48, mutedColour, "", "Bar: median of the rounds. Whisker: least to greatest. Orange: the peer is faster.")
	c.axis(bottom)
	for i, l := range lines {
		c.bar(l, plotTop+linePitch*i+linePitch/2)
	}
	c.text(16, bottom+22, mutedColour, `font-size="11"`, machine())
	fmt.Fprintln(c, "</svg>")
	return c.String()
}

func (c *chart) x(ratio float64) float64 {
	return plotLeft + (plotRight-plotLeft)*math.Log(ratio/c.least)/math.Log(c.most/c.least)
}

func (c *chart) axis(bottom int) {
	for _, tick := range []float64{0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000} {
		if tick < c.least || tick > c.most {
			continue
		}
		colour := gridColour
		if tick == 1 {
			colour = inkColour
		}
		fmt.Fprintf(c, `<path d="M%.1f %dV%d" stroke="%s"/>`+"\n", c.x(tick), plotTop-4, bottom, colour)
		c.text(c.x(tick), plotTop-10, mutedColour, `text-anchor="middle" font-size="12"`, target(tick))
	}
}

func (c *chart) bar(l line, y int) {
	colour := winColour
	if l.ratio < 1 {
		colour = lossColour
	}
	c.text(16, y+4, inkColour, `font-weight="600"`, l.name)
	c.text(plotLeft-10, y+4, mutedColour, `text-anchor="end"`, l.against)
	fmt.Fprintf(c, `<path d="M%.1f %dH%.1f" stroke="%s" stroke-width="13"/>`+"\n", c.x(1), y, c.x(l.ratio), colour)
	fmt.Fprintf(c, `<path d="M%.1f %dv6m0-3H%.1fm0-3v6" stroke="%s" fill="none"/>`+"\n",
		c.x(l.least), y-3, c.x(l.most), inkColour)
	c.text(c.x(max(l.most, 1))+8, y+4, inkColour, "", threeDigits(l.ratio)+"×")
}

func (c *chart) text(x float64, y int, colour, attributes, s string) {
	fmt.Fprintf(c, `<text x="%.1f" y="%d" fill="%s" %s>%s</text>`+"\n", x, y, colour, attributes, html.EscapeString(s))
}
