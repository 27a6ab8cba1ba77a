package backendtest

import (
	"errors"
	"io"
	"maps"
	"net"
	"sync"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/proc"
)

// maxHead is how many bytes Factory.Caller gets to name a caller.
const maxHead = 4 << 20

// network stands in front of every node's port, as the relay does in a trial.
type network struct {
	caller    func([]byte) (backends.NodeID, bool)
	byOwner   bool // a caller is the node whose process holds the dialling socket
	encrypted bool // every connection must start a TLS handshake, and Caller cannot read it
	ledger    *ledger
	wg        sync.WaitGroup

	mu       sync.Mutex
	held     []io.Closer
	known    map[backends.NodeID]bool
	upstream map[backends.NodeID]string // of the nodes that run
	pids     map[backends.NodeID]int
	isolated backends.NodeID
	links    map[*link]bool
}

// link is one connection. from is 0 until its caller is known.
type link struct {
	from, to backends.NodeID
	conn     net.Conn
}

func newNetwork(f backends.Factory, l *ledger) *network {
	return &network{
		caller:   f.Caller,
		byOwner:  f.Spawns,
		pids:     map[backends.NodeID]int{},
		ledger:   l,
		known:    map[backends.NodeID]bool{},
		upstream: map[backends.NodeID]string{},
		links:    map[*link]bool{},
	}
}

// front returns the address at which peers reach a node.
func (n *network) front(id backends.NodeID) (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.held = append(n.held, l)
	n.known[id] = true
	n.wg.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			n.wg.Go(func() { n.forward(&link{to: id, conn: conn}) })
		}
	})
	return l.Addr().String(), nil
}

// reserve returns an address that a node can listen on after every restart. An idle connection on the port keeps the
// system from handing it out as a free port meanwhile.
func (n *network) reserve() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer l.Close()
	out, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		return "", err
	}
	in, err := l.Accept()
	if err != nil {
		return "", errors.Join(err, out.Close())
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.held = append(n.held, out, in)
	return l.Addr().String(), nil
}

func (n *network) forward(l *link) {
	defer n.forget(l)
	if n.admit(l, 0) == "" {
		return
	}
	from, head, ok := n.identify(l)
	if !ok {
		return
	}
	address := n.admit(l, from)
	if address == "" {
		return
	}
	up, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer up.Close()
	if _, err := up.Write(head); err != nil {
		return
	}
	// An error only means that one side has gone.
	n.wg.Go(func() {
		_, err := io.Copy(up, l.conn)
		if err != nil || up.(*net.TCPConn).CloseWrite() != nil {
			up.Close()
		}
	})
	_, _ = io.Copy(l.conn, up)
}

// identify gives Caller more and more of a connection's first bytes, at first one by one, as a slow network might.
func (n *network) identify(l *link) (from backends.NodeID, head []byte, ok bool) {
	if n.byOwner {
		from = n.owner(l.conn)
		return from, nil, from != 0 // a node that is still opening dials again
	}
	if n.encrypted {
		return n.expectHandshake(l)
	}
	if n.caller == nil {
		return 0, nil, true
	}
	for len(head) < maxHead {
		more := make([]byte, max(1, len(head)-32))
		got, err := l.conn.Read(more)
		if err != nil {
			return 0, nil, false
		}
		head = append(head, more[:got]...)
		if from, ok := n.caller(head); ok {
			n.mu.Lock()
			defer n.mu.Unlock()
			if !n.known[from] || from == l.to {
				n.ledger.failf("Caller says that node %d opened a connection to node %d", from, l.to)
			}
			return from, head, true
		}
	}
	n.ledger.failf("Caller named nobody after %d bytes of a connection to node %d", len(head), l.to)
	return 0, nil, false
}

// expectHandshake checks the first byte of a connection whose caller stays unknown.
func (n *network) expectHandshake(l *link) (from backends.NodeID, head []byte, ok bool) {
	const handshakeRecord = 22 // RFC 8446, section 5.1
	head = make([]byte, 1)
	if _, err := io.ReadFull(l.conn, head); err != nil {
		return 0, nil, false
	}
	if head[0] != handshakeRecord {
		n.ledger.failf("a connection to node %d did not start with a TLS handshake", l.to)
	}
	return 0, head, true
}

// own notes which process runs a node's replica.
func (n *network) own(id backends.NodeID, pid int) {
	n.change(func() { n.pids[id] = pid })
}

func (n *network) owner(conn net.Conn) backends.NodeID {
	n.mu.Lock()
	pids := maps.Clone(n.pids)
	n.mu.Unlock()
	return proc.Dialler(pids, conn.RemoteAddr().(*net.TCPAddr).AddrPort(), conn.LocalAddr().(*net.TCPAddr).AddrPort())
}

// admit returns where a link leads, or "" if it is cut.
func (n *network) admit(l *link, from backends.NodeID) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	l.from = from
	if n.isCut(l) {
		return ""
	}
	n.links[l] = true
	return n.upstream[l.to]
}

func (n *network) forget(l *link) {
	l.conn.Close()
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.links, l)
}

// isCut looks at both ends, since a library may send on a connection that the receiver dialled.
func (n *network) isCut(l *link) bool {
	return n.upstream[l.to] == "" || l.from != 0 && n.upstream[l.from] == "" || n.isolated != 0 && (l.from == n.isolated || l.to == n.isolated)
}

// change alters the network, and breaks the connections that it no longer allows.
func (n *network) change(alter func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	alter()
	for l := range n.links {
		if n.isCut(l) {
			l.conn.Close()
		}
	}
}

// route sends a node's connections to an address, or refuses them if that is "".
func (n *network) route(id backends.NodeID, address string) {
	n.change(func() { n.upstream[id] = address })
}

// isolate cuts one node off from the others; 0 heals.
func (n *network) isolate(id backends.NodeID) {
	n.change(func() { n.isolated = id })
}

func (n *network) close() {
	n.change(func() {
		clear(n.upstream)
		for _, l := range n.held {
			l.Close()
		}
	})
	n.wg.Wait()
}
