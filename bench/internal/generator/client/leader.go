package client

import (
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
	if c.pending.Len() > 0 {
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
	if c.leader == nil || len(c.later) == 0 {
		return
	}
	if c.session == 0 {
		c.resume()
		return
	}
	ids := c.later
	c.later = nil
	for _, id := range ids {
		if r := c.pending.Get(id); r != nil {
			c.attempt(id, r)
		}
	}
	c.flush()
}

func (c *Client) shuffled() []backends.NodeID {
	ids := slices.Sorted(maps.Keys(c.cfg.Nodes))
	c.random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	return ids
}

// heardOfLeader takes a node's word on who leads. Only a node's word about itself moves the requests; what it says
// of another makes the client ask that one.
func (c *Client) heardOfLeader(from *link, leader backends.NodeID, term uint64) {
	switch {
	case leader != from.node:
		c.refusedBy(from, leader)
	case term > c.term, term == c.term && c.leader == nil:
		if c.leader != nil {
			c.former = c.leader
		}
		if c.former == from {
			c.former = nil
		}
		c.leader, c.term, c.quiet = from, term, 0
		c.resume()
	}
}

func (c *Client) refusedBy(from *link, leader backends.NodeID) {
	if c.leader == from {
		c.leader = nil
	}
	if c.former == from {
		c.former = nil
	}
	if c.leader == nil && leader != 0 && leader != from.node {
		c.ask(leader)
	}
}
