package dragonboat

import (
	"context"
	"errors"
	"fmt"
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

type backend struct {
	cfg     backends.Config
	tick    time.Duration
	host    *db.NodeHost
	machine *machine
	leader  *leadership.Tracker // the library forwards a follower's requests, so each is checked here first
	writes  proposer
	reads   reader

	ctx       context.Context // ends with Close
	cancel    context.CancelFunc
	workers   sync.WaitGroup
	closeOnce sync.Once

	snapshotIndex atomic.Uint64
	membersStale  chan struct{}

	mu            sync.Mutex
	status        backends.Status // only Members and Changing
	membersIndex  uint64          // of the change that status.Members is complete for
	reconfiguring bool
}

func open(cfg backends.Config) (backends.Backend, error) {
	if err := Factory().CheckBounds(cfg.Options); err != nil {
		return nil, err
	}
	hostConfig, raftConfig, err := configure(cfg)
	if err != nil {
		return nil, err
	}
	routeLogs(cfg)
	b := &backend{
		cfg:          cfg,
		tick:         tickOf(cfg),
		machine:      &machine{state: cfg.Machine, failed: cfg.Failed},
		membersStale: make(chan struct{}, 1),
	}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.leader = leadership.New(b.ctx, cfg)
	b.writes.limit, b.writes.wake = cfg.Options.Int("backlog"), make(chan struct{}, 1)
	b.reads.wake = make(chan struct{}, 1)
	hostConfig.RaftEventListener, hostConfig.SystemEventListener = events{b}, events{b}
	hook := &syncHook{before: cfg.BeforeSync, failed: cfg.Failed, closing: b.ctx.Done()}
	if cfg.BeforeSync != nil {
		hostConfig.Expert.FS = hook.fileSystem()
	}
	if err := b.start(hostConfig, raftConfig); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	hook.armed.Store(true)
	b.workers.Go(b.writeLoop)
	b.workers.Go(b.readLoop)
	b.workers.Go(b.watchMembers)
	return b, nil
}

func (b *backend) start(hostConfig config.NodeHostConfig, raftConfig config.Config) error {
	var err error
	if b.host, err = db.NewNodeHost(hostConfig); err != nil {
		return fmt.Errorf("starting dragonboat: %w", err)
	}
	if b.host == nil { // it recovers from some of its own panics, and then returns neither a host nor an error
		return errors.New("starting dragonboat: it gave up without a reason; see the log")
	}
	initial := map[uint64]db.Target{}
	for _, m := range b.cfg.Members {
		initial[uint64(m.ID)] = m.Address
	}
	create := func(uint64, uint64) sm.IConcurrentStateMachine { return b.machine }
	if err := b.host.StartConcurrentCluster(initial, len(initial) == 0, create, raftConfig); err != nil {
		return fmt.Errorf("starting the Raft group: %w", err)
	}
	// The library applies in batches only if no entry has a session; raftbench keeps sessions of its own.
	b.writes.session = b.host.GetNoOPSession(group)
	if b.writes.node, err = b.host.GetNodeUser(group); err != nil {
		return fmt.Errorf("reaching the Raft group: %w", err)
	}
	return nil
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

func (b *backend) Close() error {
	b.closeOnce.Do(func() {
		b.cancel()
		b.writes.reset(false)
		b.workers.Wait()
		if b.host != nil {
			b.host.Stop()
		}
	})
	return nil
}

// setLeader records who the library says leads.
func (b *backend) setLeader(leader backends.NodeID, term uint64) {
	b.leader.Lock()
	defer b.leader.Unlock()
	b.leader.Set(leader, term, func() { b.writes.reset(leader == b.cfg.ID) })
	wake.Signal(b.membersStale)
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

// pause waits for one tick, and reports whether ctx is still alive.
func (b *backend) pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(b.tick):
		return true
	}
}
