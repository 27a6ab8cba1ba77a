package cluster

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
)

// Settled is the cluster after every fault has healed.
type Settled struct {
	Voters []backends.NodeID // as the leader has them; nil if there is no leader
	Digest string            // "" unless all members have the same
	Reason string            // why not
	// Differ says that members at one position hold different data, or have overwritten different data.
	Differ bool
}

// patience is how long a healed cluster may show no progress.
func (c *Cluster) patience() time.Duration { return 20*time.Second + 20*c.Trial.Raft.ElectionTimeout }

// Settle waits until the members agree on the configuration and the state, or stop getting nearer to that.
func (c *Cluster) Settle(ctx context.Context) Settled {
	patience := c.patience()
	var s Settled
	var slowest uint64
	limit := time.Now().Add(10 * patience)
	for progress := time.Now(); time.Since(progress) < patience && time.Now().Before(limit); {
		var final bool
		var applied uint64
		if s, applied, final = c.look(ctx); final || !Sleep(ctx, 20*time.Millisecond) {
			break
		}
		if applied > slowest {
			slowest, progress = applied, time.Now()
		}
	}
	return s
}

// look returns how the cluster stands, how far its slowest member has applied, and whether waiting cannot change that.
func (c *Cluster) look(ctx context.Context) (s Settled, slowest uint64, final bool) {
	leader, err := c.Leader(ctx)
	reports := c.Reports(ctx)
	lead, ok := reports[leader]
	if err != nil || !ok {
		return Settled{Reason: "no node leads"}, 0, false
	}
	s.Voters, slowest = Voters(lead.Members), lead.Applied
	if lead.Changing {
		s.Reason = "a membership change has not ended"
		return s, 0, false
	}
	for _, m := range lead.Members {
		r, ok := reports[m.ID]
		switch {
		case !ok:
			s.Reason = fmt.Sprintf("node %d does not answer", m.ID)
			return s, 0, false
		case r.Detector.Recovering:
			s.Reason = fmt.Sprintf("node %d is still recovering", m.ID)
		case r.Applied != lead.Applied:
			s.Reason = fmt.Sprintf("node %d stays at position %d, and the leader at %d", m.ID, r.Applied, lead.Applied)
		case r.Leader != leader || fmt.Sprint(Voters(r.Members)) != fmt.Sprint(s.Voters):
			s.Reason = fmt.Sprintf("node %d has leader %d and voters %v, not %d and %v", m.ID, r.Leader, Voters(r.Members), leader, s.Voters)
		}
		slowest = min(slowest, r.Applied)
	}
	if s.Reason == "" {
		final = c.compare(ctx, lead.Members, &s)
	}
	return s, slowest, final
}

func (c *Cluster) compare(ctx context.Context, members []backends.Member, s *Settled) (final bool) {
	digests := make([]node.Digest, len(members))
	var calls errgroup.Group
	for i, m := range members {
		calls.Go(func() (err error) {
			digests[i], err = node.CallDigest.Call(ctx, c.Node(m.ID).Caller(), struct{}{})
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		s.Reason = err.Error()
		return false
	}
	for i, d := range digests {
		s.Differ = s.Differ || d.Index == digests[0].Index && d != digests[0]
		if d.Sum != digests[0].Sum {
			s.Reason = fmt.Sprintf("nodes %d and %d hold different data, at positions %d and %d",
				members[0].ID, members[i].ID, digests[0].Index, d.Index)
			return d.Index == digests[0].Index
		}
	}
	s.Digest = digests[0].Sum
	return true
}
