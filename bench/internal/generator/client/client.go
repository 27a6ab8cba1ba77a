// Package client talks to a cluster of nodes: it finds the leader of each group, spreads requests over connections that
// each have a session, and sends requests again when it must. It is the same for every backend.
package client

import (
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/generator/inflight"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/eventloop"
)

// Config describes a client.
type Config struct {
	Number      uint16 // unique in a trial; it names the sessions, and request ids start at wire.FirstID(Number)
	Token       string
	Nodes       map[backends.NodeID]string
	Connections int // at least one; each has a socket to every node that it needs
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
	id    uint64
	frame []byte
	write bool
	tried bool
	doubt int // attempts that were not refused

	conn    *connection // it never moves, since only that session knows of its earlier attempts
	group   *group
	replica *peer   // the node that it is read at; nil if it is for the group's leader
	socket  *socket // of its latest attempt; nil if it waits to be sent
	places  [2]place
}

// Client is a backends.Target.
type Client struct {
	cfg     Config
	tls     *tls.Config // nil for none
	deliver func([]backends.Reply)
	loop    *eventloop.Loop
	inbox   inbox       // belongs to the loop's goroutine
	corked  atomic.Bool // Send leaves the writing to the end of the loop's round
	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	random  *rand.Rand
	peers   []*peer // every node that the directory has named, by id
	groups  []group
	ticks   int
	probes  uint64
	awaited bool  // AwaitOpen is waiting, which counts as a request that waits
	linkErr error // why the latest socket did not open

	pool      pool
	pending   *inflight.Table[request]
	later     []uint64 // requests to send on the next tick
	unflushed []*socket
	out       []byte
	retries   int64
}

// New returns a Client that passes replies to deliver.
func New(cfg Config, deliver func([]backends.Reply)) (_ *Client, err error) {
	if cfg.Connections < 1 || cfg.Connections > wire.MaxConnections {
		return nil, fmt.Errorf("a client has from 1 to %d connections, not %d", wire.MaxConnections, cfg.Connections)
	}
	c := &Client{
		cfg: cfg, deliver: deliver, groups: make([]group, max(1, cfg.Groups)),
		random:  rand.New(rand.NewPCG(cfg.Seed, uint64(cfg.Number))),
		pool:    newPool(cfg.Connections, cfg.InFlight),
		pending: inflight.New[request](wire.FirstID(cfg.Number)),
	}
	for number := range c.groups {
		c.groups[number].number = number
	}
	if cfg.TLS != nil {
		if c.tls, err = cfg.TLS.TLSConfig(); err != nil {
			return nil, err
		}
	}
	if c.loop, err = eventloop.New(c.endRound); err != nil {
		return nil, err
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setNodes(cfg.Nodes)
	c.assignReplicas()
	if len(c.peers) > 0 {
		c.ask(c.peers[c.random.IntN(len(c.peers))])
	}
	c.workers.Go(c.watch)
	return c, nil
}

// SetBulk says whether new requests all go on one connection, and to the leaders. Loading a large store is many times
// as fast that way.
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
		req := &reqs[i]
		id, r := c.pending.Add()
		*r = request{id: id, frame: wire.AppendRequest(r.frame[:0], req), write: wire.IsWrite(req.Op), group: &c.groups[req.Group]}
		c.pool.assign(r)
		if r.write || c.pool.bulk {
			c.direct(r, nil)
		} else {
			c.direct(r, r.conn.replicaOf(r.group))
		}
		c.attempt(r)
	}
	if !c.corked.Load() {
		c.flush()
	}
}

// direct says where a request is to go: to a replica, or with nil to its group's leader.
func (c *Client) direct(r *request, replica *peer) {
	if r.replica = replica; replica != nil {
		replica.reads++
	} else if r.group.waiting++; len(c.groups) > 1 {
		r.group.requests.push(r, inGroup)
	}
}

// withdraw undoes direct.
func (c *Client) withdraw(r *request) {
	if r.replica != nil {
		r.replica.reads--
	} else if r.group.waiting--; len(c.groups) > 1 {
		r.group.requests.remove(r, inGroup)
	}
}

// low returns an id below which no write of a request's session to its group is unfinished. The oldest request of its
// connection is such a bound, and so is that of its group. With both, a stuck request holds up no other group.
func (r *request) low() uint64 {
	if oldest := r.group.requests.first; oldest != nil {
		return max(oldest.id, r.conn.requests.first.id)
	}
	return r.conn.requests.first.id
}

// link returns the link that a request must take, or nil while its group has no leader.
func (r *request) link() *link {
	to := r.replica
	if to == nil {
		if to = r.group.leader; to == nil {
			return nil
		}
	}
	return &to.links[r.conn.number]
}

// attempt adds a request to the next write on its link, if that is open. Otherwise the request goes once it is.
func (c *Client) attempt(r *request) {
	r.socket = nil
	l := r.link()
	if l == nil {
		return
	}
	s := l.socket
	if s == nil {
		c.connect(l, true)
		return
	}
	var gap uint64
	if r.write {
		if gap = r.id - r.low(); gap >= wire.MaxGap {
			c.later = append(c.later, r.id)
			return
		}
	}
	if r.tried {
		c.retries++
	}
	r.tried, r.socket = true, s
	r.doubt++
	wire.Stamp(r.frame, wire.Session(c.cfg.Number, r.conn.number), uint32(gap))
	if len(s.batch) == 0 {
		c.unflushed = append(c.unflushed, s)
	}
	s.batch = append(s.batch, r.id)
}

// flush gives each socket its attempts in one write, or in several if they are large.
func (c *Client) flush() {
	const writeBytes = 256 << 10
	for _, s := range c.unflushed {
		for rest := s.batch; len(rest) > 0; {
			n := 0
			for c.out = c.out[:0]; n < len(rest) && len(c.out) < writeBytes; n++ {
				if r := c.pending.Get(rest[n]); r != nil {
					c.out = append(c.out, r.frame...)
				}
			}
			if len(c.out) > 0 && s.conn.Send(c.out) != nil {
				c.unsent(s, rest[:n])
			}
			rest = rest[n:]
		}
		s.batch = s.batch[:0]
	}
	c.unflushed = c.unflushed[:0]
}

// unsent takes back attempts of which no byte was written.
func (c *Client) unsent(s *socket, ids []uint64) {
	for _, id := range ids {
		if r := c.pending.Get(id); r != nil {
			r.doubt--
			c.retryLater(s, r)
		}
	}
}

// retryLater follows an attempt on s that came to nothing, unless the request has gone elsewhere since.
func (c *Client) retryLater(s *socket, r *request) {
	if r.socket == s {
		r.socket, c.later = nil, append(c.later, r.id)
	}
}

// spread reports whether a connection's requests go to several nodes. The requests that follow one socket's replies
// then split up, so they wait for those of the round's other sockets. Otherwise each write would carry ever fewer.
func (c *Client) spread() bool { return len(c.groups) > 1 || c.cfg.ReadsAny }

func (c *Client) endRound() {
	if c.spread() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.flush()
	}
}

func (c *Client) finish(r *request) {
	c.withdraw(r)
	c.pool.release(r)
	c.pending.Remove(r.id)
}

// These bits mark the ids that are outside the sequence of requests.
const (
	probeBit = 1 << 47
	checkBit = 1 << 46 // a read that tries whether a replica works again
)

// baseID is the client's number with nothing else set.
func (c *Client) baseID() uint64 { return wire.FirstID(c.cfg.Number) - 1 }

// ProbeGroup sends a read to a node that still takes itself for the group's leader, if there is one. It is never sent
// again, and only an answer is delivered. All other requests follow the new leader at once, so without probes a deposed
// leader's stale read could not be seen.
func (c *Client) ProbeGroup(group int, key []byte) (id uint64, sent bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	former := c.groups[group].former
	if former == nil {
		return 0, false
	}
	c.probes++
	id = c.baseID() | probeBit | c.probes
	former.first().socket.send(backends.Request{ID: id, Op: backends.Get, Key: key, Group: group})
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
