package system

import (
	"context"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// Replicas is a system whose members' states can be compared.
type Replicas interface {
	// Compare takes one look at every member.
	Compare(context.Context) Convergence
}

// Convergence says whether the members agree on the configuration and the state.
type Convergence struct {
	Voters []backends.NodeID // as the leader has them; nil if there is no leader
	Digest string            // "" unless all members have the same
	Reason string            // why not
	// Reasons says why not for each group that does not agree, counted from 1. It is nil if there is only one group.
	Reasons map[int]string
	// Differ says that members at one position hold different data, or have overwritten different data.
	Differ  bool
	Slowest uint64 // how far the slowest member has applied, summed over the groups
	Final   bool   // waiting cannot change the answer
}

// NoVoters is the Reason when the leader's configuration is empty. With nobody to compare, nothing has been shown.
const NoVoters = "the leader reports no voters in its configuration"

// ProgressTimeout is how long a cluster with no fault in force may show no progress.
func ProgressTimeout(electionTimeout time.Duration) time.Duration {
	return 20*time.Second + 20*electionTimeout
}

// Converge waits until the answer is final, or the slowest member has made no progress for the timeout.
func Converge(ctx context.Context, r Replicas, timeout time.Duration) (c Convergence) {
	var slowest uint64
	limit := time.Now().Add(10 * timeout)
	for progress := time.Now(); time.Since(progress) < timeout && time.Now().Before(limit); {
		began := time.Now() // a look at thousands of groups is work for the nodes, so they get as long again to themselves
		if c = r.Compare(ctx); c.Final || !Sleep(ctx, min(max(20*time.Millisecond, time.Since(began)), time.Second)) {
			break
		}
		if c.Slowest > slowest {
			slowest, progress = c.Slowest, time.Now()
		}
	}
	return c
}
