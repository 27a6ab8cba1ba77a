package replica

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/internal/logstore"
)

const (
	// A fetch ends at either bound, so that lagging followers take turns.
	fetchBytes   = 512 << 10
	fetchBatches = 1024
	// What is kept of earlier fetches is bounded as the core's cache is, but has room for a few readers.
	minFetchedBytes = 3 * fetchBytes
	maxFetchedBytes = 8 << 20
)

// logReader holds entries that were read back from disk, for followers and for a state machine that lag.
type logReader struct {
	fetched []*Fetch // oldest first
	wanted  []*Fetch // in the order asked for; the first may be outstanding
	busy    bool
	limit   int // on the bytes kept of all fetches but the newest
}

// Fetch is a read from disk that starts at an entry that the core asked for.
type Fetch struct {
	from, to uint64
	term     uint64 // the server's, when the core asked

	entries []core.EntryBatch
	bytes   int
	err     error
}

// readStored is the core's Config.ReadStored.
func (r *Replica) readStored(index uint64) (core.EntryBatch, error) {
	if batch, ok := r.cached(index); ok {
		return batch, nil
	}
	if !slices.ContainsFunc(r.logReader.wanted, func(f *Fetch) bool { return f.from == index }) {
		s := r.Status()
		r.logReader.wanted = append(r.logReader.wanted, &Fetch{from: index, to: s.Durable, term: s.Term})
	}
	if r.DeferReads {
		return core.EntryBatch{}, core.ErrNotCached
	}
	f := r.NextFetch()
	r.Load(f)
	err := r.Fetched(f)
	batch, _ := r.cached(index)
	return batch, err
}

func (r *Replica) cached(index uint64) (core.EntryBatch, bool) {
	for _, f := range slices.Backward(r.logReader.fetched) {
		i := sort.Search(len(f.entries), func(i int) bool { return f.entries[i].Last() >= index })
		// An entry may have been replaced since it was read, but never by another of the same term.
		if i < len(f.entries) && f.entries[i].First <= index && f.entries[i].Term == r.TermAt(index) {
			return f.entries[i], true
		}
	}
	return core.EntryBatch{}, false
}

// NextFetch returns a read that the core is waiting for, or nil if there is none or one is outstanding. It needs the
// lock. One can arise in Messages and in NextApply.
func (r *Replica) NextFetch() *Fetch {
	a := &r.logReader
	if a.busy || len(a.wanted) == 0 {
		return nil
	}
	a.busy = true
	return a.wanted[0]
}

// Load does a Fetch's I/O, and needs no lock.
func (r *Replica) Load(f *Fetch) {
	for next, batches := f.from, 0; next <= f.to && f.bytes < fetchBytes && batches < fetchBatches; batches++ {
		var stored logstore.EntryBatch
		var entries []core.EntryBatch
		if stored, f.err = r.log.Read(next); f.err == nil {
			entries, f.err = decodeStored(nil, stored)
		}
		if f.err != nil || batches > 0 && stored.First != next { // the log was cut meanwhile
			return
		}
		f.entries, f.bytes, next = append(f.entries, entries...), f.bytes+len(stored.Data), stored.First+uint64(stored.Count)
	}
}

// Fetched makes what Load read available to the core, and needs the lock. After an error the server must stop.
func (r *Replica) Fetched(f *Fetch) error {
	a := &r.logReader
	for kept, i := 0, len(a.fetched)-1; i >= 0; i-- {
		if kept += max(a.fetched[i].bytes, fetchBytes); kept > a.limit {
			a.fetched = slices.Delete(a.fetched, 0, i+1)
			break
		}
	}
	a.busy, a.fetched = false, append(a.fetched, f)
	a.wanted = slices.DeleteFunc(a.wanted, func(other *Fetch) bool {
		_, ok := r.cached(other.from)
		return ok || other == f
	})
	r.StoredReady()
	// The entry may have gone for a good reason: it was compacted, or a later leader truncated it.
	if _, ok := r.cached(f.from); ok || f.from <= r.Status().Base || r.Status().Term != f.term {
		return nil
	}
	return fmt.Errorf("read entry %d back from the log: %w", f.from, cmp.Or(f.err, logstore.ErrNoEntry))
}

// ForgetFetched frees the entries that were read back. It needs the lock.
func (r *Replica) ForgetFetched() { r.logReader.fetched = nil }
