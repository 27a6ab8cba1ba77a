package dragonboat

import (
	"context"

	"github.com/raftbench/raftbench/backends"
)

// watchLeaders lets quiesced groups fail over. Their followers expect no heartbeat, and so never miss a leader until a
// request wakes them, while raftbench's node sends a client on to the leader that it knows. So one group of each
// leading node stays awake, and stands in for the rest.
func (h *host) watchLeaders() {
	for sleep(h.ctx, h.cfg.Heartbeat) {
		led := map[backends.NodeID]*backend{}
		for _, b := range h.groups {
			if leader := b.leader.Current().Leader; leader != 0 && leader != h.cfg.ID && led[leader] == nil {
				led[leader] = b
			}
		}
		for leader, b := range led {
			if !b.hearsLeader() {
				h.wakeFollowersOf(leader)
			}
		}
		sleep(h.ctx, h.cfg.ElectionTimeout/2)
	}
}

// hearsLeader reports whether a linearizable read completes within an election timeout.
func (b *backend) hearsLeader() bool {
	ctx, cancel := context.WithTimeout(b.host.ctx, b.cfg.ElectionTimeout)
	defer cancel()
	_, err := b.host.nodeHost.SyncGetClusterMembership(ctx, b.cluster)
	return err == nil
}

func (h *host) wakeFollowersOf(leader backends.NodeID) {
	for _, b := range h.groups {
		if b.leader.Current().Leader == leader {
			b.readIndex(h.cfg.ElectionTimeout) // nobody needs the answer
		}
	}
}
