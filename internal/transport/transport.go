// Package transport carries framed messages and bulk streams between the nodes of a cluster, over TCP.
//
// Each node dials its own connections and sends only on those, so a link can fail in one direction. Delivery is best
// effort: frames of one connection arrive whole and in order, but any may be lost, and those of a broken connection may
// still arrive beside those of its successor. Without Config.TLS there is no authentication or encryption.
package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/internal/tlsconn"
)

const (
	// MaxFrame is the size of the largest frame, and about the most that is queued for one peer.
	MaxFrame = 64 << 20

	// helloTimeout is long because a cut link holds the first bytes back like any others.
	helloTimeout = time.Minute
	dialTimeout  = 2 * time.Second
	// redialPause follows every failure. It does not grow, since it adds to the downtime after a heal.
	redialPause = 10 * time.Millisecond
)

// Config describes one node. Its functions run on the transport's goroutines, never inside Send, and may use
// every method but Close.
type Config struct {
	ID      uint64
	Listen  string // host:port to listen on
	Address string // host:port that peers dial; if empty, the listener's own
	// Listener, if not nil, is used in place of Listen. Close closes it.
	Listener net.Listener
	// Dial, if not nil, is used in place of a TCP dial. Its context covers only the dialling.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// TLS, if not nil, is used on top of every connection, dialled or accepted. A peer's certificate must name the host
	// at which it is dialled, unless ServerName is set. Callers are checked only as far as ClientAuth says.
	TLS *tls.Config
	// Receive gets all the whole frames of one read, which are valid only during the call. Calls for different
	// connections run concurrently. While it blocks, TCP holds the sender back.
	Receive func(from uint64, frames [][]byte)
	// AfterReceive follows each Receive on the same goroutine, for work that is usually short but may block. If it
	// takes more than a few milliseconds, the connection is read on by another goroutine. May be nil.
	AfterReceive func()
	// Stream reads what a peer wrote to OpenStream. r ends with io.EOF only if all of it came. May be nil.
	Stream func(from uint64, r io.Reader) error
	// Unreachable reports that frames which Send accepted may have been lost. May be nil.
	Unreachable func(to uint64)
	Log         *slog.Logger // may be nil
}

// Transport is one node's end of all its links. It is safe for concurrent use.
type Transport struct {
	cfg      Config
	listener net.Listener
	ctx      context.Context // ends with Close
	cancel   context.CancelFunc
	running  sync.WaitGroup

	warnedAt atomic.Pointer[time.Time] // of a failed handshake

	mu    sync.RWMutex
	peers map[uint64]*peer
}

// Listen opens the node's port and starts to receive, possibly before it returns.
func Listen(cfg Config) (*Transport, error) {
	if len(cfg.Address) > maxAddress {
		return nil, fmt.Errorf("peer address %q is longer than %d bytes", cfg.Address, maxAddress)
	}
	listener := cfg.Listener
	if listener == nil {
		var err error
		if listener, err = net.Listen("tcp", cfg.Listen); err != nil {
			return nil, fmt.Errorf("listen for peers: %w", err)
		}
	}
	if cfg.Dial == nil {
		cfg.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	if cfg.Address == "" {
		cfg.Address = listener.Addr().String()
	}
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	t := &Transport{cfg: cfg, listener: listener, peers: map[uint64]*peer{}}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.running.Go(t.accept)
	return t, nil
}

// Addr returns the address that the node listens on.
func (t *Transport) Addr() string { return t.listener.Addr().String() }

// SetPeer says where to dial a node, in place of any address that the node gave when it called.
func (t *Transport) SetPeer(id uint64, address string) {
	if p := t.addPeer(id); p != nil {
		p.setAddress(address)
	}
}

// Send sends the parts as one frame. It never blocks and keeps no bytes. It returns false if the frame was dropped
// because the peer is unknown, has just been found unreachable, or has too much queued.
func (t *Transport) Send(to uint64, parts ...[]byte) bool {
	p := t.peer(to)
	return p != nil && p.send(parts)
}

// Close ends every connection and stream, and waits until no function of the Config is running.
func (t *Transport) Close() error {
	t.cancel()
	err := t.listener.Close()
	t.mu.Lock()
	peers := t.peers
	t.peers = nil
	t.mu.Unlock()
	for _, p := range peers {
		p.stop()
	}
	t.running.Wait()
	if err != nil && !errors.Is(err, net.ErrClosed) {
		return fmt.Errorf("close peer port: %w", err)
	}
	return nil
}

func (t *Transport) peer(id uint64) *peer {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.peers[id]
}

// addPeer returns nil for this node itself, and after Close.
func (t *Transport) addPeer(id uint64) *peer {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.peers == nil || id == t.cfg.ID {
		return nil
	}
	if t.peers[id] == nil {
		t.peers[id] = &peer{t: t, id: id}
	}
	return t.peers[id]
}

func (t *Transport) accept() {
	for {
		conn, err := t.listener.Accept()
		if errors.Is(err, net.ErrClosed) || err != nil && t.ctx.Err() != nil { // a caller's listener has its own errors
			return
		}
		if err != nil { // out of descriptors, most likely
			t.cfg.Log.Warn("accept a peer", "error", err)
			time.Sleep(10 * redialPause)
			continue
		}
		t.running.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(t.ctx, func() { conn.Close() })()
			err := t.serve(conn)
			t.cfg.Log.Debug("incoming connection ended", "remote", conn.RemoteAddr(), "error", err)
		})
	}
}

// warnOfHandshake keeps a wrong certificate from passing for a cluster that never elects a leader. It warns once a minute,
// as the caller redials at once.
func (t *Transport) warnOfHandshake(caller net.Addr, err error) {
	if errors.Is(err, io.EOF) || t.ctx.Err() != nil { // a health check only connects and hangs up
		return
	}
	last := t.warnedAt.Load()
	if (last == nil || time.Since(*last) > time.Minute) && t.warnedAt.CompareAndSwap(last, new(time.Now())) {
		t.cfg.Log.Warn("refused a peer's connection", "from", caller, "error", err)
	}
}

func (t *Transport) serve(conn net.Conn) (err error) {
	if t.cfg.TLS != nil {
		caller := conn.RemoteAddr()
		if conn, err = tlsconn.Server(t.ctx, conn, t.cfg.TLS); err != nil {
			t.warnOfHandshake(caller, err)
			return err
		}
	}
	_ = conn.SetReadDeadline(time.Now().Add(helloTimeout)) // fails only if closed, and then so does the read
	h, err := readHello(conn)
	if err != nil {
		return err
	}
	_ = conn.SetReadDeadline(time.Time{})
	if h.to != t.cfg.ID { // the port of a node that is gone has been given out again
		return fmt.Errorf("node %d called for node %d", h.from, h.to)
	}
	if p := t.addPeer(h.from); p != nil {
		p.noteIncoming(h.address)
	}
	if h.kind == kindStream {
		return t.serveStream(h.from, conn)
	}
	return t.serveFrames(h.from, conn)
}

// dial returns a connection that has been introduced.
func (t *Transport) dial(ctx context.Context, to uint64, address string, kind byte) (net.Conn, error) {
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := t.cfg.Dial(dialCtx, address)
	if err == nil && t.cfg.TLS != nil {
		conn, err = tlsconn.Client(ctx, conn, t.cfg.TLS, address)
	}
	if err != nil {
		return nil, fmt.Errorf("dial node %d: %w", to, err)
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })() // a caller's connection may have no buffer for the hello
	if _, err := conn.Write(hello{kind: kind, from: t.cfg.ID, to: to, address: t.cfg.Address}.encode()); err != nil {
		conn.Close()
		return nil, fmt.Errorf("greet node %d: %w", to, err)
	}
	return conn, nil
}
