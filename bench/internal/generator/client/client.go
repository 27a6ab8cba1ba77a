// Package client talks to a cluster of nodes: it finds the leader, spreads requests over connections that each have a
// session, and sends requests again when it must. It is the same for every backend.
package client

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/generator/inflight"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/eventloop"
)

// Config describes a client.
type Config struct {
	Number      uint16 // unique in a trial; request ids start at wire.FirstID(Number)
	Token       string
	Nodes       map[backends.NodeID]string
	Connections int // to the leader; at least one
	InFlight    int // the most requests that the load keeps unfinished, which are shared out evenly
	RetryAfter  time.Duration
	Seed        uint64

	Groups   int                   // 0 means 1
	TLS      *backends.Credentials // nil for none
	ReadsAny bool                  // reads go to each connection's replica, and not to the leader
	// RoundTrips says how far each node is from this client, for ReadsAny. The connections are spread evenly over the
	// nearest nodes. It may name nodes that are yet to be added. A node that it leaves out counts as 0.
	RoundTrips map[backends.NodeID]time.Duration
}

// request is one that has not been answered.
type request struct {
	id      uint64
	frame   []byte
	write   bool
	session uint32 // of its attempts
	doubt   int    // attempts that were not refused

	conn       *connection // it never moves, since only that session knows of its earlier attempts
	prev, next *request    // on that connection
}

// Client is a backends.Target.
type Client struct {
	cfg     Config
	deliver func([]backends.Reply)
	loop    *eventloop.Loop
	inbox   inbox // belongs to the loop's goroutine
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	random  *rand.Rand
	links   map[backends.NodeID]*link // one to each node that was asked who leads
	leader  *link                     // nil while it is not known
	former  *link                     // the leader before, until it admits that it leads no more
	term    uint64
	quiet   time.Duration // for how long the leader has answered nothing while requests waited
	probes  uint64
	awaited bool // AwaitOpen is waiting, which counts as a request that waits

	toDial    dialQueue
	dialers   int             // goroutines that work on toDial
	dials     context.Context // of connections to the current leader
	stopDials context.CancelFunc
	dialErr   error // the latest

	pool      pool
	holders   map[uint32]*connection // the last to be given each session
	pending   *inflight.Table[request]
	later     []uint64      // requests to send on the next tick
	stalled   []*connection // to resume when the leader next answers an Ask
	unflushed []*connection
	out       []byte
	retries   int64
}

// New returns a Client that passes replies to deliver.
func New(cfg Config, deliver func([]backends.Reply)) (*Client, error) {
	if cfg.Connections < 1 || cfg.Connections > wire.MaxConnections {
		return nil, fmt.Errorf("a client has from 1 to %d connections, not %d", wire.MaxConnections, cfg.Connections)
	}
	loop, err := eventloop.New(func() {})
	if err != nil {
		return nil, err
	}
	cfg.Nodes = maps.Clone(cfg.Nodes)
	c := &Client{
		cfg: cfg, deliver: deliver, loop: loop, links: map[backends.NodeID]*link{},
		random:  rand.New(rand.NewPCG(cfg.Seed, uint64(cfg.Number))),
		pool:    newPool(cfg.Connections, cfg.InFlight),
		holders: map[uint32]*connection{},
		pending: inflight.New[request](wire.FirstID(cfg.Number)),
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.dials, c.stopDials = context.WithCancel(c.ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if nodes := c.shuffled(); len(nodes) > 0 {
		c.ask(nodes[0])
	}
	c.workers.Go(c.watch)
	return c, nil
}

// SetNodes replaces the directory of nodes, as a change in DNS would. Who leads is still for the nodes to say.
func (c *Client) SetNodes(nodes map[backends.NodeID]string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cfg.Nodes = maps.Clone(nodes)
}

// SetBulk says whether new requests all go on one connection. Loading a large store is many times as fast that way.
func (c *Client) SetBulk(on bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pool.bulk = on
}

// Send implements backends.Target.
func (c *Client) Send(reqs []backends.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range reqs {
		id, r := c.pending.Add()
		*r = request{id: id, frame: wire.AppendRequest(r.frame[:0], &reqs[i]), write: wire.IsWrite(reqs[i].Op)}
		c.pool.assign(r)
		c.attempt(r)
	}
	c.flush()
}

// attempt adds a request to its connection's next write, if that is open to the leader. Otherwise the request goes with
// the connection's others once it is.
func (c *Client) attempt(r *request) {
	conn := r.conn
	if !c.leads(conn.link) || conn.session == 0 {
		if conn.toDial {
			c.toDial.push(conn)
		}
		return
	}
	gap := r.id - conn.first.id
	switch {
	case !r.write:
		gap = 0
	case r.doubt > 0 && r.session != conn.session:
		return // its session is gone, and with it the guard against a second effect
	case gap >= wire.MaxGap:
		c.later = append(c.later, r.id)
		return
	}
	if r.session != 0 {
		c.retries++
	}
	r.session = conn.session
	r.doubt++
	wire.Stamp(r.frame, conn.session, uint32(gap))
	if len(conn.batch) == 0 {
		c.unflushed = append(c.unflushed, conn)
	}
	conn.batch = append(conn.batch, r)
}

// flush gives each connection's attempts to its socket in one write, or in several if they are large.
func (c *Client) flush() {
	const writeBytes = 256 << 10
	for _, conn := range c.unflushed {
		for rest := conn.batch; len(rest) > 0; {
			n := 0
			for c.out = c.out[:0]; n < len(rest) && len(c.out) < writeBytes; n++ {
				c.out = append(c.out, rest[n].frame...)
			}
			if conn.link.socket.Send(c.out) != nil {
				for _, r := range rest[:n] { // none of it was written
					r.doubt--
					c.later = append(c.later, r.id)
				}
			}
			rest = rest[n:]
		}
		conn.batch = conn.batch[:0]
	}
	c.unflushed = c.unflushed[:0]
}

func (c *Client) finish(r *request) {
	c.pool.release(r)
	c.pending.Remove(r.id)
}

// These bits mark the ids that are outside the sequence of requests.
const (
	probeBit = 1 << 47
	openBit  = 1 << 46 // the bits below it number the connection
)

// baseID is the client's number with nothing else set.
func (c *Client) baseID() uint64 { return wire.FirstID(c.cfg.Number) - 1 }

// Probe sends a read to a node that still takes itself for the leader, if there is one. It is never sent again, and
// only an answer is delivered. All other requests follow the new leader at once, so without probes a deposed leader's
// stale read could not be seen.
func (c *Client) Probe(key []byte) (id uint64, sent bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.former == nil {
		return 0, false
	}
	c.probes++
	id = c.baseID() | probeBit | c.probes
	c.former.send(backends.Request{ID: id, Op: backends.Get, Key: key})
	return id, true
}

// ProbeGroup is Probe for a key of one group.
func (c *Client) ProbeGroup(_ int, key []byte) (id uint64, sent bool) { return c.Probe(key) }

// Abandon implements backends.Target.
func (c *Client) Abandon(id uint64) backends.Outcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.pending.Get(id)
	if r == nil {
		return backends.Unknown // its reply is on the way to deliver
	}
	c.finish(r)
	return r.outcome()
}

func (r *request) outcome() backends.Outcome {
	if r.write && r.doubt > 0 {
		return backends.Unknown
	}
	return backends.Failed
}

// Retries returns how many attempts were not a request's first.
func (c *Client) Retries() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.retries
}

// Close implements backends.Target.
func (c *Client) Close() error {
	c.mu.Lock() // no worker starts from here on
	c.stop()
	c.mu.Unlock()
	c.workers.Wait()
	c.loop.Close()
	return nil
}
