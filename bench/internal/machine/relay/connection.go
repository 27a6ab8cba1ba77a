package relay

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
)

const (
	readSize = 64 << 10
	// maxHead bounds the search for a caller's name, which a library may put behind a whole first batch.
	maxHead = 128 << 20
)

var errReset = errors.New("the link is cut")

// carry relays one connection until both of its directions have ended.
func (n *Network) carry(near *net.TCPConn, to backends.NodeID, upstream string, caller Identifier) {
	ctx, abort := context.WithCancelCause(n.ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer abort(nil)
	hangUp := func(conn *net.TCPConn) {
		<-ctx.Done()
		if errors.Is(context.Cause(ctx), errReset) {
			_ = conn.SetLinger(0) // without it the peer still sees the connection end
		}
		conn.Close()
	}
	helpers.Go(func() { hangUp(near) })

	from, head, ok := caller.identify(near)
	if !ok {
		return
	}
	out, back := newPipe(n.link(pair{from, to}), abort), newPipe(n.link(pair{to, from}), abort)
	helpers.Go(func() { out.fill(ctx, near, head) })
	if !out.awaitOpen(ctx) {
		return
	}
	helpers.Go(func() { out.watchForReset(ctx) })
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", upstream)
	if err != nil {
		return // the node is down, which the caller learns from the connection's end
	}
	far := conn.(*net.TCPConn)
	helpers.Go(func() { hangUp(far) })
	helpers.Go(func() { back.fill(ctx, far, nil) })

	var directions sync.WaitGroup
	directions.Go(func() { out.drain(ctx, far) })
	directions.Go(func() { back.drain(ctx, near) })
	directions.Wait()
}

func (d Dialler) identify(conn *net.TCPConn) (from backends.NodeID, head []byte, ok bool) {
	from, ok = d(conn.RemoteAddr().(*net.TCPAddr).AddrPort(), conn.LocalAddr().(*net.TCPAddr).AddrPort())
	return from, nil, ok
}

// identify reads until the caller is known, and returns what it has read.
func (caller Caller) identify(conn *net.TCPConn) (from backends.NodeID, head []byte, ok bool) {
	for len(head) < maxHead {
		if from, ok = caller(head); ok {
			return from, head, true
		}
		head = slices.Grow(head, readSize)
		n, err := conn.Read(head[len(head):cap(head)])
		if err != nil {
			return 0, nil, false
		}
		head = head[:len(head)+n]
	}
	slog.Warn("a relay dropped a connection that never named its caller", "bytes", len(head))
	return 0, nil, false
}

// awaitOpen waits until a new connection can cross the link. One that its caller gives up meanwhile never arrives.
func (p *pipe) awaitOpen(ctx context.Context) bool {
	for {
		rule := p.link.setting.Load()
		if rule.Reset {
			p.reset()
			return false
		}
		if !rule.Hold {
			return true
		}
		select {
		case <-rule.replaced:
			p.reopened = time.Now().Add(p.link.setting.Load().Delay)
		case <-p.sourceEnded:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// watchForReset aborts a connection, even an idle one, once its caller's link is reset.
func (p *pipe) watchForReset(ctx context.Context) {
	for {
		rule := p.link.setting.Load()
		if rule.Reset {
			p.reset()
			return
		}
		select {
		case <-rule.replaced:
		case <-ctx.Done():
			return
		}
	}
}
