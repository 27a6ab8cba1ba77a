package client

import (
	"time"

	"github.com/raftbench/raftbench/backends"
)

// checkEvery is how many ticks pass between two questions to a replica, under Config.ReadsAny.
const checkEvery = 10

// health is how well a node answers the reads that are directed to it, under Config.ReadsAny.
type health struct {
	reads    int           // unfinished
	refused  bool          // it has refused one since it last answered one
	quiet    time.Duration // for how long it has answered none, while it had some or had refused one
	avoided  bool          // its connections read elsewhere
	checking bool          // it is avoided, and owes the answer to a read that tries it
}

// replicaOf returns where a connection reads a group's keys, or nil for the leader. A replica that knows no leader of
// the group could not answer.
func (conn *connection) replicaOf(g *group) *peer {
	if p := conn.replica; p != nil && p.views != nil && p.views[g.number].Leader != 0 {
		return p
	}
	return nil
}

// nearest returns the nodes with the shortest round trip among those that pass a test.
func (c *Client) nearest(test func(*peer) bool) (nearest []*peer) {
	var least time.Duration
	for _, p := range c.peers {
		switch trip := c.cfg.RoundTrips[p.id]; {
		case !p.listed || !test(p):
		case nearest == nil || trip < least:
			nearest, least = []*peer{p}, trip
		case trip == least:
			nearest = append(nearest, p)
		}
	}
	return nearest
}

// assignReplicas spreads the connections over the nearest nodes. Those of an avoided node go to the nearest of the
// others, and the rest stay where they are. If all nodes are avoided, reads go to the leaders.
func (c *Client) assignReplicas() {
	if !c.cfg.ReadsAny {
		return
	}
	homes, spares := c.nearest(func(*peer) bool { return true }), c.nearest(func(p *peer) bool { return !p.avoided })
	for i := range c.pool.all {
		var to *peer
		if turn := int(c.cfg.Number) + i; len(spares) > 0 {
			if to = homes[turn%len(homes)]; to.avoided {
				to = spares[turn/len(homes)%len(spares)]
			}
		}
		if conn := &c.pool.all[i]; conn.replica != to {
			c.move(conn, to)
		}
	}
	c.flush()
}

// move gives a connection another replica, and sends that the reads which the last one has not answered.
func (c *Client) move(conn *connection, to *peer) {
	conn.replica = to
	for r := conn.requests.first; r != nil; r = r.places[inConnection].next {
		if r.replica != nil {
			c.redirect(r, conn.replicaOf(r.group))
		}
	}
	if to != nil {
		c.connect(&to.links[conn.number], false)
	}
}

func (c *Client) redirect(r *request, replica *peer) {
	c.withdraw(r)
	c.direct(r, replica)
	c.attempt(r)
}

// avoid moves a node's connections away, or back.
func (c *Client) avoid(p *peer, avoided bool) {
	if p.avoided != avoided {
		p.avoided, p.refused, p.quiet = avoided, false, 0
		c.assignReplicas()
	}
}

// watchReplicas avoids the nodes that have stopped answering reads, and tries the avoided ones.
func (c *Client) watchReplicas() {
	var farthest time.Duration
	for _, p := range c.peers {
		farthest = max(farthest, c.cfg.RoundTrips[p.id])
	}
	for _, p := range c.peers {
		if p.reads > 0 || p.refused {
			p.quiet += tick
		}
		// A read takes a round trip to the replica, one from there to the leader, and one from there to a majority. No
		// two nodes are farther apart than by way of this client.
		if p.quiet > c.cfg.RetryAfter+2*c.cfg.RoundTrips[p.id]+3*farthest {
			c.avoid(p, true)
		}
		if p.listed && c.ticks%checkEvery == 1 {
			c.check(p)
		}
	}
}

// check renews what a node says of the groups. If it is avoided, it is also sent a read, of each group in turn.
func (c *Client) check(p *peer) {
	if s := p.first().socket; s != nil && p.avoided && !p.checking {
		p.checking = true
		s.send(backends.Request{ID: c.baseID() | checkBit, Op: backends.Get, Group: c.ticks / checkEvery % len(c.groups)})
	}
	c.ask(p)
}
