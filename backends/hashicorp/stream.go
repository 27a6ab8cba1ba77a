package hashicorp

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftbench/raftbench/backends"
)

// Each connection starts, inside TLS if there is any, with a magic string, whose last byte is a version, and then the dialling node's id.
const (
	preambleMagic = "RBH\x01"
	preambleSize  = len(preambleMagic) + 8
)

const greetingTimeout = time.Minute // long, as a cut link holds a handshake back

func caller(head []byte) (backends.NodeID, bool) {
	if len(head) < preambleSize {
		return 0, false
	}
	if string(head[:len(preambleMagic)]) != preambleMagic {
		return 0, true // no node: waiting for more bytes would not help
	}
	return backends.NodeID(binary.BigEndian.Uint64(head[len(preambleMagic):])), true
}

// stream is TCP or mutual TLS for either transport. It adds the preamble, and ends its connections when it closes.
type stream struct {
	net.Listener
	address  advertised
	preamble []byte
	tls      *tls.Config // nil without TLS
	ctx      context.Context
	cancel   context.CancelFunc
	open     sync.Map // of *conn
}

func listen(cfg backends.Config) (*stream, error) {
	s := &stream{
		address:  advertised(cfg.Address),
		preamble: binary.BigEndian.AppendUint64([]byte(preambleMagic), uint64(cfg.ID)),
	}
	var err error
	if cfg.TLS != nil {
		if s.tls, err = cfg.TLS.TLSConfig(); err != nil {
			return nil, err
		}
	}
	if s.Listener, err = net.Listen("tcp", cfg.Listen); err != nil {
		return nil, fmt.Errorf("listening for peers: %w", err)
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

// Addr is what the library tells its peers.
func (s *stream) Addr() net.Addr { return s.address }

type advertised string

func (advertised) Network() string  { return "tcp" }
func (a advertised) String() string { return string(a) }

func (s *stream) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	socket, err := (&net.Dialer{Timeout: timeout}).DialContext(s.ctx, "tcp", string(address))
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: socket, socket: socket, stream: s, greeted: true}
	if s.tls != nil {
		config := s.tls.Clone()
		config.ServerName, _, _ = net.SplitHostPort(string(address)) // it has just been dialled
		c.Conn = tls.Client(socket, config)
	}
	s.track(c)
	if err := c.within(timeout, func() error { _, err := c.Write(s.preamble); return err }); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (s *stream) Accept() (net.Conn, error) {
	socket, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: socket, socket: socket, stream: s}
	if s.tls != nil {
		c.Conn = tls.Server(socket, s.tls)
	}
	s.track(c)
	return c, nil
}

func (s *stream) track(c *conn) {
	s.open.Store(c, nil)
	if s.ctx.Err() != nil {
		c.Close()
	}
}

func (s *stream) Close() error {
	s.cancel()
	for c := range s.open.Range {
		c.(*conn).Close()
	}
	return s.Listener.Close()
}

type conn struct {
	net.Conn
	socket  net.Conn // under Conn, or the same
	stream  *stream
	greeted bool
}

// within bounds the first read or write, which includes the TLS handshake.
func (c *conn) within(timeout time.Duration, greet func() error) error {
	if err := c.SetDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	if err := greet(); err != nil {
		return err
	}
	return c.SetDeadline(time.Time{})
}

// Read takes the preamble off first. Accept cannot, or a silent peer would hold up all others.
func (c *conn) Read(p []byte) (int, error) {
	if !c.greeted {
		head := make([]byte, preambleSize)
		if err := c.within(greetingTimeout, func() error { _, err := io.ReadFull(c.Conn, head); return err }); err != nil {
			return 0, err
		}
		if from, _ := caller(head); from == 0 {
			return 0, errors.New("the caller is not a raftbench node running hashicorp/raft")
		}
		c.greeted = true
	}
	return c.Conn.Read(p)
}

// Close says no goodbye in TLS, which would wait for a peer that has stopped reading.
func (c *conn) Close() error {
	c.stream.open.Delete(c)
	return c.socket.Close()
}
