package client

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// tick is how often a client without a working leader asks for one. It adds half of that to a failover, on average.
const tick = 5 * time.Millisecond

func (c *Client) watch() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-ticker.C:
			c.tick()
		}
	}
}

func (c *Client) tick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending.Len() > 0 || c.awaited {
		c.quiet += tick
	}
	if c.leader == nil || c.quiet > c.cfg.RetryAfter {
		// Asking sends no request again, so a leader that is only slow is not sent more work.
		for _, id := range c.shuffled() {
			if c.leader == nil || id != c.leader.node {
				c.ask(id)
			}
		}
	}
	if c.leader == nil {
		return
	}
	later := c.later
	c.later = nil
	for _, id := range later {
		if r := c.pending.Get(id); r != nil && !r.conn.stalled {
			c.attempt(r)
		}
	}
	c.flush()
	if len(c.stalled) > 0 {
		c.ask(c.leader.node) // if it has just died, thousands of dials would be in vain
	}
}

func (c *Client) shuffled() []backends.NodeID {
	ids := slices.Sorted(maps.Keys(c.cfg.Nodes))
	c.random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	return ids
}

// heardOfLeader takes a node's report of who leads. Requests move only to a node that names itself. If it names another,
// the client asks that one.
func (c *Client) heardOfLeader(from *link, leader backends.NodeID, term uint64) {
	switch {
	case leader != from.node:
		c.refusedBy(from.node, leader)
	// Terms go back in a cluster that has lost its data. It must still be reached, so that the loss is seen.
	case term > c.term, c.leader == nil && (term == c.term || c.quiet > c.cfg.RetryAfter):
		if c.leader != nil {
			c.former = c.leader
		}
		if c.former == from {
			c.former = nil
		}
		c.leader, c.term, c.quiet = from, term, 0
		c.follow()
	case from == c.leader:
		stalled := c.stalled
		c.stalled = nil
		for _, conn := range stalled {
			c.resume(conn)
		}
	}
}

// follow moves every connection to the leader, and sends it all that is unfinished.
func (c *Client) follow() {
	if first := &c.pool.all[0]; first.link != c.leader {
		c.stopDials() // they may be waiting for a node that is gone
		c.dials, c.stopDials = context.WithCancel(c.ctx)
		first.link = c.leader
	}
	c.later, c.stalled = nil, nil
	for i := range c.pool.all {
		c.resume(&c.pool.all[i])
	}
}

// refusedBy notes that a node does not lead, and which node it named instead, if any.
func (c *Client) refusedBy(node, leader backends.NodeID) {
	if c.leader != nil && c.leader.node == node {
		c.leader = nil
	}
	if c.former != nil && c.former.node == node {
		c.former = nil
	}
	if c.leader == nil && leader != 0 && leader != node {
		c.ask(leader)
	}
}
