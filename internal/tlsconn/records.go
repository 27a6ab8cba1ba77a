package tlsconn

import (
	"encoding/binary"
	"net"
	"os"
	"sync"
)

// errNoInput stops a read of a tls.Conn. It must be a timeout, because every other error ends the connection for good.
var errNoInput = os.ErrDeadlineExceeded

// A record starts with type(1) version(2) length(2). See RFC 8446, section 5.1.
const headerSize = 5

// records is what a tls.Conn takes for its socket. It is the socket during the handshake, and two buffers afterwards.
type records struct {
	net.Conn
	handshaking bool

	header     [headerSize]byte // of the handshake record that is being read
	headerRead int
	bodyLeft   int

	in []byte // received, and not yet taken by the tls.Conn

	mu  sync.Mutex // reading can write too: an alert, or the answer to a key update
	out []byte
}

func (r *records) Read(b []byte) (int, error) {
	if r.handshaking {
		return r.readWithinRecord(b)
	}
	if len(r.in) == 0 {
		return 0, errNoInput
	}
	n := copy(b, r.in)
	r.in = r.in[n:]
	return n, nil
}

// readWithinRecord never reads past the end of a record. Data that follows the handshake so stays in the socket, where
// an event loop sees that it is waiting.
func (r *records) readWithinRecord(b []byte) (int, error) {
	if r.bodyLeft > 0 {
		n, err := r.Conn.Read(b[:min(len(b), r.bodyLeft)])
		r.bodyLeft -= n
		return n, err
	}
	n, err := r.Conn.Read(b[:min(len(b), headerSize-r.headerRead)])
	if r.headerRead += copy(r.header[r.headerRead:], b[:n]); r.headerRead == headerSize {
		r.headerRead, r.bodyLeft = 0, int(binary.BigEndian.Uint16(r.header[3:]))
	}
	return n, err
}

func (r *records) Write(b []byte) (int, error) {
	if r.handshaking {
		return r.Conn.Write(b)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.out = append(r.out, b...)
	return len(b), nil
}

// collectIn has records appended to dst, starting with any that were written since the last call of collected.
func (r *records) collectIn(dst []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.out = append(dst, r.out...)
}

func (r *records) collected() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	out := r.out
	r.out = nil
	return out
}
