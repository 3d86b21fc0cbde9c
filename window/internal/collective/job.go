package collective

// The steps of a call among all ranks. Each step has three stages: the same step on every node, an
// exchange between the leaders, and a broadcast of the result from each leader to its node. Only a
// function that was passed to Run may call them.

import (
	"bytes"
	"errors"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/window/internal/message"
)

// AllGather returns what each rank of the call's group has given, in their order.
func (t *Team) AllGather(call Call, mine []byte) ([][]byte, error) {
	if err := t.lastingError(call); err != nil {
		return nil, err
	}
	local, err := t.gatherNode(call, mine)
	if err != nil || t.onNode(call) {
		return local, err
	}
	var labelled message.Writer
	for i, data := range local {
		if len(data) > 0 && t.isLeader() {
			labelled = labelled.Int(int64(t.members[i])).Bytes(data)
		}
	}
	merged, err := t.acrossNodes(call, labelled)
	if err != nil {
		return nil, err
	}
	all, r := make([][]byte, t.endpoint.Size), message.Read(merged)
	for r.More() {
		rank := r.Upto(len(all) - 1)
		all[rank] = r.Bytes()
	}
	return all, r.End()
}

// Broadcast copies the root's buf to the other ranks' bufs. If the call's group has no such root,
// the call is only a barrier.
func (t *Team) Broadcast(call Call, buf []byte) error {
	if err := t.lastingError(call); err != nil {
		return err
	}
	member, local := t.memberOf(call, int(call.A)), buf
	isRoot := member == t.arena.Self()
	if !isRoot && !t.onNode(call) { // another node may yet disagree
		local = nil
	}
	data, err := t.broadcastNode(call, member, local)
	if err != nil || t.onNode(call) {
		return err
	}
	data, err = t.acrossNodes(call, data)
	if !isRoot {
		copy(buf, data)
	}
	return err
}

// memberOf returns the index on this node of a rank of the call's group, or a negative number.
func (t *Team) memberOf(call Call, rank int) int {
	switch {
	case !call.Node:
		return slices.Index(t.members, rank)
	case rank < len(t.members):
		return rank
	}
	return -1
}

// AllReduce combines the words of values with the words of the other ranks, in place.
func (t *Team) AllReduce(call Call, values []byte) error {
	if err := t.lastingError(call); err != nil {
		return err
	}
	local := values
	if len(t.members) > 1 && !t.onNode(call) { // another node may yet disagree
		local = bytes.Clone(values)
	}
	if err := t.reduceNode(call, local); err != nil || t.onNode(call) {
		return err
	}
	result, err := t.acrossNodes(call, local)
	if err == nil {
		copy(values, result)
	}
	return err
}

// lastingError returns the error with which every such call fails after Close or a death, or nil.
func (t *Team) lastingError(call Call) error {
	if t.life.Err() != nil {
		return fault.ErrClosed
	}
	if t.onNode(call) {
		return t.nodeErr
	}
	return t.jobErr
}

// acrossNodes returns the leaders' data, combined. A reduction overwrites a leader's data.
func (t *Team) acrossNodes(call Call, data []byte) (result []byte, err error) {
	switch {
	case !t.isLeader():
	case call.Kind == AllReduce:
		result, err = data, t.exchange.reduce(t.life, call, data)
	default:
		result, err = t.exchange.run(t.life, call, data)
	}
	if t.life.Err() != nil {
		return nil, fault.ErrClosed
	}
	if len(t.members) > 1 {
		result, err = t.passOn(result, err)
	}
	if errors.Is(err, message.ErrRankDied) {
		t.peerDied(err)
	}
	return result, err
}

// passOn gives the whole node its leader's outcome.
func (t *Team) passOn(result []byte, failure error) ([]byte, error) {
	var outcome message.Writer
	if t.isLeader() {
		outcome = outcome.Error(failure).Bytes(result)
	}
	outcome, err := t.broadcastNode(Call{Kind: summary}, 0, outcome)
	if err != nil {
		return nil, err
	}
	r := message.Read(outcome)
	failure, result = r.Failure(), r.Bytes()
	if err := r.End(); err != nil {
		return nil, err
	}
	return result, failure
}
