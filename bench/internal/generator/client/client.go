// Package client talks to a cluster of nodes: it finds the leader, keeps a session, and sends requests again when it
// must. It is the same for every backend.
package client

import (
	"context"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/generator/inflight"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// Config describes a client.
type Config struct {
	Number     uint16 // unique in a trial; request ids start at wire.FirstID(Number)
	Token      string
	Nodes      map[backends.NodeID]string
	RetryAfter time.Duration
	Seed       uint64
}

// request is one that has not been answered.
type request struct {
	frame   []byte
	write   bool
	session uint32 // of its attempts
	doubt   int    // attempts that were not refused
}

// Client is a backends.Target.
type Client struct {
	cfg     Config
	deliver func([]backends.Reply)
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	random  *rand.Rand
	links   map[backends.NodeID]*link
	leader  *link // nil while it is not known
	former  *link // the leader before, until it admits that it leads no more
	probes  uint64
	term    uint64
	session uint32 // 0 until one is open
	pending *inflight.Table[request]
	later   []uint64      // to send on the next tick
	quiet   time.Duration // for how long the leader has answered nothing while requests waited
	retries int64
	out     []byte
	batch   []uint64 // the requests in out
}

// New returns a Client that passes replies to deliver.
func New(cfg Config, deliver func([]backends.Reply)) *Client {
	cfg.Nodes = maps.Clone(cfg.Nodes)
	c := &Client{
		cfg: cfg, deliver: deliver, links: map[backends.NodeID]*link{},
		random:  rand.New(rand.NewPCG(cfg.Seed, uint64(cfg.Number))),
		pending: inflight.New[request](wire.FirstID(cfg.Number)),
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.mu.Lock()
	defer c.mu.Unlock()
	if nodes := c.shuffled(); len(nodes) > 0 {
		c.ask(nodes[0])
	}
	c.workers.Go(c.watch)
	return c
}

// SetNodes replaces the directory of nodes, as a change in DNS would. Who leads is still for the nodes to say.
func (c *Client) SetNodes(nodes map[backends.NodeID]string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cfg.Nodes = maps.Clone(nodes)
}

// Send implements backends.Target.
func (c *Client) Send(reqs []backends.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range reqs {
		id, r := c.pending.Add()
		*r = request{frame: wire.AppendRequest(r.frame[:0], &reqs[i]), write: wire.IsWrite(reqs[i].Op)}
		c.attempt(id, r)
	}
	c.flush()
}

// attempt adds a request to the next write, if there is a leader to write to. Otherwise it goes with all the others
// once there is one.
func (c *Client) attempt(id uint64, r *request) {
	if c.leader == nil || c.session == 0 {
		return
	}
	gap := id - c.pending.Low()
	switch {
	case !r.write:
		gap = 0
	case r.doubt > 0 && r.session != c.session:
		return // its session is gone, and with it the guard against a second effect
	case gap >= wire.MaxGap:
		c.later = append(c.later, id)
		return
	}
	if r.session != 0 {
		c.retries++
	}
	r.session = c.session
	r.doubt++
	wire.Stamp(r.frame, c.session, uint32(gap))
	c.out, c.batch = append(c.out, r.frame...), append(c.batch, id)
	if len(c.out) >= 256<<10 {
		c.flush()
	}
}

func (c *Client) flush() {
	if len(c.batch) > 0 && c.leader.sender.Send(c.out) != nil {
		for _, id := range c.batch { // none of it was written
			c.pending.Get(id).doubt--
		}
		c.later = append(c.later, c.batch...)
	}
	c.out, c.batch = c.out[:0], c.batch[:0]
}

// resume sends everything to a leader that has none of it, after opening a session if there is none.
func (c *Client) resume() {
	c.later = c.later[:0]
	if c.session == 0 {
		c.leader.send(backends.Request{Op: wire.Open, ID: c.openID()})
		return
	}
	for id, r := range c.pending.All() {
		c.attempt(id, r)
	}
	c.flush()
}

// openID belongs to this client and to none of its requests.
func (c *Client) openID() uint64 { return wire.FirstID(c.cfg.Number) - 1 }

// probeBit marks the ids of probes, which are outside the sequence of requests.
const probeBit = 1 << 47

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
	id = c.openID() | probeBit | c.probes
	c.former.send(backends.Request{ID: id, Op: backends.Get, Key: key})
	return id, true
}

// Abandon implements backends.Target.
func (c *Client) Abandon(id uint64) backends.Outcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.pending.Get(id)
	if r == nil {
		return backends.Unknown // its reply is on the way to deliver
	}
	c.pending.Remove(id)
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
	c.stop()
	c.workers.Wait()
	return nil
}
