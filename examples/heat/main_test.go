package main

import (
	"bytes"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

func TestMain(m *testing.M) { env.MainOf(m, main) }

// .ci/mpi runs it on two nodes.
func TestHeat(t *testing.T) {
	for args, want := range map[string]string{
		"-n 4":               "4 ranks, 0 of 50 rows out of rank 0's reach: the same as a serial run",
		"-n 3 -indirect":     "3 ranks, 34 of 50 rows out of rank 0's reach: the same as a serial run",
		"-n 2 -epsilon 0.01": "31 steps on 2 ranks",
		"-n 5 -side 3":       "5 ranks, 0 of 3 rows", // some ranks have none
	} {
		path := filepath.Join(t.TempDir(), "heat.png")
		cmd := env.Self(t.Context(), append([]string{"-o", path}, strings.Fields("-side 50 -steps 99 "+args)...)...)
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
			t.Fatalf("%s: got %v and %q, want %q", args, err, out, want)
		}
		file, _ := os.ReadFile(path)
		picture, err := png.Decode(bytes.NewReader(file))
		if err != nil {
			t.Fatal(err)
		}
		if picture.Bounds().Dx() != 50 {
			continue
		}
		red := func(x, y int) uint32 {
			r, _, _, _ := picture.At(x, y).RGBA()
			return r
		}
		if corner, near, spot := red(49, 0), red(47, 45), red(40, 37); corner >= near || near >= spot {
			t.Errorf("%s: red is %d in a corner, %d near the hot spot and %d in it", args, corner, near, spot)
		}
	}
}
