package segment_test

import (
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/casement/casement/internal/segment"
	env "github.com/casement/casement/internal/testing/testenv"
)

func TestRecurringFaultDoesNotFloodTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged env.Log
		log := segment.Config{Logger: logged.Logger()}.NewLog("jobs")
		for i := range 1000 {
			log.Report(slog.LevelError, "one object", "a")
			log.Report(slog.LevelError, "many objects", strconv.Itoa(i))
		}
		env.Equal(t, "lines on one object", logged.Count(`one object" segment=jobs`), 1)
		env.Equal(t, "lines on many", logged.Count("many objects"), 10)
		time.Sleep(time.Minute)
		log.Report(slog.LevelError, "one object", "a")
		env.Equal(t, logged.String(), strings.HasSuffix(logged.String(), "left_out=999\n"), true)
	})
}

type stuckWriter chan struct{}

func (w stuckWriter) Write(b []byte) (int, error) {
	<-w
	return len(b), nil
}

func TestStuckLoggerHoldsUpNoBackgroundWork(t *testing.T) {
	synctest.Test(t, func(*testing.T) { // which fails if this goroutine blocks for good
		stuck := make(stuckWriter)
		segment.Config{Logger: slog.New(slog.NewTextHandler(stuck, nil))}.NewLog("").Background(slog.LevelError, "damage", "")
		stuck <- struct{}{}
	})
}
