package testenv

import (
	"log/slog"
	"strings"
	"sync"
)

// Log keeps what is logged, from any goroutine.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

// Logger returns a logger that writes to l.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *Log) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Count returns how often some text has been logged.
func (l *Log) Count(text string) int { return strings.Count(l.String(), text) }

// Await waits until some text has been logged.
func (l *Log) Await(t Reporter, text string) {
	t.Helper()
	Eventually(t, "the log has "+text, func() bool { return l.Count(text) > 0 })
}
