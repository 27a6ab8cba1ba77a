package etcdraft

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/internal/varint"
)

// Protobuf would allocate five objects for each entry, so messages have a codec of their own. All numbers are uvarints.
//
//	message: type reject term logTerm index commit rejectHint len(context) len(entries) context entry...
//	entry:   term type len(data) data
//
// Sender and receiver are known from the connection. The first entry's index is the message's index plus one.
const minEntryBytes = 3

var errDamaged = errors.New("cut short or out of range")

var entryTypes = [...]pb.EntryType{pb.EntryNormal, pb.EntryConfChange, pb.EntryConfChangeV2}

func onWire(t pb.MessageType) bool {
	switch t {
	case pb.MsgApp, pb.MsgAppResp, pb.MsgHeartbeat, pb.MsgHeartbeatResp, pb.MsgTimeoutNow,
		pb.MsgVote, pb.MsgVoteResp, pb.MsgPreVote, pb.MsgPreVoteResp:
		return true
	}
	return false
}

// appendHeader encodes all of a message but its entries.
func appendHeader(b []byte, m *pb.Message) []byte {
	var reject uint64
	if m.GetReject() {
		reject = 1
	}
	for _, v := range [...]uint64{
		uint64(m.GetType()), reject, m.GetTerm(), m.GetLogTerm(), m.GetIndex(), m.GetCommit(), m.GetRejectHint(),
		uint64(len(m.Context)), uint64(len(m.Entries)),
	} {
		b = binary.AppendUvarint(b, v)
	}
	return append(b, m.Context...)
}

func appendEntries(b []byte, entries []*pb.Entry) []byte {
	for _, e := range entries {
		b = append(binary.AppendUvarint(b, e.GetTerm()), byte(e.GetType()))
		b = append(binary.AppendUvarint(b, uint64(len(e.Data))), e.Data...)
	}
	return b
}

// decodeEntries returns count entries that point into the input.
func decodeEntries(d *varint.Reader, first, count uint64) []*pb.Entry {
	if count > uint64(len(d.Rest())/minEntryBytes) {
		d.Fail()
		return nil
	}
	return makeEntries(first, int(count), func(uint64) record {
		term, kind := d.Uvarint(), d.Uvarint()
		if kind >= uint64(len(entryTypes)) {
			d.Fail()
			kind = 0
		}
		return record{term: term, kind: entryTypes[kind], data: d.Bytes(d.Uvarint())}
	})
}

// makeEntries builds a run of entries with two allocations.
func makeEntries(first uint64, count int, at func(index uint64) record) []*pb.Entry {
	if count == 0 {
		return nil
	}
	slab := make([]struct {
		entry pb.Entry
		position
	}, count)
	entries := make([]*pb.Entry, count)
	for i := range slab {
		s, index := &slab[i], first+uint64(i)
		rec := at(index)
		s.position = position{index, rec.term}
		s.entry.Index, s.entry.Term, s.entry.Data = &s.index, &s.term, rec.data
		if rec.kind != pb.EntryNormal {
			s.entry.Type = rec.kind.Enum()
		}
		entries[i] = &s.entry
	}
	return entries
}

// wireMessage is a message together with all that its fields point to.
type wireMessage struct {
	message                                      pb.Message
	from, to, term, logTerm, index, commit, hint uint64
	kind                                         pb.MessageType
	reject                                       bool
}

// decodeMessages appends the messages of a frame. They all point into one copy of it.
func decodeMessages(msgs []*pb.Message, frame []byte, from, to uint64) ([]*pb.Message, error) {
	d := varint.NewReader(bytes.Clone(frame))
	for len(d.Rest()) > 0 {
		w := &wireMessage{from: from, to: to}
		w.kind, w.reject = pb.MessageType(d.Uvarint()), d.Uvarint() != 0
		w.term, w.logTerm, w.index, w.commit, w.hint = d.Uvarint(), d.Uvarint(), d.Uvarint(), d.Uvarint(), d.Uvarint()
		contextSize, count := d.Uvarint(), d.Uvarint()
		m := &w.message
		m.Type, m.From, m.To, m.Reject, m.RejectHint = &w.kind, &w.from, &w.to, &w.reject, &w.hint
		m.Term, m.LogTerm, m.Index, m.Commit = &w.term, &w.logTerm, &w.index, &w.commit
		m.Context, m.Entries = d.Bytes(contextSize), decodeEntries(&d, w.index+1, count)
		if d.Failed() {
			return msgs, errDamaged
		}
		if !onWire(w.kind) || w.term == 0 { // the library would take term 0 for a local message
			return msgs, fmt.Errorf("no peer sends %v in term %d", w.kind, w.term)
		}
		msgs = append(msgs, m)
	}
	return msgs, nil
}
