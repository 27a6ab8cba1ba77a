package client

import (
	"cmp"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// peer is a node as the client knows it. The client's lock guards the fields.
type peer struct {
	id      backends.NodeID
	address string
	listed  bool // the directory names it

	links   []link // of each connection
	toDial  dialQueue
	dialers int     // goroutines that work on toDial
	stalled []*link // to dial again once the node has answered an Ask

	asked bool              // and has not answered yet
	views []wire.Leadership // what it said of each group; nil until it has answered on its present socket
	leads int               // groups whose requests go to it

	health
}

// first returns the link of connection 0, which is also for asking who leads and for probes.
func (p *peer) first() *link { return &p.links[0] }

// peer returns nil for a node that the directory has never named.
func (c *Client) peer(id backends.NodeID) *peer {
	if i := slices.IndexFunc(c.peers, func(p *peer) bool { return p.id == id }); i >= 0 {
		return c.peers[i]
	}
	return nil
}

// SetNodes replaces the directory of nodes and Config.RoundTrips, as a change in DNS would. Who leads is still for the
// nodes to say.
func (c *Client) SetNodes(nodes map[backends.NodeID]string, roundTrips map[backends.NodeID]time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cfg.RoundTrips = roundTrips
	for _, p := range c.setNodes(nodes) {
		p.avoided = true // until it has caught up and answers a read
	}
	c.assignReplicas()
}

func (c *Client) setNodes(nodes map[backends.NodeID]string) (added []*peer) {
	for id := range nodes {
		if c.peer(id) != nil {
			continue
		}
		p := &peer{id: id, links: make([]link, len(c.pool.all))}
		for i := range p.links {
			p.links[i] = link{conn: &c.pool.all[i], peer: p}
		}
		c.peers, added = append(c.peers, p), append(added, p)
	}
	slices.SortFunc(c.peers, func(a, b *peer) int { return cmp.Compare(a.id, b.id) })
	for _, p := range c.peers {
		address, listed := nodes[p.id]
		p.address, p.listed = cmp.Or(address, p.address), listed
	}
	return added
}

// ask sends a node the question who leads, unless it still owes the answer.
func (c *Client) ask(p *peer) {
	switch l := p.first(); {
	case p.asked:
	case l.socket != nil:
		p.asked = true
		l.socket.send(backends.Request{Op: wire.Ask})
	case p.listed && c.ctx.Err() == nil:
		p.asked = true
		c.workers.Go(func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.dial(l) {
				l.socket.send(backends.Request{Op: wire.Ask})
			} else {
				c.lost(p)
			}
		})
	}
}

// lost notes that a node's first link has broken, or did not open.
func (c *Client) lost(p *peer) {
	if p.views != nil {
		for i := range c.groups {
			c.groups[i].refusedBy(p)
		}
	}
	p.asked, p.views, p.checking = false, nil, false
	c.avoid(p, true)
}
