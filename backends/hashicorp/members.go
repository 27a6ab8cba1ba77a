package hashicorp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/raftbench/raftbench/backends"
)

// members returns the newest configuration in the log, committed or not.
func (b *backend) members() []backends.Member {
	var members []backends.Member
	for _, s := range b.raft.GetConfiguration().Configuration().Servers {
		members = append(members, backends.Member{ID: nodeID(s.ID), Address: string(s.Address), Learner: s.Suffrage != raft.Voter})
	}
	slices.SortFunc(members, func(a, b backends.Member) int { return cmp.Compare(a.ID, b.ID) })
	return members
}

func (b *backend) Reconfigure(ctx context.Context, to []backends.Member) error {
	if err := b.refusal(); err != nil {
		return err
	}
	if b.reconfiguring.Swap(true) {
		return backends.ErrBusy
	}
	to = slices.Clone(to) // the call may outlive ctx
	return b.await(ctx, func() error {
		defer b.reconfiguring.Store(false)
		// The newest configuration may be a former leader's, and not yet committed.
		if err := b.barrier(); err != nil {
			return err
		}
		steps := b.stepsTo(to)
		if len(steps) > 1 {
			return fmt.Errorf("changing %d members at once: %w", len(steps), errors.ErrUnsupported)
		}
		if len(steps) == 1 {
			return steps[0]().Error()
		}
		return nil
	})
}

// stepsTo returns one call of the library for each member that differs.
func (b *backend) stepsTo(to []backends.Member) (steps []func() raft.Future) {
	from := b.members()
	for _, old := range from {
		if !slices.ContainsFunc(to, func(m backends.Member) bool { return m.ID == old.ID }) {
			steps = append(steps, func() raft.Future { return b.raft.RemoveServer(serverID(old.ID), 0, 0) })
		}
	}
	for _, m := range to {
		id, address := serverID(m.ID), raft.ServerAddress(m.Address)
		switch {
		case slices.Contains(from, m):
		case !m.Learner:
			steps = append(steps, func() raft.Future { return b.raft.AddVoter(id, address, 0, 0) })
		case slices.ContainsFunc(from, func(old backends.Member) bool { return old.ID == m.ID && !old.Learner }):
			steps = append(steps, func() raft.Future { return b.raft.DemoteVoter(id, 0, 0) })
		default:
			steps = append(steps, func() raft.Future { return b.raft.AddNonvoter(id, address, 0, 0) })
		}
	}
	return steps
}

// TransferLeader waits for the new leader. The library answers sooner, when this node steps down.
func (b *backend) TransferLeader(ctx context.Context, to backends.NodeID) error {
	return b.leader.Transfer(ctx, to, b.members(), func(m backends.Member) error {
		return b.await(ctx, func() error {
			if err := b.ping(m); err != nil || ctx.Err() != nil {
				return cmp.Or(err, ctx.Err())
			}
			return b.raft.LeadershipTransferToServer(serverID(to), raft.ServerAddress(m.Address)).Error()
		})
	})
}

// ping checks that a follower is reachable. In v1.7.2 a second transfer to an unreachable one can block for
// ever, and the node then refuses every write whenever it leads. An append of term 0 is answered and ignored.
func (b *backend) ping(m backends.Member) error {
	stale := raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
	return b.transport.AppendEntries(serverID(m.ID), raft.ServerAddress(m.Address), &stale, new(raft.AppendEntriesResponse))
}
