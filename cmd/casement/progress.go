package main

import (
	"fmt"
	"os"
	"time"

	isegment "github.com/casement/casement/internal/segment"
)

// progress is given a backup's bytes as they pass. If the standard error is a terminal, it keeps a line there up to date.
type progress struct {
	name        string
	isShown     bool
	start       []byte // up to the end of the header
	done, total int64  // total is zero until the header has passed
	shownAt     time.Time
}

func newProgress(name string) *progress {
	return &progress{name: shown(name), isShown: isTerminal(os.Stderr) && os.Getenv("TERM") != "dumb"}
}

func (p *progress) Write(b []byte) (int, error) {
	const every = 100 * time.Millisecond
	if missing := isegment.BackupHeaderSize - len(p.start); missing > 0 {
		p.start = append(p.start, b[:min(missing, len(b))]...)
		p.total = isegment.BackupSize(p.start)
	}
	p.done += int64(len(b))
	if time.Since(p.shownAt) >= every {
		p.show("")
	}
	return len(b), nil
}

func (p *progress) show(end string) {
	const clearRest = "\x1b[K"
	if p.isShown && p.total > 0 {
		fmt.Fprintf(os.Stderr, "\r%s: %s of %s (%d%%)%s%s", p.name, size(p.done), size(p.total), 100*p.done/p.total, clearRest, end)
		p.shownAt = time.Now()
	}
}

// end leaves the line as it is at the end, also of a failure.
func (p *progress) end() { p.show("\n") }
