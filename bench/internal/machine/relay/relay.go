// Package relay shapes the links between nodes without privileges. A relay is one port in front of one listener; it
// finds out who is calling, and then treats the bytes of each direction by the rule for that ordered pair of nodes.
package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// ClientsIn stands for the load generators of one region in a rule. No node has such an id.
func ClientsIn(region int) backends.NodeID { return 1<<32 + backends.NodeID(region) }

// Identifier finds out who has opened a connection. It is a [Caller] or a [Dialler].
type Identifier interface {
	// identify also returns the bytes that it had to read.
	identify(*net.TCPConn) (from backends.NodeID, head []byte, ok bool)
}

// Dialler names the node that opened a connection from its two addresses, for a protocol that cannot be read.
type Dialler func(from, to netip.AddrPort) (backends.NodeID, bool)

// Caller names the node that opened a connection from its first bytes, or returns false if it needs more of them.
type Caller func(head []byte) (backends.NodeID, bool)

// FromClientsIn returns the Caller of a port that only the load generators of one region dial.
func FromClientsIn(region int) Caller {
	return func([]byte) (backends.NodeID, bool) { return ClientsIn(region), true }
}

// Network is the relays of one machine, and the rules that they share.
type Network struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	links map[pair]*link
}

// NewNetwork returns a network with no relays and no rules.
func NewNetwork() *Network {
	ctx, cancel := context.WithCancel(context.Background())
	return &Network{ctx: ctx, cancel: cancel, links: map[pair]*link{}}
}

// Listen opens a relay on a free port of host, in front of node `to` at upstream, and returns its port. Closing that
// stops new connections.
func (n *Network) Listen(host string, to backends.NodeID, upstream string, caller Identifier) (net.Listener, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return nil, fmt.Errorf("opening a relay for node %d: %w", to, err)
	}
	context.AfterFunc(n.ctx, func() { listener.Close() })
	n.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err == nil {
				n.running.Go(func() { n.carry(conn.(*net.TCPConn), to, upstream, caller) })
			} else if errors.Is(err, net.ErrClosed) {
				return
			} else {
				slog.Warn("a relay could not accept a connection", "node", to, "error", err)
				time.Sleep(100 * time.Millisecond) // out of descriptors, most likely
			}
		}
	})
	return listener, nil
}

// Close ends every relay and connection, and waits for that.
func (n *Network) Close() {
	n.cancel()
	n.running.Wait()
}
