package dragonboat

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	db "github.com/lni/dragonboat/v3"
	"github.com/lni/dragonboat/v3/config"
	sm "github.com/lni/dragonboat/v3/statemachine"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/internal/leadership"
	"github.com/raftbench/raftbench/internal/wake"
)

// requestTimeout is long because the caller has its own, and requests also end when leadership does.
const requestTimeout = time.Minute

// backend is one group's replica.
type backend struct {
	cfg     backends.Config
	host    *host
	cluster uint64 // the library's id of the group, counted from 1
	machine *machine
	leader  *leadership.Tracker // the library forwards a follower's requests, so each is checked here first
	writes  proposer
	reads   reader

	snapshotIndex  atomic.Uint64
	readingMembers atomic.Bool

	mu            sync.Mutex
	status        backends.Status // only Members and Changing
	membersIndex  uint64          // of the change that status.Members is complete for
	reconfiguring bool
}

func newBackend(h *host, group int, cfg backends.Config) *backend {
	return &backend{
		cfg:     cfg,
		host:    h,
		cluster: uint64(group) + 1,
		machine: &machine{state: cfg.Machine, failed: cfg.Failed},
		leader:  leadership.New(h.ctx, cfg),
		writes:  proposer{limit: cfg.Options.Int("backlog")},
	}
}

func (b *backend) start(raftConfig config.Config) (err error) {
	initial := map[uint64]db.Target{}
	for _, m := range b.cfg.Members {
		initial[uint64(m.ID)] = m.Address
	}
	raftConfig.ClusterID = b.cluster
	create := func(uint64, uint64) sm.IConcurrentStateMachine { return b.machine }
	if err := b.host.nodeHost.StartConcurrentCluster(initial, len(initial) == 0, create, raftConfig); err != nil {
		return err
	}
	// The library applies in batches only if no entry has a session; raftbench keeps sessions of its own.
	b.writes.session = b.host.nodeHost.GetNoOPSession(b.cluster)
	b.writes.node, err = b.host.nodeHost.GetNodeUser(b.cluster)
	return err
}

func (b *backend) Status() backends.Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	s, now := b.status, b.leader.Current()
	s.Leader, s.Term = now.Leader, now.Term
	s.Members = slices.Clone(s.Members)
	s.Changing = s.Changing || b.reconfiguring
	return s
}

// Close is called only on a host's one group.
func (b *backend) Close() error { return b.host.Close() }

// setLeader records who the library says leads.
func (b *backend) setLeader(leader backends.NodeID, term uint64) {
	b.leader.Lock()
	defer b.leader.Unlock()
	b.leader.Set(leader, term, func() { b.writes.reset(leader == b.cfg.ID) })
	wake.Signal(b.host.membersStale)
}

// translate maps an error with which the library refused a request to the contract's.
func translate(err error) error {
	switch {
	case errors.Is(err, db.ErrSystemBusy), errors.Is(err, db.ErrClusterNotReady):
		return backends.ErrBusy
	case errors.Is(err, db.ErrClosed), errors.Is(err, db.ErrClusterClosed), errors.Is(err, db.ErrClusterNotFound):
		return backends.ErrClosed
	}
	return err
}

// pause waits before a request is made again, and reports whether ctx is still alive.
func (b *backend) pause(ctx context.Context) bool { return sleep(ctx, min(b.host.tick, shortTick)) }
