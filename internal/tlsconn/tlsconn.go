// Package tlsconn runs crypto/tls for callers that batch their reads and must not block in a write.
//
// A tls.Conn writes each record with a blocking call of its own, and returns one record for each read. Here it does
// the handshake on the socket and then works on buffers. So the caller decides when the socket is read and written,
// and one system call carries many records.
package tlsconn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// handshakeTimeout is long because a cut link holds a handshake back like any other bytes.
	handshakeTimeout = time.Minute
	readSize         = 256 << 10
	minRoom          = 512
)

// Conn is a connection whose handshake is done. Use either Read and Write, which block, or Open and Seal, which leave
// the socket to the caller. One goroutine may read or open while another writes or seals.
//
// Close sends no closing alert, since that could block. The protocol above must mark the ends of its own messages.
type Conn struct {
	net.Conn // the socket
	tls      *tls.Conn
	records  *records

	received []byte // Read's buffer

	writeMu sync.Mutex
	sealed  []byte // Write's buffer
}

// Client does the handshake on a socket that was dialled at address. The peer's certificate must name the address's
// host, unless config has a ServerName. A failure closes the socket.
//
// In TLS 1.3 the server checks the client last, so a refusal shows only in the first read.
func Client(ctx context.Context, socket net.Conn, config *tls.Config, address string) (*Conn, error) {
	if config.ServerName == "" {
		config = config.Clone()
		config.ServerName = address
		if host, _, err := net.SplitHostPort(address); err == nil {
			config.ServerName = host
		}
	}
	return handshake(ctx, socket, config, tls.Client)
}

// Server does the handshake on a socket that was accepted. A failure closes the socket. A silent caller keeps it
// waiting for a minute, so it should not run on the goroutine that accepts.
func Server(ctx context.Context, socket net.Conn, config *tls.Config) (*Conn, error) {
	return handshake(ctx, socket, config, tls.Server)
}

func handshake(ctx context.Context, socket net.Conn, config *tls.Config, side func(net.Conn, *tls.Config) *tls.Conn) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	r := &records{Conn: socket, handshaking: true}
	c := &Conn{Conn: socket, tls: side(r, config), records: r}
	if err := c.tls.HandshakeContext(ctx); err != nil {
		socket.Close()
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	r.handshaking = false
	return c, nil
}

// Seal appends data's records to dst. They must all reach the socket, in the order in which they were sealed.
func (c *Conn) Seal(dst, data []byte) ([]byte, error) {
	c.records.collectIn(dst)
	_, err := c.tls.Write(data)
	return c.records.collected(), err
}

// Open takes bytes that were read from the socket, and appends to dst the data of every record that is now whole.
// It keeps none of the caller's bytes.
func (c *Conn) Open(dst, received []byte) ([]byte, error) {
	c.records.in = received
	for {
		if len(dst) == cap(dst) {
			dst = slices.Grow(dst, max(len(c.records.in), minRoom))
		}
		n, err := c.decrypt(dst[len(dst):cap(dst)])
		if dst = dst[:len(dst)+n]; err != nil || len(dst) < cap(dst) {
			return dst, err
		}
	}
}

// decrypt fills b, unless the whole records that were received run out first.
func (c *Conn) decrypt(b []byte) (n int, err error) {
	for n < len(b) && err == nil {
		var more int
		more, err = c.tls.Read(b[n:])
		n += more
	}
	if errors.Is(err, errNoInput) {
		return n, nil
	}
	return n, err
}

// Read returns all the data that one read of the socket brought, if b has room for it.
func (c *Conn) Read(b []byte) (int, error) {
	for {
		if n, err := c.decrypt(b); n > 0 || err != nil || len(b) == 0 {
			return n, err
		}
		if size := min(max(len(b), minRoom), readSize); len(c.received) < size {
			c.received = make([]byte, size)
		}
		n, err := c.Conn.Read(c.received)
		if c.records.in = c.received[:n]; n == 0 && err != nil {
			return 0, err
		}
	}
}

// Write writes all of b's records with one call.
func (c *Conn) Write(b []byte) (n int, err error) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	if c.sealed, err = c.Seal(c.sealed[:0], b); err == nil {
		_, err = c.Conn.Write(c.sealed)
	}
	if err != nil {
		return 0, err
	}
	return len(b), nil
}
