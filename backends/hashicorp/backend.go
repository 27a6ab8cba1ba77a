package hashicorp

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/internal/leadership"
)

const rpcTimeout = 10 * time.Second

// backend is one group's instance of the library.
type backend struct {
	cfg       backends.Config
	sizes     sizes
	host      *host
	ctx       context.Context // ends when the host closes
	cancel    context.CancelFunc
	raft      *raft.Raft
	machine   *machine
	store     *store
	logs      raft.LogStore // store, behind the cache
	snapshots raft.SnapshotStore
	transport raft.Transport

	writes        *queue[[]byte]
	reads         *queue[func(error)]
	leader        *leadership.Tracker
	barrierTerm   atomic.Uint64 // the last term in which a barrier of this node has passed
	reconfiguring atomic.Bool
	snapshotting  atomic.Bool
}

func newBackend(h *host, cfg backends.Config, s sizes) *backend {
	b := &backend{
		cfg:     cfg,
		sizes:   s,
		host:    h,
		machine: &machine{state: cfg.Machine, failed: cfg.Failed},
		writes:  newQueue[[]byte](cfg.Options.Int("backlog")),
		reads:   newQueue[func(error)](maxWaitingReads),
	}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.leader = leadership.New(b.ctx, cfg)
	return b
}

// start runs the group, with its snapshots in dir.
func (b *backend) start(dir string, log durableLog, transport raft.Transport) error {
	config, err := configure(b.cfg, b.sizes)
	if err != nil {
		return err
	}
	b.store, b.transport = &store{durableLog: log, guard: &b.host.syncs}, transport
	if b.logs, err = raft.NewLogCache(b.sizes.logCache, b.store); err != nil {
		return fmt.Errorf("making the log cache: %w", err)
	}
	if b.snapshots, err = openSnapshots(dir, config.Logger); err != nil {
		return fmt.Errorf("opening the snapshots: %w", err)
	}
	if len(b.cfg.Members) > 0 {
		var initial raft.Configuration
		for _, m := range b.cfg.Members {
			initial.Servers = append(initial.Servers, raft.Server{ID: serverID(m.ID), Address: raft.ServerAddress(m.Address)})
		}
		err := raft.BootstrapCluster(config, b.logs, b.store, b.snapshots, transport, initial)
		if err != nil && !errors.Is(err, raft.ErrCantBootstrap) { // which means a restart
			return fmt.Errorf("bootstrapping the cluster: %w", err)
		}
		b.store.configIndex.Store(0) // the initial members are no change
	}
	if b.raft, err = raft.NewRaft(config, b.machine, b.logs, b.store, b.snapshots, transport); err != nil {
		return fmt.Errorf("starting hashicorp/raft: %w", err)
	}
	// The filter runs at the moment of the change, and so can still read the term that goes with it.
	b.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if _, ok := o.Data.(raft.LeaderObservation); ok {
			b.noteLeader()
		}
		return false
	}))
	b.noteLeader()
	b.host.workers.Go(b.feedWrites)
	b.host.workers.Go(b.feedReads)
	return nil
}

// Close is called only on a host's one group.
func (b *backend) Close() error { return b.host.Close() }

// noteLeader reads the leader afresh, because the library changes it from several goroutines.
func (b *backend) noteLeader() {
	b.leader.Lock()
	defer b.leader.Unlock()
	term := b.raft.CurrentTerm()
	_, id := b.raft.LeaderWithID()
	for term != b.raft.CurrentTerm() {
		term = b.raft.CurrentTerm()
		_, id = b.raft.LeaderWithID()
	}
	b.leader.Set(nodeID(id), term, b.writes.discard) // queued writes count as unknown from here on
}

func (b *backend) Status() backends.Status {
	s := backends.Status{
		Members:  b.members(),
		Changing: b.reconfiguring.Load() || b.store.configIndex.Load() > b.raft.CommitIndex(),
		Syncs:    b.host.syncs.count.Load(),
	}
	now := b.leader.Current()
	if s.Leader, s.Term = now.Leader, now.Term; s.Leader == 0 {
		s.Term = b.raft.CurrentTerm()
	}
	return s
}

// refusal returns why this node cannot act as leader, or nil.
func (b *backend) refusal() error {
	_, err := b.leader.Leading()
	return err
}

// await runs a call of the library, none of which takes a context, and some of whose futures are never answered
// after a shutdown.
func (b *backend) await(ctx context.Context, call func() error) error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return translate(err)
	case <-ctx.Done():
		return ctx.Err()
	case <-b.ctx.Done():
		return backends.ErrClosed
	}
}

// translate maps the errors that mean "had no effect" to the contract's.
func translate(err error) error {
	switch {
	case errors.Is(err, raft.ErrNotLeader):
		return backends.ErrNotLeader
	case errors.Is(err, raft.ErrLeadershipTransferInProgress), errors.Is(err, raft.ErrEnqueueTimeout):
		return backends.ErrBusy
	case errors.Is(err, raft.ErrRaftShutdown):
		return backends.ErrClosed
	}
	return err
}
