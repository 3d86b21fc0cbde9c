package main

import (
	"fmt"
	"log"
	"os"
	"strings"
)

// escaper writes a file's name as sha256sum does.
var escaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)

// A report prints results and keeps their totals.
type report struct {
	terminal             bool // standard error shows a progress line
	files, bytes, failed int64
}

func newReport() report {
	info, err := os.Stderr.Stat()
	return report{terminal: err == nil && info.Mode()&os.ModeCharDevice != 0}
}

func (rep *report) print(r result) error {
	if r.Err != "" {
		rep.complain(r)
		return nil
	}
	rep.eraseProgress()
	name, escaped := escaper.Replace(r.Path), ""
	if name != r.Path {
		escaped = `\`
	}
	if _, err := fmt.Printf("%s%x  %s\n", escaped, r.Sum, name); err != nil {
		return err
	}
	rep.files++
	rep.bytes += r.Size
	if rep.terminal {
		fmt.Fprintf(os.Stderr, "%d files, %d bytes", rep.files, rep.bytes)
	}
	return nil
}

func (rep *report) complain(r result) {
	rep.eraseProgress()
	log.Printf("%q: %s", r.Path, r.Err)
	rep.failed++
}

func (rep *report) summarize(kills, redeliveries int64) error {
	rep.eraseProgress()
	log.Printf("%d files, %d bytes, %d kills, %d redeliveries", rep.files, rep.bytes, kills, redeliveries)
	if rep.failed > 0 {
		return fmt.Errorf("%d could not be read", rep.failed)
	}
	return nil
}

func (rep *report) eraseProgress() {
	if rep.terminal {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}
