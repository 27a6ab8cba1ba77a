// Package node is one replica: the client server, the state machine, the snapshot policy and the detector, around
// any backend.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/openfiles"
	"github.com/raftbench/raftbench/bench/internal/replica/detector"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// Config is what a node is started with, the first time and after a crash.
type Config struct {
	ID           backends.NodeID
	Backend      string
	Options      backends.Options
	Description  backends.Description
	Dir          string
	Listen       string // for the backend's peers
	Address      string
	ClientListen string
	Token        string
	Connections  int // that clients will open
	Members      []backends.Member
	Groups       int                   // from 1
	TLS          *backends.Credentials // nil for none
	ReadsAny     bool                  // a replica answers reads even if it does not lead

	Heartbeat       time.Duration
	ElectionTimeout time.Duration
	RoundTrip       time.Duration
	Fsync           bool
	Pack            bool // commands that arrive together share a log entry
	Snapshot        SnapshotPolicy
	DiskFaults      bool             // install the sync hook
	Detector        *detector.Config // nil for none
}

// Node is a running replica.
type Node struct {
	cfg      Config
	log      *slog.Logger
	backend  backends.Backend
	admitter backends.Admitter  // nil for most backends
	detector *detector.Detector // nil if it is off
	machine  *machine
	server   server
	journal  journal
	faults   faults
	leads    atomic.Bool

	failed  chan error
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Start opens the backend and serves clients.
func Start(cfg Config, factory backends.Factory, log *slog.Logger) (*Node, error) {
	if err := openfiles.Check(cfg.Connections, openfiles.Direct); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(cfg.Dir, 0o755); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", cfg.ClientListen)
	if err != nil {
		return nil, fmt.Errorf("listening for clients: %w", err)
	}
	if !factory.Capabilities.Snapshots {
		cfg.Snapshot = SnapshotPolicy{} // so that none is ever due
	}
	n := &Node{cfg: cfg, log: log, failed: make(chan error, 1)}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.machine = newMachine(n)
	n.server.routes, n.server.watchers = map[wire.Route]*conn{}, map[*conn]bool{}
	if cfg.Detector != nil {
		if n.detector, err = detector.New(cfg.ID, *cfg.Detector, []detector.Replica{detectorHost{n}}, log); err != nil {
			n.stop()
			return nil, errors.Join(err, listener.Close())
		}
	}
	if n.backend, err = factory.Open(n.backendConfig()); err != nil {
		n.stop()
		return nil, errors.Join(fmt.Errorf("opening %s: %w", factory.Name, err), listener.Close(), n.closeDetector())
	}
	if n.detector != nil {
		n.detector.Start([]backends.Backend{n.backend})
	}
	n.admitter, _ = n.backend.(backends.Admitter)
	n.workers.Go(func() {
		if err := n.serveClients(listener, max(1, runtime.GOMAXPROCS(0)/coresPerLoop)); n.ctx.Err() == nil {
			n.fail(fmt.Errorf("serving clients: %w", err))
		}
	})
	n.workers.Go(n.snapshotWhenDue)
	return n, nil
}

func (n *Node) backendConfig() backends.Config {
	c := backends.Config{
		ID: n.cfg.ID, Dir: n.cfg.Dir, Listen: n.cfg.Listen, Address: n.cfg.Address, Members: n.cfg.Members,
		Heartbeat: n.cfg.Heartbeat, ElectionTimeout: n.cfg.ElectionTimeout, RoundTrip: n.cfg.RoundTrip, Fsync: n.cfg.Fsync,
		Options: n.cfg.Options, Description: n.cfg.Description, Machine: n.machine, Log: n.log,
		LeaderChanged: n.leaderChanged, Dropped: n.dropped, Failed: n.fail,
	}
	if n.cfg.DiskFaults {
		c.BeforeSync = n.faults.beforeSync(n.ctx, n.log)
	}
	return c
}

func (n *Node) leaderChanged(leader backends.NodeID, term uint64) {
	n.announce(leader, term)
	if n.detector != nil && leader == n.cfg.ID {
		n.detector.Group(0).Elected()
	}
	n.log.Info("leader changed", "leader", leader, "term", term)
	if leader != 0 {
		n.journal.add(Event{Kind: Elected, Node: leader, Term: term})
	}
}

func (n *Node) fail(err error) {
	select {
	case n.failed <- err:
	default:
	}
}

// Failed yields the error that the node cannot go on from.
func (n *Node) Failed() <-chan error { return n.failed }

// Close stops the node.
func (n *Node) Close() error {
	n.stop()
	err := errors.Join(n.closeDetector(), n.backend.Close())
	n.workers.Wait()
	return err
}
