package hashicorp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/internal/leadership"
)

const (
	rpcTimeout     = 10 * time.Second
	connectionPool = 3
)

type backend struct {
	cfg       backends.Config
	raft      *raft.Raft
	machine   *machine
	store     *store
	logs      raft.LogStore // store, behind the cache
	snapshots raft.SnapshotStore
	transport *raft.NetworkTransport

	ctx       context.Context // ends with Close
	cancel    context.CancelFunc
	offline   chan struct{} // closed once Close has cut the network
	workers   sync.WaitGroup
	closeOnce sync.Once

	writes        *queue[[]byte]
	reads         *queue[func(error)]
	leader        *leadership.Tracker
	barrierTerm   atomic.Uint64 // the last term in which a barrier of this node has passed
	reconfiguring atomic.Bool
	snapshotting  atomic.Bool
}

func open(cfg backends.Config) (backends.Backend, error) {
	if err := Factory().CheckBounds(cfg.Options); err != nil {
		return nil, err
	}
	config, err := configure(cfg)
	if err != nil {
		return nil, err
	}
	b := &backend{
		cfg:     cfg,
		machine: &machine{state: cfg.Machine, failed: cfg.Failed},
		writes:  newQueue[[]byte](cfg.Options.Int("backlog")),
		reads:   newQueue[func(error)](maxWaitingReads),
		offline: make(chan struct{}),
	}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.leader = leadership.New(b.ctx, cfg)
	if err := b.start(config); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	b.store.armed.Store(true)
	// The filter runs at the moment of the change, and so can still read the term that goes with it.
	b.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if _, ok := o.Data.(raft.LeaderObservation); ok {
			b.noteLeader()
		}
		return false
	}))
	b.noteLeader()
	b.workers.Go(b.feedWrites)
	b.workers.Go(b.feedReads)
	return b, nil
}

func (b *backend) start(config *raft.Config) (err error) {
	if b.store, err = openStore(b.cfg, config.Logger, b.offline); err != nil {
		return err
	}
	if b.logs, err = raft.NewLogCache(b.cfg.Options.Int("log_cache"), b.store); err != nil {
		return fmt.Errorf("making the log cache: %w", err)
	}
	if b.snapshots, err = openSnapshots(b.cfg.Dir, config.Logger); err != nil {
		return fmt.Errorf("opening the snapshots: %w", err)
	}
	stream, err := listen(b.cfg)
	if err != nil {
		return err
	}
	b.transport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: stream, Logger: config.Logger, MaxPool: connectionPool, Timeout: rpcTimeout,
		MaxRPCsInFlight: b.cfg.Options.Int("max_inflight") + 4*int(b.cfg.RoundTrip/time.Millisecond), MsgpackUseNewTimeFormat: true,
	})
	if len(b.cfg.Members) > 0 {
		var initial raft.Configuration
		for _, m := range b.cfg.Members {
			initial.Servers = append(initial.Servers, raft.Server{ID: serverID(m.ID), Address: raft.ServerAddress(m.Address)})
		}
		err := raft.BootstrapCluster(config, b.logs, b.store, b.snapshots, b.transport, initial)
		if err != nil && !errors.Is(err, raft.ErrCantBootstrap) { // which means a restart
			return fmt.Errorf("bootstrapping the cluster: %w", err)
		}
	}
	if b.raft, err = raft.NewRaft(config, b.machine, b.logs, b.store, b.snapshots, transport{b.transport}); err != nil {
		return fmt.Errorf("starting hashicorp/raft: %w", err)
	}
	return nil
}

func (b *backend) Close() (err error) {
	b.closeOnce.Do(func() {
		b.cancel()
		var stopped raft.Future
		if b.raft != nil {
			stopped = b.raft.Shutdown()
		}
		if b.transport != nil {
			err = b.transport.Close() // before the wait, which a call to a silent peer would hold up
		}
		close(b.offline)
		if stopped != nil {
			err = errors.Join(err, stopped.Error())
		}
		b.workers.Wait()
		if b.store != nil {
			err = errors.Join(err, b.store.Close())
		}
	})
	return err
}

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
		Syncs:    b.store.syncs.Load(),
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
