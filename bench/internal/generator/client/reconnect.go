package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// maxDials keeps a burst of new connections within a node's accept queue. TCP takes a second to retry one beyond it.
// It holds for each node, so that dials to one that hangs keep none to the others waiting.
const maxDials = 256

// dialQueue holds the links to one node that need a socket. Those with requests go first, so that no request waits for
// idle connections to be dialled.
type dialQueue struct{ urgent, idle []*link }

// push also moves up a link that has got a request while it waited.
func (q *dialQueue) push(l *link, urgent bool) {
	switch {
	case urgent && !l.urgent:
		l.urgent, q.urgent = true, append(q.urgent, l)
	case !l.toDial:
		q.idle = append(q.idle, l)
	}
	l.toDial = true
}

// pop returns nil if the queue is empty.
func (q *dialQueue) pop() *link {
	for _, list := range []*[]*link{&q.urgent, &q.idle} {
		for len(*list) > 0 {
			l := (*list)[0]
			if *list = (*list)[1:]; l.toDial {
				l.toDial, l.urgent = false, false
				return l
			}
		}
	}
	return nil
}

// connect has a link given a socket, unless it has one or is about to.
func (c *Client) connect(l *link, urgent bool) {
	switch p := l.peer; {
	case l.socket != nil || l.dialing || l.stalled || c.ctx.Err() != nil:
	case l == p.first():
		c.ask(p)
	case l.toDial || p.dialers == maxDials:
		p.toDial.push(l, urgent)
	default:
		p.toDial.push(l, urgent)
		p.dialers++
		c.workers.Go(func() { c.dialQueued(p) })
	}
}

// dialQueued works until a node's queue is empty.
func (c *Client) dialQueued(p *peer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for l := p.toDial.pop(); l != nil && c.ctx.Err() == nil; l = p.toDial.pop() {
		if l.needed() && !c.dial(l) { // one that is needed again later is queued again
			c.stall(l)
		}
	}
	p.dialers--
}

var errMoved = errors.New("the connection needs this node no more")

// takeSpareSockets returns the sockets that a connection no longer needs. They are closed before it opens another, so
// that a failover takes no more open files than the time before it. Connection 0 keeps all, for asking who leads.
func (c *Client) takeSpareSockets(conn *connection) (spare []*socket) {
	for _, p := range c.peers {
		if l := &p.links[conn.number]; l.socket != nil && l != p.first() && !l.needed() {
			spare, l.socket = append(spare, l.socket), nil
		}
	}
	return spare
}

// stall has a link dialled again once its node has shown that it is alive.
func (c *Client) stall(l *link) {
	if !l.stalled {
		l.stalled, l.peer.stalled = true, append(l.peer.stalled, l)
	}
}

func (c *Client) unstall(p *peer) {
	for _, l := range p.stalled {
		if l.stalled = false; l.needed() {
			c.connect(l, l.conn.requests.first != nil)
		}
	}
	p.stalled = nil
}

// AwaitOpen returns once every group has a leader, and every connection is open to each node that it needs. It gives up
// when neither has come nearer for the timeout.
func (c *Client) AwaitOpen(ctx context.Context, timeout time.Duration) error {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.awaited = false
		// This wait was no silence of a leader. A group that is sent nothing would otherwise be sought for ever.
		for i := range c.groups {
			if g := &c.groups[i]; g.leader != nil && g.waiting == 0 {
				g.quiet = 0
			}
		}
	}()
	for most, grew := 0, time.Now(); ; {
		c.mu.Lock()
		c.awaited = true
		led, open := c.countOpen()
		cause := cmp.Or(c.linkErr, errors.New("no leader answered"))
		c.mu.Unlock()
		switch {
		case led == len(c.groups) && open == len(c.pool.all):
			return nil
		case led+open > most:
			most, grew = led+open, time.Now()
		case time.Since(grew) <= timeout:
		case led > 0 && led < len(c.groups):
			return fmt.Errorf("only %d of %d groups have a leader, and no more within %s", led, len(c.groups), timeout)
		default:
			return fmt.Errorf("only %d of %d connections opened, and no more within %s: %w", open, len(c.pool.all), timeout, cause)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(tick):
		}
	}
}

// countOpen returns how many groups have a leader, and how many connections have all their links.
func (c *Client) countOpen() (led, open int) {
	for _, p := range c.peers {
		led += p.leads
	}
	for i := 0; led > 0 && i < len(c.pool.all); i++ {
		if !slices.ContainsFunc(c.peers, func(p *peer) bool { return p.links[i].needed() && (!p.links[i].open() || p.views == nil) }) {
			open++
		}
	}
	return led, open
}
