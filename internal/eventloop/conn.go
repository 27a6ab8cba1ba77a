package eventloop

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/raftbench/raftbench/internal/tlsconn"
)

// ErrFull means that nothing was written, because too much is waiting for the peer to read it.
var ErrFull = errors.New("the send queue is full")

// Conn is one connection of a Loop. Any goroutine may use it, and none of its methods waits for the peer.
type Conn struct {
	loop     *Loop
	fd       int
	tls      *tlsconn.Conn // nil without TLS
	limit    int
	receiver Receiver
	cause    atomic.Pointer[error] // why it ended; set under mu, and fd is open until then

	// These belong to the loop's goroutine.
	in       []byte // in[inUsed:] is the start of a message
	inUsed   int
	lastRead int

	mu       sync.Mutex
	out      []byte // out[sent:] is still to be written
	sent     int
	unsealed []byte // what batches have added under TLS; it is sealed in one go, and follows out
	stalled  bool   // the socket had no room, so the loop writes when it has
	batched  bool   // a Batch is going to write out
}

// Add takes the socket over, even if it fails. It calls accept to get the connection's Receiver before anything is
// read. If Add then fails, the Receiver is never called. The connection refuses to send while limit bytes or
// more are waiting.
//
// The socket is a *net.TCPConn, or a *tlsconn.Conn over one that has not been read from.
func (l *Loop) Add(socket net.Conn, limit int, accept func(*Conn) Receiver) error {
	secured, ok := socket.(*tlsconn.Conn)
	if ok {
		socket = secured.Conn
	}
	fd, err := detach(socket)
	if err != nil {
		return err
	}
	c := &Conn{loop: l, fd: fd, tls: secured, limit: limit}
	c.mu.Lock() // nothing may be written before the poller knows the socket
	defer c.mu.Unlock()
	c.receiver = accept(c)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err = net.ErrClosed; !l.stopped {
		err = l.poller.add(fd)
	}
	if err != nil {
		c.cause.Store(&err)
		return errors.Join(err, unix.Close(fd))
	}
	l.conns[fd] = c
	l.count.Add(1)
	return nil
}

// detach returns a descriptor of the socket that Go's own poller does not watch. Otherwise every packet would also wake
// a thread of the runtime.
func detach(socket net.Conn) (fd int, err error) {
	defer socket.Close()
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return 0, fmt.Errorf("an event loop cannot serve a %T", socket)
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return 0, err
	}
	if controlErr := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) }); controlErr != nil {
		return 0, controlErr
	}
	return fd, err
}

// Send writes all of data or, with an error, none of it. The caller's goroutine does the write, since waking another
// costs more. Only what the socket has no room for is left to the loop.
func (c *Conn) Send(data []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refusal(); err != nil {
		return err
	}
	c.send(data)
	return nil
}

func (c *Conn) refusal() error {
	if cause := c.cause.Load(); cause != nil {
		return *cause
	}
	if len(c.out)-c.sent+len(c.unsealed) >= c.limit {
		return ErrFull
	}
	return nil
}

func (c *Conn) send(data []byte) {
	if c.tls != nil {
		if c.seal(data); !c.stalled {
			c.writeOut()
		}
	} else if len(c.out) == 0 {
		c.out = append(c.out, data[c.write(data):]...)
	} else if c.out = append(c.out, data...); !c.stalled {
		c.writeOut()
	}
}

// seal moves c.unsealed, and then data, to c.out as TLS records.
func (c *Conn) seal(data []byte) {
	for _, part := range [...][]byte{c.unsealed, data} {
		if len(part) == 0 {
			continue
		}
		var err error
		if c.out, err = c.tls.Seal(c.out, part); err != nil {
			c.fail(err)
		}
	}
	c.unsealed = c.loop.recycle(c.unsealed)
}

// write returns how many bytes the socket took, and has the loop watch for room if that is not all.
func (c *Conn) write(data []byte) int {
	n, err := transmit(c.fd, data)
	if err != nil {
		if n = 0; !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
			c.fail(err)
			return len(data)
		}
	}
	if stalled := n < len(data); stalled != c.stalled {
		c.stalled = stalled
		if err := c.loop.poller.watchWrites(c.fd, stalled); err != nil {
			c.fail(err)
		}
	}
	return n
}

func (c *Conn) writeOut() {
	if len(c.out) == 0 || c.cause.Load() != nil {
		return
	}
	switch c.sent += c.write(c.out[c.sent:]); {
	case c.sent == len(c.out):
		c.out, c.sent = c.loop.recycle(c.out), 0
	case c.sent > len(c.out)/2:
		c.out, c.sent = c.out[:copy(c.out, c.out[c.sent:])], 0
	}
}

// drain writes to a socket that has room again.
func (c *Conn) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writeOut()
}

// flush writes what a Batch has added.
func (c *Conn) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.unsealed) > 0 {
		c.seal(nil)
	}
	if c.batched = false; !c.stalled {
		c.writeOut()
	}
}

// Close drops what has not been written. The Receiver is told soon after.
func (c *Conn) Close(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fail(cause)
}

// fail makes the socket readable. The loop then closes it, so no descriptor is reused while the loop reads from it.
func (c *Conn) fail(cause error) {
	if c.cause.CompareAndSwap(nil, &cause) {
		_ = unix.Shutdown(c.fd, unix.SHUT_RDWR) // fails only on a broken socket, which is readable too
	}
}
