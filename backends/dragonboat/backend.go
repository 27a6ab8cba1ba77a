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
	"github.com/raftbench/raftbench/internal/wake"
)

// requestTimeout is long because the caller has its own, and requests also end when leadership does.
const requestTimeout = time.Minute

type backend struct {
	cfg     backends.Config
	tick    time.Duration
	host    *db.NodeHost
	machine *machine
	writes  proposer
	reads   reader

	life      context.Context // ends with Close
	end       context.CancelFunc
	workers   sync.WaitGroup
	closeOnce sync.Once

	snapshotIndex atomic.Uint64
	membersStale  chan struct{}
	reporting     sync.Mutex // orders the calls of LeaderChanged and Dropped

	mu            sync.Mutex
	status        backends.Status
	membersIndex  uint64 // of the change that status.Members is complete for
	reconfiguring bool
	reign         context.Context // nil unless this node leads; ends when it stops
	endReign      context.CancelFunc
	leaderMoved   chan struct{} // closed and replaced at each change of leader
}

func open(cfg backends.Config) (backends.Backend, error) {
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
		leaderMoved:  make(chan struct{}),
	}
	b.life, b.end = context.WithCancel(context.Background())
	b.writes.limit, b.writes.wake = cfg.Options.Int("backlog"), make(chan struct{}, 1)
	b.reads.wake = make(chan struct{}, 1)
	hostConfig.RaftEventListener, hostConfig.SystemEventListener = events{b}, events{b}
	hook := &syncHook{before: cfg.BeforeSync, failed: cfg.Failed, closing: b.life.Done()}
	if cfg.BeforeSync != nil {
		hostConfig.Expert.FS = hook.fileSystem()
	}
	if err := b.start(hostConfig, raftConfig); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	hook.armed.Store(true)
	b.workers.Go(b.tendWrites)
	b.workers.Go(b.tendReads)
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
	founders := map[uint64]db.Target{}
	for _, m := range b.cfg.Members {
		founders[uint64(m.ID)] = m.Address
	}
	create := func(uint64, uint64) sm.IConcurrentStateMachine { return b.machine }
	if err := b.host.StartConcurrentCluster(founders, len(founders) == 0, create, raftConfig); err != nil {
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
	s := b.status
	s.Members = slices.Clone(s.Members)
	s.Changing = s.Changing || b.reconfiguring
	return s
}

func (b *backend) Close() error {
	b.closeOnce.Do(func() {
		b.end()
		b.writes.reset(false)
		b.workers.Wait()
		if b.host != nil {
			b.host.Stop()
		}
	})
	return nil
}

// setLeader takes the library's word on who leads. Calls come one at a time.
func (b *backend) setLeader(leader backends.NodeID, term uint64) {
	b.reporting.Lock()
	defer b.reporting.Unlock()
	b.mu.Lock()
	if leader == 0 && b.status.Leader == 0 {
		b.status.Term = max(b.status.Term, term)
		b.mu.Unlock()
		return
	}
	b.status.Leader, b.status.Term = leader, max(b.status.Term, term)
	term = b.status.Term
	if b.reign != nil {
		b.endReign()
		b.reign = nil
	}
	if leader == b.cfg.ID {
		b.reign, b.endReign = context.WithCancel(b.life)
	}
	b.writes.reset(leader == b.cfg.ID)
	moved := b.leaderMoved
	b.leaderMoved = make(chan struct{})
	b.mu.Unlock()
	b.cfg.LeaderChanged(leader, term)
	close(moved)
	wake.Signal(b.membersStale)
}

// leading returns a context that ends when this node stops leading. The library would forward a follower's
// requests to the leader, so they all pass here first.
func (b *backend) leading() (context.Context, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reign == nil || b.reign.Err() != nil {
		return nil, b.refusal()
	}
	return b.reign, nil
}

func (b *backend) refusal() error {
	if b.life.Err() != nil {
		return backends.ErrClosed
	}
	return backends.ErrNotLeader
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
