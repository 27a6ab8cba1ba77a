package core

import (
	"encoding/binary"
	"errors"

	"github.com/raftbench/raftbench/internal/varint"
)

const (
	formatVersion = 1
	maxIndex      = 1 << 62 // far enough from overflow for any sum of an index and a count
)

// ErrMalformed means that bytes are not a value in this version of the format.
var ErrMalformed = errors.New("malformed or of another format version")

// Encoder turns messages into bytes without copying their entries. Its zero value is ready.
type Encoder struct {
	heads []byte
	parts [][]byte
}

// Encode returns the pieces of one frame. They last until the next call, and no longer than m's batches.
func (e *Encoder) Encode(m *Message) [][]byte {
	b := append(e.heads[:0], formatVersion, byte(m.Type), packFlags(m.Reject, m.NeedsReply, m.Transfer)|byte(boolToUint(m.Idle))*idleFlag)
	for _, v := range [...]uint64{m.From, m.To, m.Term, m.Index, m.LogTerm, m.Hint, m.Commit, m.Round} {
		b = binary.AppendUvarint(b, v)
	}
	if m.Type == MsgSnapshot {
		b = m.Membership.Append(b)
	}
	e.parts = e.parts[:0]
	start := 0
	for _, r := range m.Entries {
		b = AppendBatchHeader(b, r)
		e.parts = append(e.parts, b[start:], r.Data)
		start = len(b)
	}
	if len(m.Entries) == 0 {
		e.parts = append(e.parts, b)
	}
	e.heads = b
	return e.parts
}

// Decode fills m from one frame, reusing m.Entries. The batches point into the frame.
func Decode(frame []byte, m *Message) error {
	r := varint.NewReader(frame)
	version, kind, flags := r.Byte(), Type(r.Byte()), r.Byte()
	*m = Message{Type: kind, Entries: m.Entries[:0]}
	m.Reject, m.NeedsReply, m.Transfer = unpackFlags(flags)
	m.Idle = flags&idleFlag != 0
	m.From, m.To = r.Uvarint(), r.Uvarint()
	for _, v := range [...]*uint64{&m.Term, &m.Index, &m.LogTerm, &m.Hint, &m.Commit, &m.Round} {
		*v = readIndex(&r)
	}
	if r.Failed() || version != formatVersion || kind < MsgPreVote || kind > MsgReadIndexReply || flags > allFlags|idleFlag {
		return ErrMalformed
	}
	var err error
	switch {
	case kind == MsgSnapshot:
		m.Membership, err = DecodeMembership(r.Rest())
	case kind == MsgAppend:
		m.Entries, err = DecodeBatches(m.Entries, m.Index+1, r.Rest())
		if err == nil && len(m.Entries) > 0 && (m.Entries[0].Term < m.LogTerm || m.Entries[len(m.Entries)-1].Term > m.Term) {
			err = ErrMalformed
		}
	case len(r.Rest()) > 0:
		err = ErrMalformed
	}
	return err
}

// AppendBatchHeader appends what goes before a batch's Data, on the wire and on disk.
func AppendBatchHeader(b []byte, r EntryBatch) []byte {
	b = append(b, byte(r.Kind))
	b = binary.AppendUvarint(b, r.Term)
	b = binary.AppendUvarint(b, r.Count)
	return binary.AppendUvarint(b, uint64(len(r.Data)))
}

// DecodeBatches appends to batches those in b, each a header and its Data, of which the first starts at index first.
func DecodeBatches(batches []EntryBatch, first uint64, b []byte) ([]EntryBatch, error) {
	term := uint64(0)
	for r := varint.NewReader(b); len(r.Rest()) > 0; {
		batch := EntryBatch{First: first, Kind: Kind(r.Byte()), Term: readIndex(&r), Count: readIndex(&r), Data: r.Bytes(r.Uvarint())}
		if r.Failed() || batch.Term < term || !batch.valid() {
			return batches, ErrMalformed
		}
		batches = append(batches, batch)
		first, term = first+batch.Count, batch.Term
	}
	return batches, nil
}

// Append appends the encoding of m to b.
func (m Membership) Append(b []byte) []byte {
	b = append(b, formatVersion)
	for _, s := range m {
		b = binary.AppendUvarint(b, s.ID)
		b = append(b, packFlags(s.Voter, s.OldVoter, s.Leaving))
		b = AppendEntry(b, []byte(s.Address))
	}
	return b
}

// DecodeMembership is the inverse of Membership.Append. The result does not point into b.
func DecodeMembership(b []byte) (Membership, error) {
	r := varint.NewReader(b)
	if r.Byte() != formatVersion {
		return nil, ErrMalformed
	}
	var m Membership
	for previous := ID(0); len(r.Rest()) > 0; {
		s := Member{ID: r.Uvarint()}
		flags := r.Byte()
		s.Voter, s.OldVoter, s.Leaving = unpackFlags(flags)
		s.Address = string(r.Bytes(r.Uvarint()))
		if r.Failed() || s.ID <= previous || flags > allFlags {
			return nil, ErrMalformed
		}
		m, previous = append(m, s), s.ID
	}
	return m, nil
}

const (
	allFlags = 1 | 2 | 4 // of packFlags
	idleFlag = 8
)

func packFlags(a, b, c bool) byte { return byte(boolToUint(a) | boolToUint(b)<<1 | boolToUint(c)<<2) }

func unpackFlags(flags byte) (a, b, c bool) { return flags&1 != 0, flags&2 != 0, flags&4 != 0 }

func boolToUint(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// readIndex reads an index, term or count, and fails the reader if it is above maxIndex.
func readIndex(r *varint.Reader) uint64 {
	v := r.Uvarint()
	if v > maxIndex {
		r.Fail()
		return 0
	}
	return v
}
