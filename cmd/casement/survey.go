package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/object/inspect"
	isegment "github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/internal/upgrade"
	"github.com/casement/casement/segment"
)

// findSegments returns the names, as the commands take them, of the segments in
// dir whose file names have a prefix, and how many files could not be read.
func findSegments(dir, prefix string) (found []string, unread int, err error) {
	if err := sys.CheckPlatform(); err != nil {
		return nil, 0, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, 0, err
	}
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		name := entry.Name()
		if trimmed := strings.TrimRight(dir, "/"); trimmed == "" {
			name = "//" + name // after one slash it would be in /dev/shm
		} else if trimmed != sys.SharedDir {
			name = trimmed + "/" + name
		}
		if is, err := isSegment(name); is {
			found = append(found, name)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			unread++
		}
	}
	return found, unread, nil
}

// isSegment only reads, since the file may be another program's.
func isSegment(name string) (bool, error) {
	const magic = "CASEMENT"
	path, err := isegment.Path(name)
	if err != nil {
		return false, err
	}
	f, err := sys.Open(path, false)
	if err != nil {
		return false, err
	}
	defer f.Close()
	var start [len(magic)]byte
	_, err = f.ReadAt(start[:], 0)
	return string(start[:]) == magic, err
}

// summary is a line of ls or prune. It has either figures or an error.
type summary struct {
	Name string `json:"name"`
	*figures
	Error string `json:"error,omitempty"`

	err   error
	users []segment.PeerStats
}

type figures struct {
	Size      int64 `json:"size"`
	Committed int64 `json:"committed"`
	Used      int64 `json:"used"`
	Attached  int   `json:"attached"`
}

func summarize(name string) summary {
	m := summary{Name: name}
	switch waiting, err := upgrade.Summarize(name); {
	case err != nil:
		m.err = fmt.Errorf("segment %.300q: %w", name, err)
	case waiting != nil: // a copy would cost as much as the upgrade
		for _, p := range waiting.Attached {
			m.users = append(m.users, segment.PeerStats{PID: p.PID, Program: p.Program})
		}
		m.figures = &figures{Size: waiting.Size, Committed: waiting.Committed, Used: waiting.Used}
	default:
		m.err = look(name, m.survey)
	}
	if m.err != nil {
		m.Error = errors.Unwrap(m.err).Error() // without the name
		return m
	}
	m.users = withoutInspectors(m.users)
	m.Attached = len(m.users)
	return m
}

func (m *summary) survey(s *segment.Segment) error {
	survey, err := inspect.SegmentStats(object.Of(s))
	if err != nil {
		return isegment.WrapName(m.Name, err)
	}
	for _, p := range survey.Peers {
		m.users = append(m.users, segment.PeerStats(*p))
	}
	m.figures = &figures{Size: survey.Size, Committed: survey.Committed, Used: survey.Used}
	return nil
}

// unused returns nil only if it is certain that nobody has the segment open.
func (m *summary) unused() error {
	if errors.Is(m.err, segment.ErrCorrupt) && !errors.Is(m.err, isegment.ErrNotSegment) {
		// Its list of peers is out of reach, but each holds a lock on the file.
		locked, err := anyLock(m.Name)
		if locked {
			err = fmt.Errorf("%w: it is damaged, but still in use", segment.ErrBusy)
		}
		if err != nil {
			return isegment.WrapName(m.Name, err)
		}
		return nil
	}
	if m.err != nil || len(m.users) == 0 {
		return m.err
	}
	return isegment.WrapName(m.Name, fmt.Errorf("%w: in use by %s", segment.ErrBusy, nameUsers(m.users)))
}

// nameUsers needs at least one user.
func nameUsers(users []segment.PeerStats) string {
	who := fmt.Sprintf("%q (pid %d)", users[0].Program, users[0].PID)
	if len(users) > 1 {
		who += fmt.Sprintf(" and %d more", len(users)-1)
	}
	return who
}

// eachSegment summarizes the segments in the directory that args may name.
func eachSegment(args []string, visit func(summary)) error {
	dir := sys.SharedDir
	if len(args) > 0 {
		dir = args[0]
	}
	found, unread, err := findSegments(dir, "")
	if unread > 0 {
		warn(fmt.Errorf("could not read %d of the files in %q, which may be segments", unread, dir))
	}
	for _, name := range found {
		if m := summarize(name); !errors.Is(m.err, fs.ErrNotExist) { // else it has just been removed
			visit(m)
		}
	}
	return err
}

func (o *output) printSummaries(all []summary) error {
	rows := [][]string{{"NAME", "CEILING", "COMMITTED", "USED", "ATTACHED"}}
	for _, m := range all {
		switch {
		case o.json:
			if err := printJSON(m); err != nil {
				return err
			}
		case m.err != nil:
			rows = append(rows, []string{m.Name, none, none, none, "(" + m.Error + ")"})
		default:
			rows = append(rows, []string{m.Name, size(m.Size), size(m.Committed), size(m.Used), strconv.Itoa(m.Attached)})
		}
	}
	if o.json {
		return nil
	}
	_, err := fmt.Print(tabulate(rows))
	return err
}
