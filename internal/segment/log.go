package segment

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Log reports faults that have no caller to be returned to. A fault may recur at every call or tick, so in one
// period a message is logged once for each subject, and for a few subjects only. The message's next line counts the
// lines that were left out.
type Log struct {
	logger  *slog.Logger // nil stands for whatever slog.Default is at the time
	segment string

	mu       sync.Mutex
	messages map[string]*logged
	writers  atomic.Int32 // the goroutines that Background has started
}

// logged is one message's record of its latest period.
type logged struct {
	since    time.Time
	subjects []string
	leftOut  int
}

const (
	logPeriod    = time.Minute
	mostSubjects = 10
	mostWriters  = 64
)

// NewLog returns the log of a segment that need not be open. An anonymous segment has an empty name.
func (c Config) NewLog(name string) *Log { return &Log{logger: c.Logger, segment: name} }

// Report logs a constant message, with args as slog takes them. The subject, such as an object's name, tells
// one fault from another, and is not printed. With no subject, each occurrence is another fault.
// Report runs the user's handler, so the caller must hold no lock.
func (l *Log) Report(level slog.Level, message, subject string, args ...any) {
	if leftOut, ok := l.admit(message, subject); ok {
		l.write(level, message, leftOut, args)
	}
}

// Background is Report for a caller that holds a lock, or that other goroutines depend on. The user's handler may
// block, or use the segment, so the handler runs on another goroutine. No arg may point into the segment.
func (l *Log) Background(level slog.Level, message, subject string, args ...any) {
	leftOut, ok := l.admit(message, subject)
	if !ok || l.writers.Load() >= mostWriters { // the handler is stuck
		return
	}
	l.writers.Add(1)
	go func() {
		defer l.writers.Add(-1)
		l.write(level, message, leftOut, args)
	}()
}

func (l *Log) admit(message, subject string) (leftOut int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.messages[message]
	if m == nil {
		if l.messages == nil {
			l.messages = map[string]*logged{}
		}
		m = new(logged)
		l.messages[message] = m
	}
	if time.Since(m.since) >= logPeriod {
		m.since, m.subjects = time.Now(), nil
	}
	if len(m.subjects) == mostSubjects || subject != "" && slices.Contains(m.subjects, subject) {
		m.leftOut++
		return 0, false
	}
	m.subjects = append(m.subjects, subject)
	leftOut, m.leftOut = m.leftOut, 0
	return leftOut, true
}

func (l *Log) write(level slog.Level, message string, leftOut int, args []any) {
	logger := l.logger
	if logger == nil {
		logger = slog.Default()
	}
	if l.segment != "" {
		args = append([]any{"segment", l.segment}, args...)
	}
	if leftOut > 0 {
		args = append(slices.Clip(args), "left_out", leftOut)
	}
	logger.Log(context.Background(), level, "casement: "+message, args...)
}
