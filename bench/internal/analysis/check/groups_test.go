package check

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// sharded is the histories of stores that ran side by side, each with positions of its own.
type sharded struct {
	ranges [][]byte
	ops    []Op
}

// add makes a history the next group's: its keys get a prefix, and its ids a high part.
func (s *sharded) add(group int, ops []Op) {
	prefix := fmt.Appendf(nil, "g%04d/", group)
	if group > 0 {
		s.ranges = append(s.ranges, prefix)
	}
	id := func(own uint64) uint64 {
		if own == 0 {
			return 0
		}
		return own + uint64(group)<<32
	}
	for _, op := range ops {
		op.Key, op.ID, op.Seen, op.Expect = slices.Concat(prefix, op.Key), id(op.ID), id(op.Seen), id(op.Expect)
		op.Items = slices.Clone(op.Items)
		for i, it := range op.Items {
			op.Items[i] = Item{slices.Concat(prefix, it.Key), id(it.ID), it.Sum}
		}
		s.ops = append(s.ops, op)
	}
}

// spool deals the operations out to the files of some generators.
func (s *sharded) spool(t testing.TB, generators int) (dir string) {
	t.Helper()
	dir = t.TempDir()
	slices.SortStableFunc(s.ops, func(a, b Op) int { return cmp.Compare(a.End, b.End) })
	for g := range generators {
		w, err := Create(filepath.Join(dir, fmt.Sprintf("history-%d.bin", g)), s.ranges...)
		must(t, err)
		for i := g; i < len(s.ops); i += generators {
			w.Record(&s.ops[i])
		}
		must(t, w.Close())
	}
	return dir
}

func shardedServices(groups, opsEach int, adjust func(group int, s *service)) *sharded {
	all := &sharded{}
	for group := range groups {
		s := newService(uint64(group), 8, 4, allKinds...)
		adjust(group, s)
		all.add(group, s.history(opsEach))
	}
	return all
}

// Replicas count entries that change nothing too, so each reports its own position for one state.
func readAtFollowers(s *service, op *Op, key int) bool {
	s.execute(op, key)
	if op.Position *= 8; op.Kind == backends.Get || op.Kind == backends.Scan {
		op.Position += s.rng.Uint64N(8)
	}
	return true
}

func TestHonestGroupsWithFollowerReadsNeedOnlyTheReplay(t *testing.T) {
	all := shardedServices(64, 400, func(group int, s *service) {
		s.latency, s.defect = slowNanos*6/10, readAtFollowers
		switch group % 3 {
		case 1:
			s.unknown, s.kinds = 0.02, allKinds[:4]
		case 2: // to place an unknown write among scans, the replay needs positions that never go back, as Raft's do not
			s.unknown, s.defect = 0.02, nil
		}
	})
	for i := range all.ops {
		if op := &all.ops[i]; op.ReadBack {
			op.Position *= 8
		}
	}
	got, err := Trial(t.Context(), all.spool(t, 3), Options{Budget: time.Nanosecond})
	if err != nil || got.Linearizable != Yes || got.Operations != int64(len(all.ops)) || !got.ReadBack {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestWritesThatOneGroupOf64LosesAreCounted(t *testing.T) {
	var lost int64
	all := shardedServices(64, 200, func(group int, s *service) {
		s.kinds = []backends.Op{backends.Put}
		s.defect = func(s *service, op *Op, key int) bool {
			if group != 41 || op.ID%50 != 0 {
				return false
			}
			op.Seen, op.Position = s.cells[key], s.position
			lost++
			return true
		}
	})
	got, err := Trial(t.Context(), all.spool(t, 1), Options{})
	if err != nil || got.Linearizable != No || got.LostWrites != lost || !strings.HasPrefix(got.Reason, "group 42: ") {
		t.Errorf("%+v, %v; %d were lost", got, err, lost)
	}
}

func TestGroupsAreLinearizableExactlyIfEachIs(t *testing.T) {
	tally := map[string]int{}
	for seed := range uint64(*seeds / 10) {
		all, legal := &sharded{}, true
		for group := range 3 {
			own := 5 * (seed*3 + uint64(group)) // honest
			if group == int(seed%3) {
				own = seed / 3
			}
			s, ops, _ := smallHistory(own)
			legal = legal && oracle(s, ops, 0)
			all.add(group, ops)
		}
		src, err := openSpool([]string{filepath.Join(all.spool(t, 1), "history-0.bin")}, 0)
		must(t, err)
		got, err := judge(t.Context(), src, 0)
		src.close()
		if err != nil || got.Linearizable != yesOrNo(legal) {
			t.Fatalf("seed %d: %s (%s), %v, but porcupine says %s", seed, got.Linearizable, got.Reason, err, yesOrNo(legal))
		}
		tally[got.Linearizable]++
	}
	if min(tally[Yes], tally[No]) < *seeds/100 {
		t.Errorf("too few cases of some kind to mean anything: %v", tally)
	}
}

func TestAScanIsJudgedWithinItsGroup(t *testing.T) {
	put := func(id uint64, key string, start, end int64) Op {
		return Op{Kind: backends.Put, Outcome: backends.OK, ID: id, Key: []byte(key), Start: start, End: end, Position: id, Sum: sumOf(id)}
	}
	item := func(id uint64, key string) Item { return Item{[]byte(key), id, sumOf(id)} }
	for name, c := range map[string]struct {
		items  []Item
		reason string
	}{
		"ends with its group": {[]Item{item(2, "m"), item(3, "n")}, ""},
		"leaves its group":    {[]Item{item(2, "m"), item(3, "n"), item(1, "x")}, "outside its group"},
		"is torn":             {[]Item{item(3, "n")}, "at one moment"},
	} {
		all := sharded{ranges: [][]byte{[]byte("m"), []byte("x")}, ops: []Op{
			put(1, "x", 0, 1), put(4, "a", 0, 1), put(2, "m", 10, 11), put(3, "n", 12, 13),
			{Kind: backends.Scan, Outcome: backends.OK, ID: 9, Key: []byte("m"), Start: 5, End: 20, Position: 3, Limit: 9, Items: c.items},
		}}
		got, err := Trial(t.Context(), all.spool(t, 1), Options{})
		if err != nil || got.Linearizable != yesOrNo(c.reason == "") || !strings.Contains(got.Reason, c.reason) || (got.Drawing == "") != (c.reason == "") {
			t.Errorf("a scan that %s: %+v, %v", name, got, err)
		}
	}
}

func TestDamagedOrDifferentRangesAreRefused(t *testing.T) {
	dir := shardedServices(3, 10, func(int, *service) {}).spool(t, 1)
	path, other := filepath.Join(dir, "history-0.bin"), filepath.Join(dir, "history-1.bin")
	w, err := Create(other)
	must(t, err)
	must(t, w.Close())
	if _, err := Trial(t.Context(), dir, Options{}); err == nil || !strings.Contains(err.Error(), "not of one trial") {
		t.Errorf("histories of different groups: %v", err)
	}
	must(t, os.Remove(other))
	whole, err := os.ReadFile(path)
	must(t, err)
	for at := len(magic) + 1; at < len(magic)+1+headerBytes+14; at++ {
		damaged := slices.Clone(whole)
		damaged[at] ^= 1
		must(t, os.WriteFile(path, damaged, 0o644))
		if got, err := Trial(t.Context(), dir, Options{}); err == nil {
			t.Errorf("damage at byte %d gave %+v", at, got)
		}
	}
}

// BenchmarkGroups checks the same number of operations and keys, in more and more groups.
func BenchmarkGroups(b *testing.B) {
	const operations, keys, clients = 2 << 20, 16384, 4096
	for _, groups := range []int{1, 16, 256, 4096} {
		b.Run(fmt.Sprint(groups), func(b *testing.B) {
			all := &sharded{}
			for group := range groups {
				s := newService(uint64(group), keys/groups, clients/groups, backends.Get, backends.Put)
				s.latency = 1e6
				all.add(group, s.history(operations/groups))
			}
			dir := all.spool(b, 1)
			all.ops = nil
			defer watchHeap(b)()
			for b.Loop() {
				if got, err := Trial(b.Context(), dir, Options{}); err != nil || got.Linearizable != Yes {
					b.Fatalf("%+v, %v", got, err)
				}
			}
			b.ReportMetric(float64(operations*b.N)/1e6/b.Elapsed().Seconds(), "Mops/s")
		})
	}
}
