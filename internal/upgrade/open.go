package upgrade

import (
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// Open is segment.Open, and first upgrades a segment that awaits its upgrade.
func Open(name string, c segment.Config) (*segment.Segment, error) {
	s, err := segment.Open(name, c)
	if !mayAwaitUpgrade(err) {
		return s, err
	}
	file, err := openFile(name)
	if err != nil {
		return nil, err
	}
	return upgradeAndLoad(name, file, c)
}

// FromFile is Open for segment.FromFile.
func FromFile(f *os.File, c segment.Config) (*segment.Segment, error) {
	s, err := segment.FromFile(f, c)
	if !mayAwaitUpgrade(err) {
		return s, err
	}
	file, err := sys.Reopen(f)
	if err != nil {
		return nil, err
	}
	return upgradeAndLoad(f.Name(), file, c)
}

// mayAwaitUpgrade takes the error of attaching. A header that is read while an upgrade changes it looks damaged.
func mayAwaitUpgrade(err error) bool {
	return errors.Is(err, fault.ErrVersion) || errors.Is(err, fault.ErrCorrupt) && !errors.Is(err, segment.ErrNotSegment)
}

func openFile(name string) (*sys.File, error) {
	path, err := segment.Path(name)
	if err != nil {
		return nil, err
	}
	return sys.Open(path, true)
}

// upgradeAndLoad takes over the file.
func upgradeAndLoad(name string, file *sys.File, c segment.Config) (*segment.Segment, error) {
	hasUpgraded, start := false, time.Now()
	err := inTurn(file, func(h header) error {
		hasUpgraded = true
		return replace(file, h)
	})
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	if hasUpgraded && !shm.Simulated {
		c.NewLog(name).Report(slog.LevelInfo, "the segment has been upgraded, and earlier releases can no longer open it", "",
			"format", segment.Version, "took", time.Since(start))
	}
	return segment.Load(name, file, c)
}
