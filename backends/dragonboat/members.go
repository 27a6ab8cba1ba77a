package dragonboat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	db "github.com/lni/dragonboat/v3"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/wake"
)

// attempt bounds one request about membership. A change that was lost blocks the next until it times out.
func (b *backend) attempt(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, 2*b.cfg.ElectionTimeout)
}

// watchMembers keeps Status up to date. A node can look up the voters locally, but finding the observers takes a
// linearizable read, which Status must not wait for.
func (h *host) watchMembers() {
	for {
		select {
		case <-h.ctx.Done():
			return
		case <-h.membersStale:
		}
		for _, info := range h.nodeHost.GetNodeHostInfo(db.NodeHostInfoOption{SkipLogInfo: true}).ClusterInfoList {
			b := h.byCluster(info.ClusterID)
			if !b.noteVoters(info) && b.leader.Current().Leader != 0 && !b.readingMembers.Swap(true) {
				h.workers.Go(b.findObservers)
			}
		}
		// The library lists only all groups at once, so let the changes of many groups gather.
		sleep(h.ctx, time.Duration(len(h.groups))*20*time.Microsecond)
	}
}

// findObservers makes one try, and then has watchMembers look again.
func (b *backend) findObservers() {
	if _, _, err := b.readMembers(b.host.ctx); err != nil {
		b.pause(b.host.ctx)
	}
	b.readingMembers.Store(false)
	wake.Signal(b.host.membersStale)
}

// noteVoters updates Status from what this node knows by itself, and reports whether the members are then fully known.
func (b *backend) noteVoters(info db.ClusterInfo) (complete bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if info.ConfigChangeIndex <= b.membersIndex {
		return true
	}
	observers := map[uint64]string{}
	for _, m := range b.status.Members {
		if _, votes := info.Nodes[uint64(m.ID)]; m.Learner && !votes {
			observers[uint64(m.ID)] = m.Address
		}
	}
	b.status.Members, b.status.Changing = memberList(info.Nodes, observers), b.leader.Current().Leader != 0
	return false
}

// readMembers returns the committed configuration and the index of the change that made it.
func (b *backend) readMembers(ctx context.Context) ([]backends.Member, uint64, error) {
	ctx, cancel := b.attempt(ctx)
	defer cancel()
	m, err := b.host.nodeHost.SyncGetClusterMembership(ctx, b.cluster)
	if err != nil {
		return nil, 0, fmt.Errorf("reading the members: %w", err)
	}
	members := memberList(m.Nodes, m.Observers)
	b.mu.Lock()
	defer b.mu.Unlock()
	if m.ConfigChangeID > b.membersIndex {
		b.status.Members, b.status.Changing, b.membersIndex = members, false, m.ConfigChangeID
	}
	return members, m.ConfigChangeID, nil
}

func memberList(voters, observers map[uint64]string) []backends.Member {
	var members []backends.Member
	for id, address := range voters {
		members = append(members, backends.Member{ID: backends.NodeID(id), Address: address})
	}
	for id, address := range observers {
		members = append(members, backends.Member{ID: backends.NodeID(id), Address: address, Learner: true})
	}
	slices.SortFunc(members, func(a, b backends.Member) int { return cmp.Compare(a.ID, b.ID) })
	return members
}

// Reconfigure repeats its step until it reads the wanted configuration back. That is safe, because each request
// names the configuration that it changes, and the library rejects it in any other.
func (b *backend) Reconfigure(ctx context.Context, to []backends.Member) error {
	term, err := b.leader.Leading()
	if err != nil {
		return err
	}
	if b.setReconfiguring(true) {
		return backends.ErrBusy
	}
	defer b.setReconfiguring(false)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(term, func() { cancel(errors.New("leadership was lost during the change")) })()

	var rejectedAt uint64
	for ctx.Err() == nil {
		from, index, err := b.readMembers(ctx)
		if err != nil {
			b.pause(ctx)
			continue
		}
		s, err := stepBetween(from, to)
		switch {
		case err != nil || s.member.ID == 0:
			return err
		case s.member.ID == b.cfg.ID:
			return errors.New("the leader cannot remove itself: transfer leadership first")
		case index == rejectedAt:
			return fmt.Errorf("dragonboat rejects the change of node %d: was its id or address used before?", s.member.ID)
		}
		if err := b.request(ctx, s, index); errors.Is(err, db.ErrRejected) {
			rejectedAt = index
		} else if errors.Is(err, db.ErrInvalidAddress) {
			return fmt.Errorf("adding node %d at %s: %w", s.member.ID, s.member.Address, err)
		} else if err != nil {
			b.pause(ctx)
		}
	}
	return context.Cause(ctx)
}

func (b *backend) setReconfiguring(on bool) (was bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	was, b.reconfiguring = b.reconfiguring, on
	return was
}

// step is a change of one member. The zero step changes nothing.
type step struct {
	member backends.Member
	remove bool
}

func stepBetween(from, to []backends.Member) (step, error) {
	var steps []step
	for _, old := range from {
		i := slices.IndexFunc(to, func(m backends.Member) bool { return m.ID == old.ID })
		if i < 0 {
			steps = append(steps, step{member: old, remove: true})
		} else if to[i].Address != old.Address || to[i].Learner && !old.Learner {
			return step{}, fmt.Errorf("moving or demoting node %d: %w", old.ID, errors.ErrUnsupported)
		}
	}
	for _, m := range to {
		if !slices.Contains(from, m) {
			steps = append(steps, step{member: m})
		}
	}
	switch len(steps) {
	case 0:
		return step{}, nil
	case 1:
		return steps[0], nil
	}
	return step{}, fmt.Errorf("changing %d members at once: %w", len(steps), errors.ErrUnsupported)
}

func (b *backend) request(ctx context.Context, s step, index uint64) error {
	ctx, cancel := b.attempt(ctx)
	defer cancel()
	id := uint64(s.member.ID)
	switch {
	case s.remove:
		return b.host.nodeHost.SyncRequestDeleteNode(ctx, b.cluster, id, index)
	case s.member.Learner:
		return b.host.nodeHost.SyncRequestAddObserver(ctx, b.cluster, id, s.member.Address, index)
	}
	return b.host.nodeHost.SyncRequestAddNode(ctx, b.cluster, id, s.member.Address, index)
}

func (b *backend) TransferLeader(ctx context.Context, to backends.NodeID) error {
	return b.leader.Transfer(ctx, to, b.Status().Members, func(backends.Member) error {
		return translate(b.host.nodeHost.RequestLeaderTransfer(b.cluster, uint64(to)))
	})
}
