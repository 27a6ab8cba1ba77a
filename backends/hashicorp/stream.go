package hashicorp

import (
	"context"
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

// Each connection starts with a magic string, whose last byte is a version, and then the dialling node's id.
const (
	preambleMagic = "RBH\x01"
	preambleSize  = len(preambleMagic) + 8
)

func caller(head []byte) (backends.NodeID, bool) {
	if len(head) < preambleSize {
		return 0, false
	}
	if string(head[:len(preambleMagic)]) != preambleMagic {
		return 0, true // no node: waiting for more bytes would not help
	}
	return backends.NodeID(binary.BigEndian.Uint64(head[len(preambleMagic):])), true
}

// stream is plain TCP for the library's transport. It adds the preamble, and ends its connections when it closes.
type stream struct {
	net.Listener
	address  advertised
	preamble []byte
	ctx      context.Context
	cancel   context.CancelFunc
	open     sync.Map // of *conn
}

func listen(cfg backends.Config) (*stream, error) {
	l, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return nil, fmt.Errorf("listening for peers: %w", err)
	}
	s := &stream{
		Listener: l,
		address:  advertised(cfg.Address),
		preamble: binary.BigEndian.AppendUint64([]byte(preambleMagic), uint64(cfg.ID)),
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
	c, err := (&net.Dialer{Timeout: timeout}).DialContext(s.ctx, "tcp", string(address))
	if err != nil {
		return nil, err
	}
	if _, err := c.Write(s.preamble); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return s.track(&conn{Conn: c, stream: s, greeted: true}), nil
}

func (s *stream) Accept() (net.Conn, error) {
	c, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return s.track(&conn{Conn: c, stream: s}), nil
}

func (s *stream) track(c *conn) *conn {
	s.open.Store(c, nil)
	if s.ctx.Err() != nil {
		c.Close()
	}
	return c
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
	stream  *stream
	greeted bool
}

// Read takes the preamble off first. Accept cannot, or a silent peer would hold up all others.
func (c *conn) Read(p []byte) (int, error) {
	if !c.greeted {
		head := make([]byte, preambleSize)
		if _, err := io.ReadFull(c.Conn, head); err != nil {
			return 0, err
		}
		if from, _ := caller(head); from == 0 {
			return 0, errors.New("the caller is not a raftbench node running hashicorp/raft")
		}
		c.greeted = true
	}
	return c.Conn.Read(p)
}

func (c *conn) Close() error {
	c.stream.open.Delete(c)
	return c.Conn.Close()
}
