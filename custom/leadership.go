package custom

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/raftbench/raftbench/custom/internal/core"
)

type leadership struct{ id, term uint64 }

// noteLeader queues a report if the leader has changed. The caller holds the lock.
func (n *Node) noteLeader(l leadership) {
	if l == n.leader || l.id == 0 && n.leader.id == 0 {
		return
	}
	n.leader = l
	for _, cancel := range n.network.snapshotSends {
		cancel()
	}
	n.reports = append(n.reports, l)
	n.driver.startReport()
}

// report calls LeaderChanged and logs decisions at this level. It does so outside the lock, and on a goroutine that
// never waits behind the state machine.
func (n *Node) report(level slog.Level) {
	n.mu.Lock()
	reports, decisions := n.reports, n.raft.Decisions()
	n.reports = nil
	n.mu.Unlock()
	for _, l := range reports {
		n.cfg.Log.Debug("leader changed", "leader", l.id, "term", l.term)
		if n.cfg.LeaderChanged != nil {
			n.cfg.LeaderChanged(l.id, l.term)
		}
	}
	for _, d := range decisions {
		n.cfg.Log.Log(context.Background(), level, d.Action, "term", d.Term, "reason", d.Reason)
	}
}

// Reconfigure, on the leader, makes `to` the configuration and returns once that is committed and final. Any set may
// change to any other. Asking for the configuration that is in force or under way succeeds, so after
// ErrLeadershipLost the call can be repeated on the next leader. A leader that is not a voter of `to` steps down.
//
// A new voter counts toward majorities at once. Add it as a Learner first, and promote it when Status shows it CaughtUp.
func (n *Node) Reconfigure(ctx context.Context, to []Member) error {
	members, err := membership(to)
	if err != nil {
		return err
	}
	isFinal := func(s core.Status) bool { return slices.Equal(s.Membership, members) && !s.Changing() }
	var begunIn uint64 // the term
	return n.await(ctx, func(s core.Status) (bool, error) {
		switch {
		case begunIn != 0 && isFinal(s):
			return true, nil
		case begunIn != 0:
			return s.Role != core.Leader || s.Term != begunIn, ErrLeadershipLost
		case s.Role == core.Leader && n.raft.TermAt(s.Commit) != s.Term:
			return false, nil // a new leader does not yet know what is committed
		}
		begunIn = s.Term
		err := n.raft.Reconfigure(members)
		return err != nil || isFinal(n.raft.Status()), err
	})
}

// TransferLeader, on the leader, hands leadership to a voter and returns once that is known to lead. Proposals are
// refused meanwhile, for ElectionTimeout at most. If the voter does not take over, the call fails within three times
// MaxElectionTimeout.
func (n *Node) TransferLeader(ctx context.Context, to uint64) error {
	begun := false
	giveUpAt := n.now() + 2*n.cfg.MaxElectionTimeout // for the voter to catch up, and then to be elected
	return n.await(ctx, func(s core.Status) (bool, error) {
		switch {
		case !begun:
			begun = true
			err := n.raft.Transfer(n.advance(n.now()), to)
			return err != nil || to == n.cfg.ID, err
		case s.Leader == to:
			return true, nil
		case s.Leader == 0:
			return n.now() >= giveUpAt, fmt.Errorf("server %d did not take over, and no leader is known", to)
		case s.Transferee == to:
			return false, nil
		}
		return true, fmt.Errorf("server %d did not take over: server %d leads", to, s.Leader)
	})
}

// waiter is a call in progress. Its step runs under the lock after every input, so that it misses no state, until it
// reports that it is done.
type waiter struct {
	step   func(core.Status) (done bool, err error)
	result chan error
}

func (n *Node) await(ctx context.Context, step func(core.Status) (bool, error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w := &waiter{step, make(chan error, 1)}
	n.mu.Lock()
	if n.err == nil {
		n.waiters = append(n.waiters, w)
		n.processOutputs(n.now())
	}
	n.mu.Unlock()
	select {
	case err := <-w.result:
		return err
	case <-ctx.Done():
	case <-n.ctx.Done():
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.waiters = slices.DeleteFunc(n.waiters, func(other *waiter) bool { return other == w })
	if n.err != nil {
		return n.err
	}
	return ctx.Err()
}

func (n *Node) checkWaiters() {
	n.waiters = slices.DeleteFunc(n.waiters, func(w *waiter) bool {
		done, err := w.step(n.raft.Status())
		if done {
			w.result <- err
		}
		return done
	})
}
