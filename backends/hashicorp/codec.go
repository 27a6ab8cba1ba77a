package hashicorp

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

// This is the encoding of the shared log and the shared transport. Appends and their answers are nearly all of the
// traffic, and are varints and byte strings. The rare messages are JSON.

var errMalformed = errors.New("malformed message or entry")

// message is a pointer to one of the library's requests or responses, which all have this method.
type message = raft.WithRPCHeader

func appendMessage(b []byte, m message) []byte {
	switch m := m.(type) {
	case *raft.AppendEntriesRequest:
		b = appendBytes(appendHeader(b, m.RPCHeader), m.Leader) //nolint:staticcheck // the library still sets it
		b = appendNumbers(b, m.Term, m.PrevLogEntry, m.PrevLogTerm, m.LeaderCommitIndex, uint64(len(m.Entries)))
		for _, e := range m.Entries {
			b = appendEntry(appendNumbers(b, e.Index), e)
		}
		return b
	case *raft.AppendEntriesResponse:
		return appendNumbers(appendHeader(b, m.RPCHeader), m.Term, m.LastLog, bit(m.Success), bit(m.NoRetryBackoff))
	}
	text, _ := json.Marshal(m) // they hold only numbers, booleans and bytes
	return append(b, text...)
}

// decodeMessage fills in m, which then points into b.
func decodeMessage(b []byte, m message) error {
	d := decoder{rest: b}
	switch m := m.(type) {
	case *raft.AppendEntriesRequest:
		m.RPCHeader, m.Leader = d.header(), d.bytes() //nolint:staticcheck // as above
		m.Term, m.PrevLogEntry, m.PrevLogTerm, m.LeaderCommitIndex = d.number(), d.number(), d.number(), d.number()
		count := d.number()
		if count > maxAppendEntries {
			return errMalformed
		}
		entries := make([]raft.Log, count)
		m.Entries = make([]*raft.Log, count)
		for i := range entries {
			entries[i], m.Entries[i] = d.entry(d.number()), &entries[i]
		}
	case *raft.AppendEntriesResponse:
		m.RPCHeader, m.Term, m.LastLog = d.header(), d.number(), d.number()
		m.Success, m.NoRetryBackoff = d.number() == 1, d.number() == 1
	default:
		return json.Unmarshal(b, m)
	}
	return d.finish()
}

func appendHeader(b []byte, h raft.RPCHeader) []byte {
	return appendBytes(appendBytes(appendNumbers(b, uint64(h.ProtocolVersion)), h.ID), h.Addr)
}

// appendEntry leaves out the index.
func appendEntry(b []byte, e *raft.Log) []byte {
	var appendedAt int64
	if !e.AppendedAt.IsZero() {
		appendedAt = e.AppendedAt.UnixNano()
	}
	return appendBytes(appendBytes(appendNumbers(b, e.Term, uint64(e.Type), uint64(appendedAt)), e.Data), e.Extensions)
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func appendBytes(b, s []byte) []byte { return append(binary.AppendUvarint(b, uint64(len(s))), s...) }

func bit(on bool) uint64 {
	if on {
		return 1
	}
	return 0
}

// decoder gives zero values once its input is bad, and reports that in finish.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.bad = true
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) bytes() (s []byte) {
	n := d.number()
	if n > uint64(len(d.rest)) {
		d.bad = true
	} else if n > 0 {
		s, d.rest = d.rest[:n:n], d.rest[n:]
	}
	return s
}

func (d *decoder) header() raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersion(d.number()), ID: d.bytes(), Addr: d.bytes()}
}

func (d *decoder) entry(index uint64) raft.Log {
	e := raft.Log{Index: index, Term: d.number(), Type: raft.LogType(d.number())}
	if appendedAt := d.number(); appendedAt != 0 {
		e.AppendedAt = time.Unix(0, int64(appendedAt))
	}
	e.Data, e.Extensions = d.bytes(), d.bytes()
	return e
}

func (d *decoder) finish() error {
	if d.bad || len(d.rest) > 0 {
		return errMalformed
	}
	return nil
}
