// Package leadership tracks who leads, for the adapters whose libraries report that through a callback.
package leadership

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// State is a leader (0 for none) and its term. Its context ends at the next change of leader, or when the replica closes.
type State struct {
	context.Context
	Leader backends.NodeID
	Term   uint64
	end    context.CancelFunc
}

// Tracker holds the current State. Its lock orders the calls of Config.LeaderChanged, and an adapter takes it around
// Config.Dropped too.
type Tracker struct {
	sync.Mutex
	cfg      backends.Config
	lifetime context.Context
	current  atomic.Pointer[State]
}

// New returns a Tracker that knows no leader. lifetime ends when the replica closes.
func New(lifetime context.Context, cfg backends.Config) *Tracker {
	t := &Tracker{cfg: cfg, lifetime: lifetime}
	ctx, end := context.WithCancel(lifetime)
	t.current.Store(&State{Context: ctx, end: end})
	return t
}

// Current does not wait for the lock.
func (t *Tracker) Current() *State { return t.current.Load() }

// Set records what the library reports. If the leader has changed, it calls reset, with which the adapter forgets the
// requests in flight, and then Config.LeaderChanged. The caller holds the lock.
func (t *Tracker) Set(leader backends.NodeID, term uint64, reset func()) {
	old := t.Current()
	term = max(term, old.Term)
	if leader == old.Leader && (leader == 0 || term == old.Term) {
		t.current.Store(&State{old.Context, leader, term, old.end})
		return
	}
	old.end()
	reset()
	ctx, end := context.WithCancel(t.lifetime)
	t.current.Store(&State{ctx, leader, term, end})
	t.cfg.LeaderChanged(leader, term)
}

// Leading returns the current State if this node leads, and otherwise Refusal.
func (t *Tracker) Leading() (*State, error) {
	if s := t.Current(); s.Leader == t.cfg.ID && s.Err() == nil {
		return s, nil
	}
	return nil, t.Refusal()
}

// Refusal is the error for a request that needs a leader, on a node that does not lead.
func (t *Tracker) Refusal() error {
	if t.lifetime.Err() != nil {
		return backends.ErrClosed
	}
	return backends.ErrNotLeader
}

// Transfer implements Backend.TransferLeader. It repeats the request while this node leads, since a library may give
// a transfer up without saying so.
func (t *Tracker) Transfer(ctx context.Context, to backends.NodeID, members []backends.Member, request func(backends.Member) error) error {
	if _, err := t.Leading(); err != nil {
		return err
	}
	i := slices.IndexFunc(members, func(m backends.Member) bool { return m.ID == to && !m.Learner })
	if i < 0 {
		return fmt.Errorf("node %d is not a voter", to)
	}
	for t.lifetime.Err() == nil {
		t.Lock() // so that LeaderChanged has reported this state
		s := t.Current()
		t.Unlock()
		switch s.Leader {
		case to:
			return nil
		case 0:
		case t.cfg.ID:
			if err := request(members[i]); err != nil {
				return fmt.Errorf("transferring leadership: %w", err)
			}
		default:
			return fmt.Errorf("node %d became leader instead of node %d", s.Leader, to)
		}
		select {
		case <-s.Done():
		case <-time.After(t.cfg.ElectionTimeout + t.cfg.Heartbeat):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return backends.ErrClosed
}
