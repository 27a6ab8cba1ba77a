package core

import (
	"errors"
	"fmt"
	"slices"
	"sort"
)

// raftLog is the entries after base. It knows every entry's term, but holds the bytes of the newest only.
type raftLog struct {
	base, last uint64
	terms      []termStart // the first one covers base
	cache      cache
	readStored func(uint64) (EntryBatch, error)
}

// termStart is the entries of one term, up to the next span.
type termStart struct{ first, term uint64 }

// reset empties the log, which goes on after the given entry.
func (l *raftLog) reset(index, term uint64) {
	l.base, l.last = index, index
	l.terms = append(l.terms[:0], termStart{index, term})
	l.cache.chunks = nil
}

func (l *raftLog) termIndex(index uint64) int {
	if last := len(l.terms) - 1; l.terms[last].first <= index {
		return last
	}
	return sort.Search(len(l.terms), func(i int) bool { return l.terms[i].first > index }) - 1
}

// term returns the term of an entry from base to last.
func (l *raftLog) term(index uint64) uint64 { return l.terms[l.termIndex(index)].term }

func (l *raftLog) lastTerm() uint64 { return l.terms[len(l.terms)-1].term }

// termEnd returns the last index with the same term as index.
func (l *raftLog) termEnd(index uint64) uint64 {
	if i := l.termIndex(index) + 1; i < len(l.terms) {
		return l.terms[i].first - 1
	}
	return l.last
}

func (l *raftLog) has(index, term uint64) bool {
	return l.base <= index && index <= l.last && l.term(index) == term
}

// lastAtMost returns the last entry up to index whose term is no greater than term, and base if there is none.
// A log that has that term at that index can agree with this one no further.
func (l *raftLog) lastAtMost(index, term uint64) uint64 {
	index = max(min(index, l.last), l.base)
	for i := l.termIndex(index); l.terms[i].term > term; i-- {
		if i == 0 {
			return l.base
		}
		index = l.terms[i].first - 1
	}
	return index
}

func (l *raftLog) extend(tail *chunk, term, count uint64) {
	if term != l.lastTerm() {
		l.terms = append(l.terms, termStart{l.last + 1, term})
	}
	l.last += count
	l.cache.close(tail, l.last)
}

// appendBatch copies in a batch that starts right after last.
func (l *raftLog) appendBatch(r EntryBatch) {
	tail := l.cache.open(r.First, r.Term, r.Kind, len(r.Data))
	tail.data = append(tail.data, r.Data...)
	l.extend(tail, r.Term, r.Count)
}

// appendCommands encodes each command as an entry.
func (l *raftLog) appendCommands(term uint64, cmds [][]byte) {
	for len(cmds) > 0 {
		tail := l.cache.open(l.last+1, term, KindCommand, entrySize(cmds[0]))
		data, n := tail.data, 0
		for ; n < len(cmds) && entrySize(cmds[n]) <= cap(data)-len(data); n++ {
			data = AppendEntry(data, cmds[n])
		}
		tail.data, cmds = data, cmds[n:]
		l.extend(tail, term, uint64(n))
	}
}

// truncate drops the entries from index on, which must be after base.
func (l *raftLog) truncate(index uint64) {
	l.terms = l.terms[:l.termIndex(index-1)+1]
	l.last = index - 1
	l.cache.truncate(index)
}

// compact moves base up to index.
func (l *raftLog) compact(index uint64) {
	l.terms = slices.Delete(l.terms, 0, l.termIndex(index))
	l.terms[0].first, l.base = index, index
}

// read appends to batches the entries from..to. It stops at about size bytes, but reads at least one entry
// unless that entry is still being read from disk.
func (l *raftLog) read(batches []EntryBatch, from, to uint64, size int) ([]EntryBatch, error) {
	for start := len(batches); from <= to && size > 0; {
		var r EntryBatch
		if ch := l.cache.find(from); ch != nil {
			r = ch.read(from, to, size)
		} else {
			var err error
			if r, err = l.readFromDisk(from, to, size); err != nil || r.Count == 0 {
				return batches, err
			}
		}
		if len(r.Data) > size && len(batches) > start {
			break
		}
		batches = append(batches, r)
		from, size = r.Last()+1, size-len(r.Data)
	}
	return batches, nil
}

// readFromDisk copies stored entries from `from` on into one batch.
func (l *raftLog) readFromDisk(from, to uint64, size int) (EntryBatch, error) {
	// A stored batch may reach past a later truncation, but never while its term matches the log's.
	to = min(to, l.termEnd(from))
	if len(l.cache.chunks) > 0 {
		to = min(to, l.cache.chunks[0].first()-1)
	}
	joined := EntryBatch{First: from, Term: l.term(from)}
	for from <= to {
		r, err := l.readStored(from)
		if errors.Is(err, ErrNotCached) {
			break
		}
		if err != nil {
			return EntryBatch{}, fmt.Errorf("read entry %d back from the log: %w", from, err)
		}
		if r.First > from || r.Last() < from || r.Term != joined.Term {
			return EntryBatch{}, fmt.Errorf("the stored log does not hold entry %d of term %d", from, joined.Term)
		}
		r = r.slice(from, to).limitBytes(size - len(joined.Data))
		if joined.Count > 0 && (r.Kind != KindCommand || len(joined.Data)+len(r.Data) > size) {
			break
		}
		joined.Kind, joined.Count, joined.Data = r.Kind, joined.Count+r.Count, append(joined.Data, r.Data...)
		if from += r.Count; r.Kind != KindCommand {
			break
		}
	}
	return joined, nil
}
