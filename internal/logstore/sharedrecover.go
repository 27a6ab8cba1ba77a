package logstore

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"path/filepath"
	"slices"

	"github.com/raftbench/raftbench/internal/disk"
	"github.com/raftbench/raftbench/internal/varint"
)

// OpenShared locks dir, making it if need be, and indexes the log of many groups that it holds. GroupLog.Recover then
// reads each group's part. Options.Replay is not used.
func OpenShared(dir string, opts Options) (*Shared, error) {
	if opts.FS == nil {
		opts.FS = disk.OS{}
	}
	if err := checkForLog(opts.FS, dir); err != nil {
		return nil, fmt.Errorf("open log store %s: %w", dir, err)
	}
	r := sharedRecovery{Shared: &Shared{groups: map[uint64]*GroupLog{}}, dir: dir, records: map[*GroupLog][]foundRecord{}}
	opts.Replay = r.replay
	log, found, err := open(dir, opts, true)
	if err != nil {
		return nil, err
	}
	r.log, r.last, r.torn = log, found.Next-1, found.Torn
	if err = r.index(); err == nil {
		err = r.findSnapshots()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open log store %s: %w", dir, err), log.Close())
	}
	return r.Shared, nil
}

// checkForLog refuses a folder that has snapshots of groups but no segment, before a new log is started there.
func checkForLog(files disk.FS, dir string) error {
	names, err := files.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	has := func(ext string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return filepath.Ext(name) == ext })
	}
	if has(extSnapshot) && !has(extSegment) {
		return missingLog(dir)
	}
	return nil
}

// sharedRecovery is the state of one OpenShared.
type sharedRecovery struct {
	*Shared
	dir     string
	records map[*GroupLog][]foundRecord // in the order written
	costs   []int64                     // of each batch
}

type foundRecord struct {
	extent
	moved bool
}

// replay notes where a batch's records lie, and each group's newest state.
func (r *sharedRecovery) replay(_ Meta, b Batch) error {
	if b.Count == 0 {
		return nil
	}
	whole, cost := b.Data[0], int64(0)
	for in := varint.NewReader(whole); len(in.Rest()) > 0; {
		rec, data := readRecord(&in)
		if in.Failed() {
			return &CorruptError{r.dir, 0, fmt.Sprintf("batch %d holds a malformed record", b.First)}
		}
		at := extent{
			first: rec.first, count: rec.count, batch: b.First,
			offset: uint32(len(whole) - len(in.Rest()) - len(data)), size: uint32(len(data)), sum: crc32.Checksum(data, castagnoli),
		}
		g := r.Group(rec.group)
		if !rec.moved {
			g.term, g.vote, g.base, g.next, g.stateIn = rec.term, rec.vote, rec.base, at.end(), at.batch
		}
		r.records[g] = append(r.records[g], foundRecord{at, rec.moved})
		cost += rec.cost(at)
	}
	r.costs = append(r.costs, cost)
	return nil
}

// index works out which records are live.
func (r *sharedRecovery) index() error {
	u, batches := &r.segments, r.log.locations.list
	if len(batches) != len(r.costs) {
		return &CorruptError{r.dir, 0, "a batch of the shared log replaces another"}
	}
	for i, where := range batches {
		u.extend(where.seq, where.first)
		u.add(where.first, r.costs[i])
	}
	for _, g := range r.ordered {
		g.extents = liveExtents(r.records[g], g.base)
		delete(r.records, g)
		if !g.isWhole() {
			return &CorruptError{r.dir, 0, fmt.Sprintf("group %d lacks some of its entries %d to %d, or its term and vote", g.id, g.base+1, g.next-1)}
		}
		u.hold(g.stateIn, headerCost)
		for _, e := range g.extents {
			u.hold(e.batch, e.cost())
		}
	}
	return nil
}

// liveExtents returns what remains of a group's records, by index. Moved records are out of order in the log, so it
// goes from the newest record back: each keeps the entries that no later one has replaced.
func liveExtents(records []foundRecord, base uint64) (live []extent) {
	replacedFrom := uint64(math.MaxUint64)
	for _, r := range slices.Backward(records) {
		if end := min(r.end(), replacedFrom); end > r.first && end-1 > base {
			r.count = uint32(end - r.first)
			live = append(live, r.extent)
		}
		if !r.moved {
			replacedFrom = min(replacedFrom, r.first)
		}
	}
	// Of a record and its copies, the newest counts.
	slices.SortFunc(live, func(a, b extent) int { return cmp.Or(cmp.Compare(a.first, b.first), cmp.Compare(b.batch, a.batch)) })
	return slices.CompactFunc(live, func(a, b extent) bool { return a.first == b.first })
}

// isWhole reports whether the group has its state, and every entry after base.
func (g *GroupLog) isWhole() bool {
	next := g.base + 1
	for i, e := range g.extents {
		if e.first > next || i > 0 && e.first < next {
			return false
		}
		next = e.end()
	}
	return next == g.next && g.stateIn != 0
}

// findSnapshots gives each group its snapshots, and removes those that are unfinished.
func (r *sharedRecovery) findSnapshots() error {
	return r.log.folder.findGroupSnapshots(func(group, index uint64) {
		snapshots := r.Group(group).Snapshots()
		snapshots.stored = append(snapshots.stored, index)
	})
}
