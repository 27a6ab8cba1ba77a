// Package eventloop serves many TCP connections from one goroutine.
//
// A goroutine for each connection costs a wake-up and a read that finds nothing for every request, and it sees one
// request at a time. A loop reads every connection that is ready and then ends the round, so its user can treat all
// that arrived together as one batch. It never waits for a batch to fill.
//
// A connection may carry TLS. Its handshake is done before the loop gets it: see package tlsconn.
package eventloop

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Receiver is told what arrives on one connection. Its methods run on the loop's goroutine.
type Receiver interface {
	// Receive gets the bytes that it has not used yet, and returns how many it used. Those stay valid until the round
	// ends. An error closes the connection.
	Receive(data []byte) (used int, err error)
	// Closed is called once, when the socket has been released.
	Closed(cause error)
}

const (
	// A round ends early once it has read this much, so that work on a large batch starts while the rest is read.
	roundBytes = 256 << 10
	// keptBytes is about what all connections of a loop may keep in empty buffers.
	keptBytes = 64 << 20
)

// Loop owns a set of connections.
type Loop struct {
	poller   poller
	endRound func()
	count    atomic.Int64 // of conns
	ended    chan struct{}

	// These belong to the loop's goroutine.
	buf      []byte // shared by the reads of one round
	sealed   []byte // what was last read from a TLS connection
	used     int
	received int // bytes in this round
	ready    []*Conn
	writing  []*Conn

	mu      sync.Mutex
	conns   map[int]*Conn // by descriptor
	handed  []*Conn       // have output that a Batch left to the loop
	stopped bool
}

// New starts a loop, which calls endRound after each round of reads.
func New(endRound func()) (*Loop, error) {
	p, err := newPoller()
	if err != nil {
		return nil, fmt.Errorf("starting an event loop: %w", err)
	}
	return start(p, endRound), nil
}

func start(p poller, endRound func()) *Loop {
	l := &Loop{poller: p, endRound: endRound, ended: make(chan struct{}), buf: make([]byte, 2*roundBytes), conns: map[int]*Conn{}}
	go l.run()
	return l
}

// Close ends the loop and its connections. No Receiver is running once it returns.
func (l *Loop) Close() {
	l.mu.Lock()
	if !l.stopped {
		l.stopped = true
		l.poller.wake()
	}
	l.mu.Unlock()
	<-l.ended
}

func (l *Loop) run() {
	defer close(l.ended)
	defer l.poller.close()
	var events []event
	cause := net.ErrClosed
	for l.Flush(); ; l.Flush() {
		var err error
		if events, err = l.poller.wait(events[:0]); err != nil && !errors.Is(err, unix.EINTR) {
			cause = err
			break
		}
		if !l.find(events) {
			break
		}
		for i, c := range l.ready {
			if c != nil {
				l.serve(c, events[i])
			}
		}
		l.finishRound()
	}
	l.mu.Lock()
	conns := l.conns
	l.stopped, l.conns = true, nil
	l.mu.Unlock()
	for _, c := range conns {
		l.release(c, cause)
	}
}

// find fills l.ready with the connection of each event, and reports whether the loop goes on.
func (l *Loop) find(events []event) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ready = l.ready[:0]
	for _, e := range events {
		l.ready = append(l.ready, l.conns[e.fd])
	}
	return !l.stopped
}

func (l *Loop) serve(c *Conn, e event) {
	if e.writable {
		c.drain()
	}
	if !e.readable {
		return
	}
	if err := l.read(c); err != nil {
		l.release(c, err)
	}
	if l.received >= roundBytes {
		l.finishRound()
	}
}

func (l *Loop) finishRound() {
	if l.received > 0 {
		l.endRound()
		l.used, l.received = 0, 0
	}
}

var errHungUp = errors.New("the peer closed the connection")

// read reads once. If more is waiting, the poller reports the connection again, so no read is spent on finding out.
func (l *Loop) read(c *Conn) error {
	if cause := c.cause.Load(); cause != nil {
		return *cause
	}
	// Only a connection with part of a message left over needs a buffer of its own.
	buf, shared := l.buf[l.used:l.used:l.used+roundBytes], len(c.in) == c.inUsed
	if !shared {
		if c.inUsed > 0 {
			c.in, c.inUsed = c.in[:copy(c.in, c.in[c.inUsed:])], 0
		}
		c.in = slices.Grow(c.in, min(max(2*c.lastRead, 4<<10), roundBytes))
		buf = c.in
	}
	held := len(buf)
	buf, readErr := l.appendInput(buf, c)
	n := len(buf) - held
	if n == 0 {
		return readErr
	}
	c.lastRead, l.received = n, l.received+n
	used, err := c.receiver.Receive(buf)
	if shared {
		c.in, c.inUsed, l.used = append(c.in[:0], buf[used:]...), 0, l.used+used
	} else if c.in, c.inUsed = buf, used; used == len(buf) {
		c.in, c.inUsed = l.recycle(buf), 0
	}
	return cmp.Or(err, readErr)
}

// appendInput reads the socket once. Under TLS there may be data as well as an error, or neither.
func (l *Loop) appendInput(buf []byte, c *Conn) ([]byte, error) {
	room := buf[len(buf):cap(buf)]
	if c.tls != nil {
		if l.sealed == nil {
			l.sealed = make([]byte, roundBytes)
		}
		room = l.sealed[:min(len(room), roundBytes)]
	}
	n, err := receive(c.fd, room)
	switch {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
		return buf, nil
	case err != nil:
		return buf, err
	case n == 0:
		return buf, errHungUp
	case c.tls != nil:
		return c.tls.Open(buf, room[:n])
	}
	return buf[:len(buf)+n], nil
}

// recycle empties a connection's buffer, and drops it if there are too many connections for each to keep one so large.
func (l *Loop) recycle(buf []byte) []byte {
	if int64(cap(buf))*l.count.Load() > keptBytes {
		return nil
	}
	return buf[:0]
}

func (l *Loop) release(c *Conn, cause error) {
	c.mu.Lock()
	c.cause.CompareAndSwap(nil, &cause)
	c.out, c.sent, c.unsealed = nil, 0, nil
	c.mu.Unlock()
	l.mu.Lock()
	delete(l.conns, c.fd)
	l.mu.Unlock()
	l.count.Add(-1)
	l.poller.remove(c.fd)
	_ = unix.Close(c.fd) // the descriptor is released whatever this returns
	c.receiver.Closed(*c.cause.Load())
}

// Flush writes what batches have left to the loop, which it does by itself between rounds. Only the loop's goroutine
// may call it, and should before it waits for anything.
func (l *Loop) Flush() {
	l.mu.Lock()
	l.writing, l.handed = l.handed, l.writing[:0]
	l.mu.Unlock()
	for _, c := range l.writing {
		c.flush()
	}
}

func (l *Loop) hand(c *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped {
		return
	}
	if l.handed = append(l.handed, c); len(l.handed) == 1 {
		l.poller.wake()
	}
}
