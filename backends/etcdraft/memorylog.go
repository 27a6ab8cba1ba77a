package etcdraft

import (
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

const (
	pageRecords = 256 // few enough that thousands of quiet groups can each hold a page
	// entryOverhead estimates what an entry takes on the wire beside its data.
	entryOverhead = 8
)

// memoryLog is the durable log as the library reads it. It stands in for raft.MemoryStorage, which locks, has protobuf
// measure every entry that it returns, and leaves the garbage collector four objects an entry to trace.
type memoryLog struct {
	base   position // of the entry before the first
	last   uint64
	pages  []*[pageRecords]record // pages[0] is the page in which base.index falls
	recent []*pb.Entry            // the log's last entries, as the library gave them
}

type record struct {
	data []byte
	term uint64
	kind pb.EntryType
}

func (l *memoryLog) at(index uint64) *record {
	return &l.pages[index/pageRecords-l.base.index/pageRecords][index%pageRecords]
}

func (l *memoryLog) reset(base position) { *l = memoryLog{base: base, last: base.index} }

// append replaces whatever the log holds from the first of the entries on.
func (l *memoryLog) append(entries []*pb.Entry) {
	if len(entries) == 0 {
		return
	}
	first := entries[0].GetIndex()
	if first <= l.last {
		l.recent = nil // not overwritten: messages on their way may share it
	}
	l.recent = append(l.recent, entries...)
	l.last = first + uint64(len(entries)) - 1
	for uint64(len(l.pages)) <= l.last/pageRecords-l.base.index/pageRecords {
		l.pages = append(l.pages, new([pageRecords]record))
	}
	for i, e := range entries {
		*l.at(first + uint64(i)) = record{data: e.Data, term: e.GetTerm(), kind: e.GetType()}
	}
}

// releaseEntries drops the pb.Entry objects up to index, and keeps their records. Only a lagging follower asks for them again.
func (l *memoryLog) releaseEntries(index uint64) {
	if keep := l.last - min(index, l.last); keep == 0 {
		l.recent = nil
	} else if n := uint64(len(l.recent)); keep < n {
		l.recent = l.recent[n-keep:]
	}
}

// compact drops the entries up to index.
func (l *memoryLog) compact(index uint64) {
	if index <= l.base.index {
		return
	}
	base, gone := position{index, l.at(index).term}, index/pageRecords-l.base.index/pageRecords
	clear(l.pages[:gone])
	l.base, l.pages = base, l.pages[gone:]
	clear(l.pages[0][:index%pageRecords+1])
}

func (l *memoryLog) FirstIndex() (uint64, error) { return l.base.index + 1, nil }

func (l *memoryLog) LastIndex() (uint64, error) { return l.last, nil }

func (l *memoryLog) Term(index uint64) (uint64, error) {
	switch {
	case index < l.base.index:
		return 0, raft.ErrCompacted
	case index == l.base.index:
		return l.base.term, nil
	case index > l.last:
		return 0, raft.ErrUnavailable
	}
	return l.at(index).term, nil
}

func (l *memoryLog) Entries(lo, hi, maxSize uint64) ([]*pb.Entry, error) {
	if lo <= l.base.index {
		return nil, raft.ErrCompacted
	}
	if hi > l.last+1 {
		return nil, raft.ErrUnavailable
	}
	end := lo
	for size := uint64(0); end < hi; end++ {
		if size += uint64(len(l.at(end).data)) + entryOverhead; size > maxSize && end > lo {
			break
		}
	}
	if firstRecent := l.last + 1 - uint64(len(l.recent)); lo >= firstRecent {
		return l.recent[lo-firstRecent : end-firstRecent : end-firstRecent], nil
	}
	return makeEntries(lo, int(end-lo), func(index uint64) record { return *l.at(index) }), nil
}

// storage is the library's raft.Storage.
type storage struct {
	*memoryLog
	r *replica
}

func (s storage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	return s.r.state.proto(), s.r.members.confState(), nil
}

// Snapshot describes the live state, which is what sendSnapshot sends.
func (s storage) Snapshot() (*pb.Snapshot, error) {
	if s.r.restoring != nil {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	return describeSnapshot(s.r.applied, s.r.members), nil
}
