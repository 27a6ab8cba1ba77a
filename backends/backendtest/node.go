package backendtest

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
)

var errDisk = errors.New("injected disk error")

// node is a replica across its restarts.
type node struct {
	id       backends.NodeID
	dir      string
	address  string
	listen   string
	initial  []backends.Member
	*replica // nil while the node is down
}

// replica is one run of a node, from Open to Close.
type replica struct {
	backend  backends.Backend
	machine  *machine
	syncing  gate
	badDisk  atomic.Bool
	failed   atomic.Bool
	barriers atomic.Int64 // not yet answered

	mu      sync.Mutex
	leader  backends.NodeID
	term    uint64
	changes int // of the leader, as LeaderChanged told them
}

func (r *replica) reported() (leader backends.NodeID, term uint64, changes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.leader, r.term, r.changes
}

func (n *node) voter() backends.Member { return backends.Member{ID: n.id, Address: n.address} }

func (n *node) learner() backends.Member {
	return backends.Member{ID: n.id, Address: n.address, Learner: true}
}

// newNode prepares a node with the next id. It does not start it.
func (c *cluster) newNode() *node {
	n := &node{id: backends.NodeID(len(c.nodes) + 1)}
	n.dir = filepath.Join(c.dir, strconv.Itoa(int(n.id)))
	c.must(os.Mkdir(n.dir, 0o700))
	var err error
	n.address, err = c.network.front(n.id)
	c.must(err)
	n.listen, err = c.network.reserve()
	c.must(err)
	c.nodes = append(c.nodes, n)
	return n
}

func (c *cluster) start(nodes ...*node) {
	c.t.Helper()
	for _, n := range nodes {
		r := &replica{machine: &machine{node: n.id, ledger: c.ledger}}
		c.network.route(n.id, n.listen)
		var err error
		if r.backend, err = c.factory.Open(c.config(n, r)); err != nil {
			c.t.Fatalf("opening node %d: %v", n.id, err)
		}
		if spawner, ok := r.backend.(backends.Spawner); ok {
			c.network.own(n.id, spawner.PID())
		}
		n.replica = r
	}
}

// restart stops nodes and starts them again, unless the backend keeps nothing to start from.
func (c *cluster) restart(nodes ...*node) {
	c.t.Helper()
	if !c.factory.Capabilities.Volatile {
		c.stop(nodes...)
		c.start(nodes...)
	}
}

func (c *cluster) config(n *node, r *replica) backends.Config {
	cfg := backends.Config{
		ID: n.id, Dir: n.dir, Listen: n.listen, Address: n.address, Members: n.initial,
		Heartbeat: c.election / 10, ElectionTimeout: c.election, Fsync: !c.fsyncOff,
		Options: c.options, Machine: r.machine,
		Log: slog.New(slog.NewTextHandler(&c.output, nil)).With("node", n.id),
	}
	cfg.LeaderChanged = func(leader backends.NodeID, term uint64) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if leader != 0 {
			if term < r.term {
				c.ledger.failf("LeaderChanged on node %d went back from term %d to %d", n.id, r.term, term)
			}
			c.ledger.elected(leader, term)
			r.term = term
		}
		r.leader = leader
		r.changes++
	}
	cfg.Dropped = func(data []byte, certain bool) {
		cmd, ok := decodeCommand(data)
		if !ok {
			c.ledger.failf("node %d dropped %d bytes that nobody proposed", n.id, len(data))
		}
		c.ledger.drop(cmd, certain)
	}
	cfg.Failed = func(err error) {
		if !r.badDisk.Load() {
			c.ledger.failf("node %d failed: %v", n.id, err)
		}
		r.failed.Store(true)
	}
	if c.hookSyncs {
		cfg.BeforeSync = func() error {
			r.syncing.pass()
			if r.badDisk.Load() {
				return errDisk
			}
			return nil
		}
	}
	return cfg
}

// stop closes nodes, and checks that they leave nothing behind.
func (c *cluster) stop(nodes ...*node) {
	c.t.Helper()
	for _, n := range nodes {
		r := n.replica
		n.replica = nil
		c.network.route(n.id, "")
		r.syncing.open()
		r.machine.writing.open()
		closed := make(chan error, 1)
		go func() { closed <- r.backend.Close() }()
		select {
		case err := <-closed:
			if err != nil && !r.badDisk.Load() {
				c.t.Errorf("closing node %d: %v", n.id, err)
			}
		case <-time.After(waitLimit):
			c.t.Errorf("Close of node %d did not return", n.id)
			continue
		}
		if !eventually(n.portIsFree) {
			c.t.Errorf("node %d did not release its port", n.id)
		}
		if !eventually(func() bool { return r.barriers.Load() <= 0 }) {
			c.t.Errorf("node %d closed, and left a read barrier unanswered", n.id)
		}
		if !eventually(func() bool { return r.machine.views.Load() == 0 }) {
			c.t.Errorf("node %d closed, and left a view unreleased", n.id)
		}
	}
}

func (n *node) portIsFree() bool {
	l, err := net.Listen("tcp", n.listen)
	return err == nil && l.Close() == nil
}
