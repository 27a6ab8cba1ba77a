// Package node is one node of a cluster: the client server, a state machine for each Raft group, the snapshot policy and
// the detector, around any backend.
package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/openfiles"
	"github.com/raftbench/raftbench/bench/internal/replica/detector"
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
	Groups       int                   // 0 means 1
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

// Node is a running node, with a replica of each group.
type Node struct {
	cfg      Config
	log      *slog.Logger
	host     backends.Host
	groups   []*group
	admitter backends.Admitter  // nil for most backends
	detector *detector.Detector // nil if it is off

	tls       *tls.Config // of the client port; nil for none
	server    server
	backlog   backlog
	progress  chan struct{} // poked when a group that may be busy has applied something
	trigger   *trigger
	snapshots chan struct{} // holds one for each that is being taken

	journal    journal
	faults     faults
	corruption corruption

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
	n := newNode(cfg, log)
	if err := n.open(factory); err != nil {
		n.stop()
		return nil, errors.Join(err, listener.Close(), n.closeDetector())
	}
	n.workers.Go(func() {
		if err := n.serveClients(listener, max(1, runtime.GOMAXPROCS(0)/coresPerLoop)); n.ctx.Err() == nil {
			n.fail(fmt.Errorf("serving clients: %w", err))
		}
	})
	for range min(maxSnapshots, len(n.groups)) {
		n.workers.Go(n.snapshotWhenDue)
	}
	if len(n.groups) > 1 {
		n.workers.Go(n.drainBacklog)
	}
	return n, nil
}

func newNode(cfg Config, log *slog.Logger) *Node {
	cfg.Groups = max(1, cfg.Groups)
	n := &Node{
		cfg: cfg, log: log, failed: make(chan error, 1), progress: make(chan struct{}, 1),
		server:  server{routes: map[uint32]*conn{}, watchers: map[*conn]uint64{}, leaders: make([]leadership, cfg.Groups)},
		backlog: backlog{filled: make(chan struct{}, 1), queues: map[*group]*queue{}},
		trigger: newTrigger(cfg.Snapshot, cfg.ID, cfg.Groups), snapshots: make(chan struct{}, maxSnapshots),
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	for number := range cfg.Groups {
		n.groups = append(n.groups, newGroup(n, number))
	}
	return n
}

// open starts the detector and the backend.
func (n *Node) open(factory backends.Factory) (err error) {
	if n.cfg.TLS != nil {
		if n.tls, err = n.cfg.TLS.TLSConfig(); err != nil {
			return err
		}
	}
	if err := n.openDetector(); err != nil {
		return err
	}
	if n.host, err = n.openHost(factory); err != nil {
		return fmt.Errorf("opening %s: %w", factory.Name, err)
	}
	replicas := make([]backends.Backend, len(n.groups))
	for number, g := range n.groups {
		g.backend = n.host.Group(number)
		replicas[number] = g.backend
	}
	if n.detector != nil {
		n.detector.Start(replicas)
	}
	if n.admitter, _ = n.host.(backends.Admitter); n.admitter == nil {
		n.admitter, _ = replicas[0].(backends.Admitter)
	}
	return nil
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
	err := errors.Join(n.closeDetector(), n.host.Close())
	n.workers.Wait()
	return err
}
