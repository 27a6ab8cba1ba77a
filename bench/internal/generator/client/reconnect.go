package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// maxDials keeps a burst of new connections within a node's accept queue. TCP takes a second to retry one beyond it.
const maxDials = 256

// dialQueue holds the connections that need a link to the leader. Those with requests go first, so that no request waits
// for idle connections to be dialled.
type dialQueue struct{ urgent, idle []*connection }

// push also moves up a connection that has got a request while it waited.
func (q *dialQueue) push(conn *connection) {
	switch {
	case conn.first != nil && !conn.urgent:
		conn.urgent, q.urgent = true, append(q.urgent, conn)
	case !conn.toDial:
		q.idle = append(q.idle, conn)
	}
	conn.toDial = true
}

// pop returns nil if the queue is empty.
func (q *dialQueue) pop() *connection {
	for _, list := range []*[]*connection{&q.urgent, &q.idle} {
		for len(*list) > 0 {
			conn := (*list)[0]
			if *list = (*list)[1:]; conn.toDial {
				conn.toDial, conn.urgent = false, false
				return conn
			}
		}
	}
	return nil
}

// redial has a connection given a link to the leader.
func (c *Client) redial(conn *connection) {
	if conn.dialing || c.ctx.Err() != nil {
		return
	}
	if c.toDial.push(conn); c.dialers < maxDials {
		c.dialers++
		c.workers.Go(c.dialQueued)
	}
}

var errMoved = errors.New("another node leads")

// dialQueued works until the queue is empty. It closes each old link before it opens the new one, so that a failover
// takes no more open files than the time before it.
func (c *Client) dialQueued() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn := c.toDial.pop(); conn != nil && c.ctx.Err() == nil; conn = c.toDial.pop() {
		if c.leader == nil || c.leads(conn.link) {
			continue // the leader changed again, which resumes every connection
		}
		old, ctx := conn.link, c.dials
		l := &link{client: c, node: c.leader.node, address: c.leader.address, owner: conn, closed: make(chan struct{})}
		conn.link, conn.dialing = nil, true
		c.mu.Unlock()
		if old != nil {
			old.socket.Close(errMoved)
			<-old.closed
		}
		err := c.dial(ctx, l)
		c.mu.Lock()
		if conn.dialing = false; c.opened(l, err) {
			conn.link = l
			c.resume(conn)
		} else {
			c.stall(conn)
		}
	}
	c.dialers--
}

// resume sends a connection's requests to a leader that has none of them. It first opens the link and the session, if
// those are missing.
func (c *Client) resume(conn *connection) {
	switch conn.stalled = false; {
	case c.leader == nil: // all are resumed once there is one
	case !c.leads(conn.link):
		c.redial(conn)
	case conn.session == 0:
		conn.link.send(backends.Request{Op: wire.Open, ID: c.baseID() | openBit | uint64(conn.number)})
	default:
		for r := conn.first; r != nil; r = r.next {
			c.attempt(r)
		}
		c.flush()
	}
}

// stall has a connection resumed once the leader has said again that it leads.
func (c *Client) stall(conn *connection) {
	if !conn.stalled {
		conn.stalled, c.stalled = true, append(c.stalled, conn)
	}
}

// AwaitOpen returns once every connection is open to the leader and has its session. It gives up when the number of
// those has not grown for the timeout.
func (c *Client) AwaitOpen(ctx context.Context, timeout time.Duration) error {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.awaited = false
	}()
	for most, grew := 0, time.Now(); ; {
		c.mu.Lock()
		c.awaited = true
		open, cause := 0, cmp.Or(c.dialErr, errors.New("no leader answered"))
		for i := range c.pool.all {
			if conn := &c.pool.all[i]; c.leads(conn.link) && conn.session != 0 {
				open++
			}
		}
		c.mu.Unlock()
		switch {
		case open == len(c.pool.all):
			return nil
		case open > most:
			most, grew = open, time.Now()
		case time.Since(grew) > timeout:
			return fmt.Errorf("only %d of %d connections opened, and no more within %s: %w", open, len(c.pool.all), timeout, cause)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(tick):
		}
	}
}
