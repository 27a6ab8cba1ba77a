// Package sender writes to a connection without ever blocking the caller.
//
// A goroutine hand-off costs more than a small write, so the caller writes to the socket itself, and only what the
// socket has no room for is left to a goroutine.
package sender

import (
	"errors"
	"net"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/raftbench/raftbench/internal/tlsconn"
)

// ErrFull means that nothing was written, because too much is queued.
var ErrFull = errors.New("send queue is full")

const (
	maxParts = 1024 // IOV_MAX
	// keptBytes is the size of the largest buffer that is kept for the next message.
	keptBytes = 4 << 20
	// recordBytes is the most data that one TLS record holds.
	recordBytes = 16 << 10
)

// Sender is the writing half of a connection. It is safe for concurrent use.
type Sender struct {
	conn  net.Conn
	raw   syscall.RawConn // nil if conn is no socket
	tls   *tlsconn.Conn   // if not nil, it seals everything that is written to conn
	limit int
	write func(fd uintptr) bool // made once: a closure for each call would allocate

	mu      sync.Mutex
	parts   [][]byte // write's input
	written int      // write's output
	joined  []byte   // small parts that will share a record
	sealed  []byte
	queue   []byte
	queued  int // queue, and what the goroutine is writing
	err     error
}

// New returns a Sender that refuses messages while limit bytes or more are queued.
func New(conn net.Conn, limit int) *Sender {
	s := &Sender{conn: conn, limit: limit}
	if c, ok := conn.(*tlsconn.Conn); ok {
		s.conn, s.tls = c.Conn, c
	}
	switch s.conn.(type) {
	case *net.TCPConn, *net.UnixConn: // a type that wraps one of these must have its own Write called
		s.raw, _ = s.conn.(syscall.Conn).SyscallConn() // without it, everything goes through the queue
	}
	s.write = func(fd uintptr) bool {
		// An error here shows again when the goroutine writes the rest.
		if len(s.parts) == 1 {
			s.written, _ = unix.Write(int(fd), s.parts[0])
		} else {
			s.written, _ = unix.Writev(int(fd), s.parts[:min(len(s.parts), maxParts)])
		}
		return true
	}
	return s
}

// Send writes the parts in order, all or none, and keeps none of their bytes. After a failed write the connection
// is closed, and later calls return that error.
func (s *Sender) Send(parts ...[]byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return s.err
	}
	if s.queued >= s.limit {
		return ErrFull
	}
	if s.tls == nil {
		return s.send(parts...)
	}
	if err := s.seal(parts); err != nil {
		s.fail(err)
		return err
	}
	err := s.send(s.sealed)
	if cap(s.sealed) > keptBytes {
		s.sealed = nil
	}
	return err
}

// seal encrypts the parts into s.sealed. Each record has a fixed cost, so small parts are joined.
func (s *Sender) seal(parts [][]byte) (err error) {
	s.sealed, s.joined = s.sealed[:0], s.joined[:0]
	for _, part := range parts {
		n := min(len(part), recordBytes-len(s.joined))
		if s.joined = append(s.joined, part[:n]...); n == len(part) {
			continue
		}
		if s.sealed, err = s.tls.Seal(s.sealed, s.joined); err != nil {
			return err
		}
		tail := len(part) - (len(part)-n)%recordBytes // what comes before it fills whole records, and needs no copy
		if s.sealed, err = s.tls.Seal(s.sealed, part[n:tail]); err != nil {
			return err
		}
		s.joined = append(s.joined[:0], part[tail:]...)
	}
	s.sealed, err = s.tls.Seal(s.sealed, s.joined)
	return err
}

func (s *Sender) send(parts ...[]byte) error {
	idle, skip := s.queued == 0, 0
	if idle && s.raw != nil {
		s.parts = append(s.parts[:0], parts...)
		err := s.raw.Write(s.write)
		clear(s.parts)
		if err != nil {
			s.fail(err)
			return err
		}
		skip = max(s.written, 0)
	}
	for _, p := range parts {
		n := min(skip, len(p))
		skip -= n
		s.queue = append(s.queue, p[n:]...)
		s.queued += len(p) - n
	}
	if idle && s.queued > 0 {
		go s.drain()
	}
	return nil
}

func (s *Sender) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var out []byte
	for s.queued > 0 && s.err == nil {
		out, s.queue = s.queue, out[:0]
		s.mu.Unlock()
		_, err := s.conn.Write(out)
		s.mu.Lock()
		s.queued -= len(out)
		if err != nil {
			s.fail(err)
		}
	}
	if cap(out) > cap(s.queue) && cap(out) <= keptBytes {
		s.queue = out[:0]
	}
}

func (s *Sender) fail(err error) {
	if s.err == nil {
		s.err = err
		_ = s.conn.Close()
	}
}

// Queued returns the bytes that the socket has not taken yet.
func (s *Sender) Queued() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queued
}

// Close closes the connection and drops what is queued.
func (s *Sender) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fail(net.ErrClosed)
}
