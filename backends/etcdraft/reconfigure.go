package etcdraft

import (
	"context"
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/raftbench/raftbench/backends"
)

// errLeadershipLost is not ErrNotLeader, which promises that nothing happened.
var errLeadershipLost = errors.New("leadership was lost during the change, which the next leader may finish")

// change is a waiting call of Reconfigure.
type change struct {
	ctx  context.Context
	goal membership
	done chan<- error
}

func (r *replica) Reconfigure(ctx context.Context, to []backends.Member) error {
	if err := checkMembers(to); err != nil {
		return err
	}
	goal := membershipOf(to)
	return r.await(ctx, func(done chan<- error) {
		switch {
		case !r.leading():
			done <- backends.ErrNotLeader
		case r.change != nil && r.change.ctx.Err() == nil:
			done <- backends.ErrBusy
		default:
			r.change = &change{ctx: ctx, goal: goal, done: done}
		}
	})
}

func (r *replica) endChange(err error) {
	r.change.done <- err
	r.change = nil
}

// advanceChange takes the next step, if there is one. It proposes only with every earlier change applied, because the
// library silently turns a change that it refuses into an empty entry.
func (r *replica) advanceChange() {
	if r.change != nil && !r.leading() {
		r.endChange(errLeadershipLost)
	}
	if !r.established() || r.changing || r.transfer != nil {
		return
	}
	if r.members.joint() { // even if an earlier leader began the change
		r.leaveJoint()
		return
	}
	if r.change == nil {
		return
	}
	goal := r.change.goal
	steps := r.members.stepsTo(goal)
	if err := r.change.ctx.Err(); err != nil || len(steps) == 0 {
		r.endChange(err)
		return
	}
	cc := &pb.ConfChangeV2{Changes: steps, Context: goal.encode()}
	if len(steps) > 1 || !slices.Equal(goal.Voters, r.members.Voters) {
		cc.Transition = pb.ConfChangeTransitionJointExplicit.Enum()
	}
	r.proposeChange(cc)
}

func (r *replica) leaveJoint() {
	if r.departing() {
		// With this as the last entry, whoever helps to commit it has the whole log and can take over at once.
		r.mailbox.refuse(backends.ErrBusy)
		r.propose()
	}
	r.proposeChange(&pb.ConfChangeV2{})
}

// departing reports whether this node loses its vote when the joint configuration ends.
func (r *replica) departing() bool {
	return r.members.joint() && !slices.Contains(r.members.Voters, uint64(r.cfg.ID))
}

func (r *replica) proposeChange(cc *pb.ConfChangeV2) {
	if r.node.ProposeConfChange(cc) == nil { // else too much is uncommitted, and a later turn tries again
		r.changing = true
		r.publish()
	}
}

func (r *replica) applyChange(e *pb.Entry) error {
	cc := new(pb.ConfChangeV2)
	var goal membership
	err := proto.Unmarshal(e.Data, cc)
	if err == nil && len(cc.Context) > 0 {
		goal, err = decodeMembership(cc.Context)
	}
	if err != nil {
		return fmt.Errorf("read the membership change at index %d: %w", e.GetIndex(), err)
	}
	// A change takes effect when it is applied. If a restart lost this commit index, the node would wait for removed voters.
	if err := r.host.disk.saveCommit(r.group, e.GetIndex()); err != nil {
		return err
	}
	if r.established() && r.departing() {
		r.node.TransferLeader(r.successor())
	}
	r.changing = false
	r.setMembers(r.members.after(r.node.ApplyConfChange(cc), goal.Addresses))
	r.repeatRounds()
	if r.change != nil && r.established() && !r.members.joint() && len(r.members.stepsTo(r.change.goal)) == 0 {
		r.endChange(nil) // now, because a leader that was removed steps down in the next turn
	}
	return nil
}

func (r *replica) setMembers(m membership) {
	r.members = m
	for id, address := range m.Addresses {
		r.host.net.SetPeer(id, address)
	}
	r.dropCatchUps()
	r.publish()
}
