package backendtest

import (
	"errors"
	"io"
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

// node is one group's replica on a node, across its restarts.
type node struct {
	*site
	*replica      // nil while the node is down
	outside  bool // the node runs for other groups, and is no member of this one
}

// site is what a node keeps across restarts, for all its groups.
type site struct {
	id      backends.NodeID
	dir     string
	address string
	listen  string
	initial []backends.Member
}

// process is one run of a node, from Open to Close.
type process struct {
	host    backends.Host // nil with one group
	close   func() error
	syncing gate
	badDisk atomic.Bool
	failed  atomic.Bool
}

// replica is one group's part of a process.
type replica struct {
	*process
	backend  backends.Backend
	machine  *machine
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
	n := &site{id: backends.NodeID(len(c.nodes) + 1)}
	n.dir = filepath.Join(c.dir, strconv.Itoa(int(n.id)))
	c.must(os.Mkdir(n.dir, 0o700))
	var err error
	n.address, err = c.network.front(n.id)
	c.must(err)
	n.listen, err = c.network.reserve()
	c.must(err)
	for _, g := range c.groups {
		g.nodes = append(g.nodes, &node{site: n})
	}
	return c.node(n.id)
}

func (c *cluster) node(id backends.NodeID) *node { return c.nodes[id-1] }

func (c *cluster) start(nodes ...*node) {
	c.t.Helper()
	for _, n := range nodes {
		c.network.route(n.id, n.listen)
		replicas, err := c.open(n.site)
		if err != nil {
			c.t.Fatalf("opening node %d: %v", n.id, err)
		}
		for i, g := range c.groups {
			g.node(n.id).replica = replicas[i]
		}
	}
}

// open starts a node's replica of each group.
func (c *cluster) open(n *site) (replicas []*replica, err error) {
	p := new(process)
	cfg := backends.HostConfig{Config: c.config(n, p)}
	for _, g := range c.groups {
		r := &replica{process: p, machine: &machine{node: n.id, ledger: g.ledger}}
		replicas, cfg.Groups = append(replicas, r), append(cfg.Groups, g.groupConfig(n, r))
	}
	var opened io.Closer
	if len(replicas) == 1 {
		replicas[0].backend, err = c.factory.Open(cfg.Group(0))
		opened = replicas[0].backend
	} else if p.host, err = c.factory.OpenGroups(cfg); err == nil {
		for group, r := range replicas {
			r.backend = p.host.Group(group)
		}
		opened = p.host
	}
	if err != nil {
		return nil, err
	}
	if spawner, ok := opened.(backends.Spawner); ok {
		c.network.own(n.id, spawner.PID())
	}
	p.close = opened.Close
	return replicas, nil
}

// restart stops nodes and starts them again, unless the backend keeps nothing to start from.
func (c *cluster) restart(nodes ...*node) {
	c.t.Helper()
	if !c.factory.Capabilities.Volatile {
		c.stop(nodes...)
		c.start(nodes...)
	}
}

func (c *cluster) config(n *site, p *process) backends.Config {
	cfg := backends.Config{
		ID: n.id, Dir: n.dir, Listen: n.listen, Address: n.address, Members: n.initial,
		Heartbeat: c.election / 10, ElectionTimeout: c.election, Fsync: !c.fsyncOff,
		FollowerReads: c.followerReads, Options: c.options,
		Log: slog.New(slog.NewTextHandler(&c.output, nil)).With("node", n.id),
	}
	if c.credentials != nil {
		cfg.TLS = c.credentials()
	}
	cfg.Failed = func(err error) {
		if !p.badDisk.Load() {
			c.ledger.failf("node %d failed: %v", n.id, err)
		}
		p.failed.Store(true)
	}
	if c.hookSyncs {
		cfg.BeforeSync = func() error {
			p.syncing.pass()
			if p.badDisk.Load() {
				return errDisk
			}
			return nil
		}
	}
	return cfg
}

func (c *cluster) groupConfig(n *site, r *replica) backends.GroupConfig {
	cfg := backends.GroupConfig{Machine: r.machine}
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
	return cfg
}

// stop closes nodes, and checks that they leave nothing behind.
func (c *cluster) stop(nodes ...*node) {
	c.t.Helper()
	for _, n := range nodes {
		p := n.process
		var replicas []*replica
		for _, g := range c.groups {
			own := g.node(n.id)
			replicas, own.replica = append(replicas, own.replica), nil
		}
		c.network.route(n.id, "")
		p.syncing.open()
		for _, r := range replicas {
			r.machine.writing.open()
		}
		closed := make(chan error, 1)
		go func() { closed <- p.close() }()
		select {
		case err := <-closed:
			if err != nil && !p.badDisk.Load() {
				c.t.Errorf("closing node %d: %v", n.id, err)
			}
		case <-time.After(waitLimit):
			c.t.Errorf("Close of node %d did not return", n.id)
			continue
		}
		if !eventually(n.portIsFree) {
			c.t.Errorf("node %d did not release its port", n.id)
		}
		for _, r := range replicas {
			if !eventually(func() bool { return r.barriers.Load() <= 0 }) {
				c.t.Errorf("node %d closed, and left a read barrier unanswered", n.id)
			}
			if !eventually(func() bool { return r.machine.views.Load() == 0 }) {
				c.t.Errorf("node %d closed, and left a view unreleased", n.id)
			}
		}
	}
}

func (n *node) portIsFree() bool {
	l, err := net.Listen("tcp", n.listen)
	return err == nil && l.Close() == nil
}
