package main

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
)

// burner reports whether a cell is held at full heat: a ring and a spot.
func burner(x, y, side int) bool {
	within := func(cx, cy, radius int) bool { // in hundredths of the side
		dx, dy := 100*x-cx*side, 100*y-cy*side
		return dx*dx+dy*dy < radius*radius*side*side
	}
	return within(40, 45, 27) && !within(40, 45, 25) || within(80, 75, 5)
}

// advance computes some rows of the next step, the first of which is row first.
// now has one more row above them, and one below. It returns the greatest change.
func advance(next, now [][]float64, first int) (change float64) {
	for y, out := range next {
		above, row, below := now[y], now[y+1], now[y+2]
		for x := range out {
			sum := above[x] + row[x] + below[x]
			if x > 0 {
				sum += row[x-1]
			}
			if x+1 < len(row) {
				sum += row[x+1]
			}
			out[x] = sum / 5
			if burner(x, first+y, len(row)) {
				out[x] = 1
			}
			change = max(change, math.Abs(out[x]-row[x]))
		}
	}
	return change
}

// serial returns the plate once it has converged or the steps are used up, computed in private memory.
func serial(side, steps int, epsilon float64) [][]float64 {
	var plates [2][][]float64
	for i := range 2 * (side + 2) {
		plates[i%2] = append(plates[i%2], make([]float64, side))
	}
	for step := range steps {
		if next := plates[(step+1)%2][1 : side+1]; advance(next, plates[step%2], 0) <= epsilon {
			return next
		}
	}
	return plates[steps%2][1 : side+1]
}

// draw writes a PNG that runs from black through red and yellow to white.
func draw(path string, rows [][]float64) error {
	picture := image.NewRGBA(image.Rect(0, 0, len(rows), len(rows)))
	for y, row := range rows {
		for x, heat := range row {
			glow := func(from float64) uint8 { return uint8(255 * min(max(3*math.Pow(heat, 0.8)-from, 0), 1)) }
			picture.SetRGBA(x, y, color.RGBA{R: glow(0), G: glow(1), B: glow(2), A: 255})
		}
	}
	var file bytes.Buffer
	if err := png.Encode(&file, picture); err != nil {
		return err
	}
	return os.WriteFile(path, file.Bytes(), 0o666)
}
