package job

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"sync"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/window/internal/node"
)

// Variable is the environment variable that gives a launched rank the job's number, the rank's own
// number, and the first of three inherited descriptors: the arena, the node's segment and the
// transport segment.
const Variable = "CASEMENT_JOB"

const variableFormat = "%x:%d:%d"

// Launcher holds the files of a job on one node while its ranks start and run.
type Launcher struct {
	id          uint64
	arena       *node.Arena
	segments    []*os.File // the node's segment and the transport segment
	memberFiles []*os.File // by rank: the arena, with the lock that shows that rank to be alive
}

// NewLauncher prepares a job of n ranks, none of which yet counts as dead. segmentSize may be zero.
func NewLauncher(n int, segmentSize int64) (*Launcher, error) {
	if n < 1 || n > node.MaxMembers {
		return nil, fmt.Errorf("%d ranks: a node has from 1 to %d: %w", n, node.MaxMembers, fs.ErrInvalid)
	}
	l := &Launcher{id: rand.Uint64()}
	var err error
	l.arena, err = anonymousArena(n, l.id)
	if err != nil {
		return nil, err
	}
	if err := l.openFiles(n, Options{SegmentSize: segmentSize}.segmentSize()); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Launcher) openFiles(ranks int, segmentSize int64) error {
	for _, size := range []int64{segmentSize, DefaultSegmentSize()} {
		f, err := anonymousSegment(size)
		if err != nil {
			return err
		}
		l.segments = append(l.segments, f)
	}
	for rank := range ranks {
		f, err := l.arena.MemberFile(rank)
		if err != nil {
			return err
		}
		l.memberFiles = append(l.memberFiles, f)
	}
	return nil
}

func anonymousArena(members int, id uint64) (*node.Arena, error) {
	file, err := sys.CreateAnonymous()
	if err != nil {
		return nil, err
	}
	return node.Format(file, members, id)
}

func anonymousSegment(size int64) (*os.File, error) {
	s, err := segment.Anonymous(size, segment.WithPlacement(segment.PreferSymmetric))
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return s.File()
}

// Start starts cmd as a rank.
func (l *Launcher) Start(rank int, cmd *exec.Cmd) error {
	cmd.Env = append(cmd.Environ(), fmt.Sprintf(Variable+"="+variableFormat, l.id, rank, 3+len(cmd.ExtraFiles)))
	cmd.ExtraFiles = slices.Concat(cmd.ExtraFiles, l.memberFiles[rank:rank+1], l.segments)
	defer l.memberFiles[rank].Close()
	defer sys.ReserveStandardDescriptors()() // for cmd's pipes and its handle on the process
	return cmd.Start()
}

// Exited tells the other ranks, sooner than they would find out, that a rank has ended.
func (l *Launcher) Exited(rank int) { l.arena.Exited(rank) }

// Close lets go of the files, which last as long as any rank does.
func (l *Launcher) Close() {
	for _, f := range slices.Concat(l.segments, l.memberFiles) {
		_ = f.Close()
	}
	_ = l.arena.Close()
}

// inherited is what this process was launched with. It can be used only once.
var inherited struct {
	sync.Mutex
	used bool
}

func joinLocal(o Options) (*Job, error) {
	inherited.Lock()
	defer inherited.Unlock()
	if inherited.used {
		return nil, fmt.Errorf("%w: this process has joined its job already", fault.ErrBusy)
	}
	value := os.Getenv(Variable)
	if value == "" {
		return joinAlone(o.SegmentSize)
	}
	j, err := joinLaunched(value)
	if err != nil {
		return nil, err
	}
	if err := requireSegmentSize(int64(object.Of(j.Segment).Segment.Mem.Size()), o.SegmentSize); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

func joinAlone(segmentSize int64) (*Job, error) {
	l, err := NewLauncher(1, segmentSize)
	if err != nil {
		return nil, err
	}
	defer l.Close()
	return joinFiles(l.id, 0, int(l.memberFiles[0].Fd()), func(k int) *os.File { return l.segments[k] })
}

// joinLaunched joins the job that the value of Variable names. The caller has locked inherited.
func joinLaunched(value string) (*Job, error) {
	var (
		id       uint64
		rank, fd int
		files    []*os.File
	)
	if _, err := fmt.Sscanf(value, variableFormat, &id, &rank, &fd); err != nil {
		return nil, fmt.Errorf("%s=%q was not set by a launcher: %w", Variable, value, fs.ErrInvalid)
	}
	j, err := joinFiles(id, rank, fd, func(k int) *os.File {
		files = append(files, os.NewFile(uintptr(fd+1+k), "node"))
		return files[k]
	})
	if files == nil {
		return nil, fmt.Errorf("descriptor %d, which %s names (was it closed by a wrapper?): %w", fd, Variable, err)
	}
	// Our own children are no ranks.
	inherited.used = true
	for _, f := range append(files, os.NewFile(uintptr(fd), "job")) {
		_ = f.Close()
	}
	_ = os.Unsetenv(Variable)
	return j, err
}

// joinFiles asks for the segments only once the arena has proved to be the job's.
func joinFiles(id uint64, rank, arenaFD int, segmentFile func(int) *os.File) (*Job, error) {
	file, err := sys.OpenInherited(arenaFD)
	if err != nil {
		return nil, err
	}
	j := &Job{Rank: rank}
	j.Arena, err = node.Attach(file, id)
	if err != nil {
		return nil, err
	}
	j.Segment, err = segment.FromFile(segmentFile(0))
	if err == nil {
		j.queues, err = openQueueWire(segmentFile(1), rank)
	}
	if err == nil {
		err = j.Arena.Join(rank)
	}
	if err != nil {
		return nil, errors.Join(err, j.release())
	}
	j.start(j.queues, make([]int, j.Arena.Members()))
	return j, nil
}
