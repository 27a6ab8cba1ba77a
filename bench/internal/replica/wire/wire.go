// Package wire is the protocol between clients and nodes.
//
// Every message is a frame: a 32-bit length and a body, little-endian throughout. The body of a write is also its
// command in the log, so that the node proposes the bytes that it read.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/raftbench/raftbench/backends"
)

// Limits of the protocol.
const (
	MaxKey   = 4<<10 + 1 // a scan resumes one byte past the longest key
	MaxValue = 4 << 20
	// MaxRequest and MaxReply bound a frame's body. A scan that would pass MaxReply is refused.
	MaxRequest = requestHead + 8 + MaxKey + MaxValue
	MaxReply   = 256 << 20
	// MaxGap bounds how far a write's id may be above the lowest unfinished one of its session.
	MaxGap = 1 << 22
	// MaxConnections bounds the client connections of a trial, each of which has a session.
	MaxConnections = 1 << 16
)

// ErrMalformed is returned for bytes that are no message.
var ErrMalformed = errors.New("malformed message")

var le = binary.LittleEndian

// Requests beside those of backends.Op.
const (
	Hello backends.Op = 16 + iota // opens a connection: Value is the run's token
	Ask                           // who leads each group? A leader also tells this connection when its term ends
	Mark                          // a marker of the detector, which only a node may propose
	Pack                          // in the log only: an entry that holds several commands
)

// FirstID returns the first request id of a client. Ids carry their client's number, so that they are unique in a trial.
func FirstID(client uint16) uint64 { return uint64(client)<<48 | 1 }

// Session returns the session of a client's connection. Each group starts a session at its first write there, so none
// has to be opened, and a group keeps nothing for a connection that never wrote to it.
func Session(client uint16, connection int) uint32 { return uint32(client)<<16 | uint32(connection) }

// Request is a client's message. Its ID is also its serial number: the ids of a session go up, with gaps.
type Request struct {
	backends.Request
	Session uint32
	Low     uint64 // no write of the session to this group with a lower id is unfinished
}

// op, id, session, id - low, key length, group; then Expect or Limit if the op has one, the key and the value.
const requestHead = 1 + 8 + 4 + 4 + 2 + 2

// IsWrite reports whether a client's request goes through the log.
func IsWrite(op backends.Op) bool {
	return op == backends.Put || op == backends.Delete || op == backends.CAS
}

// AppendRequest appends r as a frame, with no session. Stamp adds that.
func AppendRequest(b []byte, r *backends.Request) []byte {
	start := len(b)
	b = append(b, 0, 0, 0, 0, byte(r.Op))
	b = le.AppendUint64(b, r.ID)
	b = le.AppendUint64(b, 0)
	b = le.AppendUint16(b, uint16(len(r.Key)))
	b = le.AppendUint16(b, uint16(r.Group))
	switch r.Op {
	case backends.CAS:
		b = le.AppendUint64(b, r.Expect)
	case backends.Scan:
		b = le.AppendUint64(b, uint64(r.Limit))
	}
	b = append(append(b, r.Key...), r.Value...)
	le.PutUint32(b[start:], uint32(len(b)-start-4))
	return b
}

// Stamp sets the session of the request in frame, and how far its id is above the lowest unfinished one.
func Stamp(frame []byte, session, gap uint32) {
	le.PutUint32(frame[4+9:], session)
	le.PutUint32(frame[4+13:], gap)
}

// Decode reads a frame's body. Key and Value point into it.
func (r *Request) Decode(body []byte) error {
	if len(body) < requestHead {
		return ErrMalformed
	}
	r.Op, r.ID, r.Session = backends.Op(body[0]), le.Uint64(body[1:]), le.Uint32(body[9:])
	gap, keyLen, rest := uint64(le.Uint32(body[13:])), int(le.Uint16(body[17:])), body[requestHead:]
	r.Group, r.Low, r.Expect, r.Limit = int(le.Uint16(body[19:])), r.ID-gap, 0, 0
	if r.Op == backends.CAS || r.Op == backends.Scan {
		if len(rest) < 8 {
			return ErrMalformed
		}
		if r.Op == backends.CAS {
			r.Expect = le.Uint64(rest)
		} else {
			r.Limit = int(min(le.Uint64(rest), 1<<31-1))
		}
		rest = rest[8:]
	}
	if gap >= MaxGap || gap > r.ID || keyLen > min(len(rest), MaxKey) || len(rest)-keyLen > MaxValue {
		return ErrMalformed
	}
	r.Key, r.Value = rest[:keyLen], rest[keyLen:]
	return nil
}

// Split appends the bodies of the whole frames at the start of data, and returns how many bytes those frames take.
// It refuses a body longer than limit as soon as its length has come.
func Split(bodies [][]byte, data []byte, limit int) (_ [][]byte, used int, err error) {
	for len(data)-used >= 4 {
		size := int(le.Uint32(data[used:]))
		if size > limit {
			return bodies, used, fmt.Errorf("%w: a frame of %d bytes", ErrMalformed, size)
		}
		next := used + 4 + size
		if next > len(data) {
			break
		}
		bodies, used = append(bodies, data[used+4:next:next]), next
	}
	return bodies, used, nil
}
