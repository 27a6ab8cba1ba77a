package client

import (
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// tick is how often a client without a working leader asks for one. It adds half of that to a failover, on average.
const tick = 5 * time.Millisecond

// group is a Raft group as the client knows it.
type group struct {
	number   int
	leader   *peer // nil while it is not known
	former   *peer // the leader before, until it admits that it leads no more
	term     uint64
	waiting  int           // the unfinished requests that are for the leader
	requests list          // those, unless this is the only group
	quiet    time.Duration // for how long the leader has answered none of them
}

func (g *group) setLeader(p *peer) {
	if g.leader != nil {
		g.leader.leads--
	}
	if g.leader = p; p != nil {
		p.leads++
	}
}

// refusedBy notes that a node does not lead the group.
func (g *group) refusedBy(p *peer) {
	if g.leader == p {
		g.setLeader(nil)
	}
	if g.former == p {
		g.former = nil
	}
}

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
	c.ticks++
	c.seekLeaders()
	if c.cfg.ReadsAny {
		c.watchReplicas()
	}
	later := c.later
	c.later = nil
	for _, id := range later {
		if r := c.pending.Get(id); r != nil && r.socket == nil {
			c.attempt(r)
		}
	}
	if len(later) > 0 {
		c.flush()
	}
	for _, p := range c.peers {
		if len(p.stalled) > 0 && (p.leads > 0 || c.cfg.ReadsAny && !p.avoided) {
			c.ask(p) // if it has just died, thousands of dials would be in vain
		}
	}
}

// seekLeaders asks the nodes who leads, if any group has no leader or a silent one. Asking sends no request again, so a
// leader that is only slow is not sent more work.
func (c *Client) seekLeaders() {
	var seeking bool
	var spared *peer // the leader of all the groups that are sought for, if they have the same
	for i := range c.groups {
		g := &c.groups[i]
		if g.waiting > 0 || c.awaited {
			g.quiet += tick
		}
		switch {
		case g.leader != nil && g.quiet <= c.cfg.RetryAfter:
		case !seeking:
			seeking, spared = true, g.leader
		case spared != g.leader:
			spared = nil
		}
	}
	if !seeking {
		return
	}
	for _, i := range c.random.Perm(len(c.peers)) {
		if p := c.peers[i]; p.listed && p != spared {
			c.ask(p)
		}
	}
}

// heard takes a node's report of who leads. An answer to Ask also confirms all that the node said before.
func (c *Client) heard(p *peer, reply *wire.Reply) error {
	news, err := wire.DecodeLeaderships(reply.Body, len(c.groups))
	if err != nil {
		return err
	}
	if p.views == nil {
		p.views = make([]wire.Leadership, len(c.groups))
	}
	if reply.Status == wire.Leaders {
		p.asked = false
		c.unstall(p)
	}
	for _, view := range news {
		p.views[view.Group] = view
		if g := &c.groups[view.Group]; view.Leader == p.id {
			c.claimed(g, p, view.Term)
		} else {
			c.redirected(g, p, view.Leader)
		}
	}
	for i := 0; reply.Status == wire.Leaders && i < len(p.views); i++ {
		if view := &p.views[i]; view.Leader == p.id {
			c.claimed(&c.groups[i], p, view.Term)
		}
	}
	c.flush()
	return nil
}

// claimed moves a group's requests to a node that says that it leads, unless a later leader is known. Terms go back in
// a cluster that has lost its data. It must still be reached, so that the loss is seen.
func (c *Client) claimed(g *group, p *peer, term uint64) {
	if believed := term > g.term || g.leader == nil && (term == g.term || g.quiet > c.cfg.RetryAfter); !believed {
		return
	}
	if g.leader != nil {
		g.former = g.leader
	}
	if g.former == p {
		g.former = nil
	}
	g.setLeader(p)
	g.term, g.quiet = term, 0
	c.resend(g)
	for i := 0; p.leads == 1 && i < len(p.links); i++ {
		c.connect(&p.links[i], false)
	}
}

// resend attempts all requests that are for a group's leader, oldest first.
func (c *Client) resend(g *group) {
	for r := g.requests.first; r != nil; r = r.places[inGroup].next {
		c.attempt(r)
	}
	if len(c.groups) > 1 {
		return
	}
	for _, r := range c.pending.All() {
		if r.replica == nil {
			c.attempt(r)
		}
	}
}

// redirected notes that a node does not lead a group. Requests move only to a node that names itself, so the client
// asks the one that it named instead, if any.
func (c *Client) redirected(g *group, p *peer, leader backends.NodeID) {
	if g.refusedBy(p); g.leader != nil || leader == p.id {
		return
	}
	if named := c.peer(leader); named != nil {
		c.ask(named)
	}
}
