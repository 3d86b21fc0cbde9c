package job

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/node"
	"github.com/casement/casement/window/internal/transport"
)

// wireVersion is the version of the messages between nodes.
const wireVersion = 4

// Network is a wire between nodes, with what it takes to begin and end a job.
type Network interface {
	transport.Wire
	// Place returns this rank, and the lowest rank that shares memory with it.
	Place() (rank, leader int)
	// AllGather waits for every rank's bytes, and returns them in rank order.
	AllGather(mine []byte) ([][]byte, error)
	// Finish reports, without waiting, whether every rank has called it.
	Finish() (bool, error)
	// Close is called by all ranks, after Finish or after a failed start.
	Close() error
}

func joinNetwork(ctx context.Context, dial func() (Network, error), segmentSize int64) (*Job, error) {
	type outcome struct {
		job *Job
		err error
	}
	done := make(chan outcome)
	go func() { // a network cannot be interrupted while it starts
		var o outcome
		network, err := dial()
		if err == nil {
			o.job, err = connect(network, segmentSize)
		}
		o.err = err
		select {
		case done <- o:
		case <-ctx.Done():
			if o.err == nil {
				_ = o.job.Close()
			}
		}
	}()
	select {
	case o := <-done:
		return o.job, o.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func connect(network Network, segmentSize int64) (*Job, error) {
	rank, leader := network.Place()
	leaders, err := gatherLeaders(network, leader)
	if err != nil {
		return nil, errors.Join(err, network.Close())
	}
	// Unnamed files leave nothing behind, and are not bound by the size of /dev/shm.
	// But ranks in containers of their own cannot open each other's descriptors.
	for _, named := range []bool{false, true} {
		j := &Job{Rank: rank}
		err = j.shareNodeFiles(network, leaders, named, segmentSize)
		if err == nil {
			j.network = network
			j.start(network, leaders)
			return j, nil
		}
		_ = j.release()
	}
	return nil, errors.Join(err, network.Close())
}

// gatherLeaders returns each rank's leader.
func gatherLeaders(network Network, leader int) (leaders []int, err error) {
	all, err := network.AllGather(message.Writer(nil).Int(wireVersion).Int(int64(leader)))
	for rank, b := range all {
		r := message.Read(b)
		if version := r.Int(); version != wireVersion {
			return nil, fmt.Errorf("%w: rank %d has version %d, and this one %d", fault.ErrVersion, rank, version, wireVersion)
		}
		leaders = append(leaders, r.Upto(rank))
		if r.End() != nil || leaders[leaders[rank]] != leaders[rank] {
			return nil, message.ErrMalformed
		}
	}
	return leaders, err
}

// gatherOrFail gathers a message from every rank, and fails for all ranks if any rank gives a
// failure.
func gatherOrFail(network Network, mine message.Writer, failure error) ([]*message.Reader, error) {
	all, err := network.AllGather(append(message.Writer(nil).Error(failure), mine...))
	readers := make([]*message.Reader, len(all))
	for rank, b := range all {
		readers[rank] = message.Read(b)
		if err := readers[rank].Failure(); err != nil {
			return nil, fmt.Errorf("rank %d: %w", rank, err)
		}
	}
	return readers, err
}

// shareNodeFiles has each leader make its node's files, and the other ranks attach to them.
func (j *Job) shareNodeFiles(network Network, leaders []int, named bool, segmentSize int64) error {
	var members []int
	for rank, leader := range leaders {
		if leader == leaders[j.Rank] {
			members = append(members, rank)
		}
	}
	o := nodeFiles{segmentSize: segmentSize}
	defer o.close()
	var err error
	if j.Rank == members[0] {
		err = o.make(j, len(members), named)
	}
	paths, err := gatherOrFail(network, message.Writer(nil).Int(int64(o.id)).Text(o.arena).Text(o.segment), err)
	if err != nil {
		return err
	}
	if r := paths[members[0]]; j.Rank != members[0] {
		err = j.openNodeFiles(uint64(r.Int()), r.Text(), r.Text())
	} else if len(members) < len(leaders) {
		j.agentSegment, err = segment.Open(o.segment)
	}
	for _, s := range []*segment.Segment{j.Segment, j.agentSegment} {
		if s != nil {
			object.Of(s).Segment.ExpectRemoval()
		}
	}
	if err == nil {
		err = j.Arena.Join(slices.Index(members, j.Rank))
	}
	_, err = gatherOrFail(network, nil, err)
	return err
}

// nodeFiles holds the paths by which a node's ranks open its files while they join.
type nodeFiles struct {
	segmentSize    int64
	id             uint64
	arena, segment string
	undo           []func() error // each makes one of the paths invalid again
}

func (o *nodeFiles) close() {
	for _, undo := range o.undo {
		_ = undo()
	}
}

func (o *nodeFiles) make(j *Job, members int, named bool) (err error) {
	if members > node.MaxMembers {
		return fmt.Errorf("%d ranks: a node has at most %d: %w", members, node.MaxMembers, fs.ErrInvalid)
	}
	o.id = rand.Uint64()
	if named {
		return o.makeNamed(j, members)
	}
	j.Arena, err = anonymousArena(members, o.id)
	if err != nil {
		return err
	}
	memberFile, err := j.Arena.MemberFile(0)
	if err != nil {
		return err
	}
	o.arena = o.procPath(memberFile)
	file, err := anonymousSegment(o.segmentSize)
	if err != nil {
		return err
	}
	o.segment = o.procPath(file)
	j.Segment, err = segment.FromFile(file)
	return err
}

// procPath returns a path to f, which stays open until close.
func (o *nodeFiles) procPath(f *os.File) (path string) {
	o.undo = append(o.undo, f.Close)
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), f.Fd())
}

func (o *nodeFiles) makeNamed(j *Job, members int) error {
	o.segment = fmt.Sprintf("%s/casement-%016x", sys.SharedDir, o.id)
	o.arena = o.segment + "-windows"
	file, err := sys.CreateUnnamed(sys.SharedDir)
	if err != nil {
		return err
	}
	j.Arena, err = node.Format(file, members, o.id)
	if err != nil {
		return err
	}
	if err := file.Link(o.arena); err != nil {
		return err
	}
	o.undo = append(o.undo, func() error { return sys.Unlink(o.arena) })
	j.Segment, err = segment.Create(o.segment, o.segmentSize, segment.WithPlacement(segment.PreferSymmetric))
	if err != nil {
		return err
	}
	o.undo = append(o.undo, func() error { return sys.Unlink(o.segment) })
	return nil
}

// openNodeFiles opens the segment only once the arena has proved that the paths mean
// here what they mean to the leader.
func (j *Job) openNodeFiles(id uint64, arenaPath, segmentPath string) error {
	file, err := sys.Open(arenaPath, true)
	if err != nil {
		return fmt.Errorf("opening its node's memory, %q: %w", arenaPath, err)
	}
	j.Arena, err = node.Attach(file, id)
	if err != nil {
		return err
	}
	j.Segment, err = segment.Open(segmentPath)
	return err
}
