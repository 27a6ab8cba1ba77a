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
//	message: group type reject term logTerm index commit rejectHint len(context) len(entries) size(entries) context entry...
//	entry:   term type len(data) data
//
// Sender and receiver are known from the connection. The first entry's index is the message's index plus one.
const minEntryBytes = 3

var errDamaged = errors.New("cut short or out of range")

var entryTypes = [...]pb.EntryType{pb.EntryNormal, pb.EntryConfChange, pb.EntryConfChangeV2}

func onWire(t pb.MessageType) bool {
	switch t {
	case pb.MsgApp, pb.MsgAppResp, pb.MsgHeartbeat, pb.MsgHeartbeatResp, pb.MsgTimeoutNow,
		pb.MsgVote, pb.MsgVoteResp, pb.MsgPreVote, pb.MsgPreVoteResp, pb.MsgReadIndex, pb.MsgReadIndexResp:
		return true
	}
	return false
}

// appendHeader encodes all of a message but its entries, which take entryBytes.
func appendHeader(b []byte, group int, m *pb.Message, entryBytes int) []byte {
	var reject uint64
	if m.GetReject() {
		reject = 1
	}
	for _, v := range [...]uint64{
		uint64(group), uint64(m.GetType()), reject, m.GetTerm(), m.GetLogTerm(), m.GetIndex(), m.GetCommit(), m.GetRejectHint(),
		uint64(len(m.Context)), uint64(len(m.Entries)), uint64(entryBytes),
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

// envelope is a received message, together with its group and all that its fields point to.
type envelope struct {
	message                                      pb.Message
	group                                        int
	from, to, term, logTerm, index, commit, hint uint64
	kind                                         pb.MessageType
	reject                                       bool
}

// decodeMessages delivers the messages of a frame. Each gets its own copy of its bytes: with one copy of the frame,
// an entry of a quiet group would keep those of all other groups in memory.
func decodeMessages(frame []byte, from, to uint64, groups int, deliver func(*envelope)) error {
	d := varint.NewReader(frame)
	for len(d.Rest()) > 0 {
		e, group := &envelope{from: from, to: to}, d.Uvarint()
		e.group, e.kind, e.reject = int(group), pb.MessageType(d.Uvarint()), d.Uvarint() != 0
		e.term, e.logTerm, e.index, e.commit, e.hint = d.Uvarint(), d.Uvarint(), d.Uvarint(), d.Uvarint(), d.Uvarint()
		contextSize, count, entryBytes := d.Uvarint(), d.Uvarint(), d.Uvarint()
		m := &e.message
		m.Type, m.From, m.To, m.Reject, m.RejectHint = &e.kind, &e.from, &e.to, &e.reject, &e.hint
		m.Term, m.LogTerm, m.Index, m.Commit = &e.term, &e.logTerm, &e.index, &e.commit
		m.Context = bytes.Clone(d.Bytes(contextSize))
		entries := varint.NewReader(bytes.Clone(d.Bytes(entryBytes)))
		m.Entries = decodeEntries(&entries, e.index+1, count)
		if d.Failed() || entries.Failed() || group >= uint64(groups) {
			return errDamaged
		}
		// The library takes term 0 for a local message. Only a forwarded ReadIndex is meant to count as one.
		if !onWire(e.kind) || (e.term == 0) != (e.kind == pb.MsgReadIndex) {
			return fmt.Errorf("no peer sends %v in term %d", e.kind, e.term)
		}
		deliver(e)
	}
	return nil
}
