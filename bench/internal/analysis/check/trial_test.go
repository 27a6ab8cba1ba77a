package check

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// script makes operations on one key that follow each other in time and position.
type script []Op

func (s *script) add(kind backends.Op, id, seen uint64) *Op {
	n := int64(len(*s) + 1)
	op := Op{Kind: kind, Outcome: backends.OK, ID: id, Key: []byte("k"), Start: 10 * n, End: 10*n + 5, Position: uint64(n), Seen: seen}
	if op.Sum = sumOf(id); kind == backends.Get {
		op.Sum = sumOf(seen)
	}
	*s = append(*s, op)
	return &(*s)[n-1]
}

func (s *script) put(id, seen uint64) *Op { return s.add(backends.Put, id, seen) }
func (s *script) get(seen uint64) *Op     { return s.add(backends.Get, 100, seen) }
func (s *script) delete(seen uint64) *Op  { return s.add(backends.Delete, 101, seen) }

func (s *script) lose(kind backends.Op, id, expect uint64) {
	op := s.add(kind, id, 0)
	op.Outcome, op.Position, op.Expect = backends.Unknown, 0, expect
}

func (s *script) readBack(id uint64) {
	op := s.add(backends.Scan, 102, 0)
	op.Key, op.Limit, op.ReadBack = nil, 10, true
	if id != 0 {
		op.Items = []Item{{[]byte("k"), id, sumOf(id)}}
	}
}

func TestKnownHistories(t *testing.T) {
	for _, c := range []struct {
		name   string
		write  func(*script)
		reason string // empty for yes
		lost   int64
	}{
		{"stale read", func(s *script) { s.put(1, 0); s.put(2, 1); s.get(1).Position = 1 }, "had replaced that before", 0},
		{"stale absence", func(s *script) { s.put(1, 0); s.get(0).Position = 0 }, "had replaced that before", 0},
		{"absence after an old delete", func(s *script) { s.put(1, 0); s.delete(1); s.put(2, 0); s.get(0) }, "brought that back", 0},
		{"read of the future", func(s *script) { s.get(1).Position = 9; s.put(1, 0) }, "began only after", 0},
		{"never written", func(s *script) { s.put(1, 0); s.get(7) }, "never written", 0},
		{"failed write seen", func(s *script) { s.put(1, 0).Outcome = backends.Failed; s.get(1) }, "certainly had no effect", 0},
		{"damaged value", func(s *script) { s.put(1, 0); s.get(1).Sum++ }, "the bytes are not", 0},
		{"damaged read-back", func(s *script) { s.put(1, 0).Sum++; s.readBack(1) }, "the bytes are not", 0},
		{"double apply, then a read", func(s *script) { s.put(1, 0); s.put(2, 1); s.readBack(1) }, "had replaced", 1},
		{"double apply, then a write", func(s *script) { s.put(1, 0); s.put(2, 1); s.put(3, 1) }, "applied twice", 0},
		{"double apply at once", func(s *script) { s.put(1, 1) }, "replaces itself", 0},
		{"double apply of an unknown", func(s *script) { s.lose(backends.Put, 1, 0); s.put(2, 1); s.get(1) }, "had replaced", 0},
		{"lost branch", func(s *script) { s.put(1, 0); s.put(2, 1); s.put(3, 2); s.put(4, 1); s.readBack(4) }, "was lost", 2},
		{"lost key", func(s *script) { s.put(1, 0); s.put(2, 1); s.readBack(0) }, "had replaced", 2},
		{"store fallen back", func(s *script) { s.put(1, 0); s.put(2, 1); s.readBack(1); (*s)[2].Position = 1 }, "had replaced", 1},
		{"lost delete", func(s *script) { s.put(1, 0); s.delete(1); s.readBack(1) }, "had replaced", 1},
		{"unknown write hides no earlier loss", func(s *script) {
			s.put(1, 0)
			s.put(2, 1)
			s.put(3, 1)
			s.lose(backends.Put, 4, 0)
			s.readBack(4)
		}, "was lost", 1},
		{"one unknown delete used twice", func(s *script) {
			s.lose(backends.Delete, 9, 0)
			s.put(1, 0)
			s.put(2, 0)
			s.get(0)
		}, "no order explains", 0},
		{"unknown swap that could not swap", func(s *script) { s.put(1, 0); s.put(2, 1); s.lose(backends.CAS, 3, 1); s.get(3) }, "no order explains", 0},
		{"chain of unknowns", func(s *script) {
			s.put(1, 0)
			s.lose(backends.CAS, 4, 3)
			s.lose(backends.CAS, 3, 0)
			s.lose(backends.Delete, 2, 0)
			s.readBack(4)
		}, "", 0},
		{"unknown write lands much later", func(s *script) { s.lose(backends.Put, 1, 0); s.put(2, 0); s.get(2); s.readBack(1) }, "", 0},
		{"wrong positions alone", func(s *script) { s.put(1, 0).Position = 7; s.put(2, 1); s.readBack(2) }, "", 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			var s script
			c.write(&s)
			got := checkOps(t, s)
			if got.Linearizable != yesOrNo(c.reason == "") || !strings.Contains(got.Reason, c.reason) ||
				got.LostWrites != c.lost || got.Operations != int64(len(s)) {
				t.Errorf("got %s (%s) with %d lost of %d", got.Linearizable, got.Reason, got.LostWrites, got.Operations)
			}
			if _, err := os.Stat(got.Drawing); (err == nil) != (c.reason != "") {
				t.Errorf("drawing %q: %v", got.Drawing, err)
			}
		})
	}
}

func TestHonestTrialsNeedOnlyTheReplay(t *testing.T) {
	for _, revisions := range []bool{false, true} {
		s := newService(1, 50, 256, allKinds...)
		s.unknown, s.crashAt, s.revisions, s.latency = 0.01, 9000, revisions, slowNanos*6/10 // uses every lane
		ops := s.history(40_000)
		verdict, err := Trial(t.Context(), spoolOps(t, t.TempDir(), ops), Options{Budget: time.Nanosecond})
		must(t, err)
		if verdict.Linearizable != Yes || verdict.LostWrites != 0 || verdict.Operations != int64(len(ops)) {
			t.Errorf("revisions %v: %+v", revisions, verdict)
		}
	}
}

// positionLies are what a faulty node may report in place of the true position.
var positionLies = map[string]func(s *service, old uint64) uint64{
	"old":     func(_ *service, old uint64) uint64 { return old },
	"current": func(s *service, _ uint64) uint64 { return s.position },
	"zero":    func(*service, uint64) uint64 { return 0 },
	"random":  func(s *service, _ uint64) uint64 { return s.rng.Uint64() },
}

func TestStaleReadsOnHotKeys(t *testing.T) {
	for name, lie := range positionLies {
		for _, read := range []backends.Op{backends.Get, backends.Scan} {
			s := newService(2, 4, 512, read, backends.Put)
			frozen := *s
			s.defect = func(s *service, op *Op, key int) bool {
				if op.ID < 5000 {
					frozen.cells, frozen.position = slices.Clone(s.cells), s.position
				}
				if op.ID < 5000 || op.ID > 12_000 || op.Kind != read {
					return false
				}
				frozen.execute(op, key)
				op.Position = lie(s, frozen.position)
				return true
			}
			if got := checkOps(t, s.history(15_000)); got.Linearizable != No || got.LostWrites != 0 {
				t.Errorf("%s positions: %s (%s), %d lost", name, got.Linearizable, got.Reason, got.LostWrites)
			}
		}
	}
}

func TestLostWritesAreCountedExactly(t *testing.T) {
	for name, lie := range positionLies {
		s := newService(3, 20, 256, backends.Get, backends.Put, backends.CAS)
		var dropped int64
		s.defect = func(s *service, op *Op, key int) bool {
			if op.Kind != backends.Put || op.ID%7 != 0 {
				return false
			}
			dropped++
			op.Seen, op.Position = s.cells[key], lie(s, s.position/2)
			return true
		}
		if got := checkOps(t, s.history(15_000)); got.Linearizable != No || got.LostWrites != dropped {
			t.Errorf("%s positions: %s, %d lost, want %d", name, got.Linearizable, got.LostWrites, dropped)
		}
	}
}

// Deletes and unknown writes break the chain of names, but must not make a kept write count as lost.
func TestLostWritesAmongDeletesAndUnknowns(t *testing.T) {
	for seed := range uint64(*seeds / 400) {
		s := newService(seed, 20, 64, allKinds...)
		s.unknown = 0.02 * float64(seed%2)
		var dropped int64
		s.defect = func(s *service, op *Op, key int) bool {
			if op.Kind != backends.Put || op.Outcome != backends.OK || op.ID%7 != 0 {
				return false
			}
			dropped++
			op.Seen, op.Position = s.cells[key], s.position
			return true
		}
		got := checkOps(t, s.history(8000))
		least := dropped
		if s.unknown > 0 { // an unknown write may have replaced a dropped one, for all that a client can tell
			least /= 2
		}
		if got.Linearizable != No || got.LostWrites > dropped || got.LostWrites < least {
			t.Errorf("seed %d: %s, %d lost, want %d to %d", seed, got.Linearizable, got.LostWrites, least, dropped)
		}
	}
}

func TestOnePlantedDoubleApply(t *testing.T) {
	s := newService(4, 10, 256, backends.Put)
	s.defect = func(s *service, op *Op, key int) bool {
		s.execute(op, key)
		if op.ID == 7000 {
			s.cells[key] = op.Seen // the write before it is applied once more
		}
		return true
	}
	if got := checkOps(t, s.history(15_000)); got.Linearizable != No || got.LostWrites != 1 {
		t.Errorf("%s (%s), %d lost", got.Linearizable, got.Reason, got.LostWrites)
	}
}

func TestSkewMakesNoFalseViolation(t *testing.T) {
	const skew = 5000
	var generators [2][]Op
	for i, op := range newService(5, 10, 32, allKinds...).history(20_000) {
		op.Start, op.End = op.Start+int64(i%2)*skew, op.End+int64(i%2)*skew
		generators[i%2] = append(generators[i%2], op)
	}
	dir := spoolOps(t, t.TempDir(), generators[:]...)
	for i, c := range []struct {
		options Options
		want    string
	}{{Options{}, No}, {Options{Skew: skew, Budget: 1}, Yes}, {Options{}, Yes}} { // the folder remembers the skew
		got, err := Trial(t.Context(), dir, c.options)
		must(t, err)
		if got.Linearizable != c.want {
			t.Errorf("check %d: %s (%s), want %s", i, got.Linearizable, got.Reason, c.want)
		}
	}
}

func TestScansThatOnlyPassKeyByKey(t *testing.T) {
	a, b := []byte("a"), []byte("b")
	torn := []Op{ // b is written after a, yet the scan has b without a
		{Kind: backends.Put, Outcome: backends.OK, ID: 1, Key: a, Start: -40, End: -30, Position: 1},
		{Kind: backends.Put, Outcome: backends.OK, ID: 2, Key: b, Start: -20, End: -10, Position: 2},
		{Kind: backends.Scan, Outcome: backends.OK, ID: 3, Start: -50, End: -5, Position: 2, Limit: 5, Items: []Item{{b, 2, 0}}},
	}
	if got := checkOps(t, torn); got.Linearizable != No {
		t.Errorf("a short history is searched whole, but got %s", got.Linearizable)
	}
	for i := range int64(storeSearchOperations) {
		torn = append(torn, Op{Kind: backends.Get, Outcome: backends.OK, Key: a, Start: i, End: i, Position: 2, Seen: 1})
	}
	if got := checkOps(t, torn); got.Linearizable != Unknown {
		t.Errorf("a long history got %s", got.Linearizable)
	}
}

func TestBudgetAndCancellation(t *testing.T) {
	var s script
	s.put(1, 0).Position = 7
	s.put(2, 1)
	dir := spoolOps(t, t.TempDir(), s)
	got, err := Trial(t.Context(), dir, Options{Budget: -1})
	if err != nil || got.Linearizable != Unknown || !strings.Contains(got.Reason, "ran out") {
		t.Errorf("with no time: %+v, %v", got, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Trial(ctx, dir, Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
}

func TestDamagedFilesGiveErrors(t *testing.T) {
	s := newService(6, 3, 2, allKinds...)
	s.unknown = 0.3
	dir := spoolOps(t, t.TempDir(), s.history(6))
	path := filepath.Join(dir, "history-0.bin")
	whole, err := os.ReadFile(path)
	must(t, err)
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 1 << (i % 8)
		for _, damaged := range [][]byte{whole[:i], flipped} {
			must(t, os.WriteFile(path, damaged, 0o644))
			if got, err := Trial(t.Context(), dir, Options{}); err == nil {
				t.Fatalf("damage at byte %d went unseen: %+v", i, got)
			}
		}
	}
	if _, err := Trial(t.Context(), spoolOps(t, t.TempDir(), nil), Options{}); !errors.Is(err, ErrEmpty) {
		t.Errorf("an empty history: %v", err)
	}
}

// FuzzRecords goes past the checksum: whatever decodes must also be judged without a panic.
func FuzzRecords(f *testing.F) {
	for seed := range uint64(20) {
		_, ops, _ := smallHistory(seed*7 + 1)
		lanes := map[bool]*encoder{true: {}, false: {}}
		for _, op := range ops {
			op.ReadBack = op.Kind == backends.Scan
			lanes[op.Outcome == backends.OK].record(&op)
		}
		f.Add(lanes[true].block, lanes[false].block)
	}
	f.Fuzz(func(t *testing.T, ok, open []byte) {
		m := &inMemory{}
		m.ok, _ = (&decoder{table: &m.table}).block(ok, nil)
		m.others, _ = (&decoder{table: &m.table, open: true}).block(open, nil)
		got, err := judge(t.Context(), m, time.Second)
		if err == nil && (got.LostWrites < 0 || (got.Linearizable == Yes) != (got.Reason == "")) {
			t.Errorf("%+v", got)
		}
	})
}

func TestSorterHoldsOnlyWhatIsInFlight(t *testing.T) {
	for name, lie := range positionLies {
		s := newService(7, 100, 64, backends.Get, backends.Put)
		s.crashAt = 1000
		s.defect = func(s *service, op *Op, key int) bool {
			s.execute(op, key)
			op.Position = lie(s, 1)
			return true
		}
		paths, err := historyFiles(spoolOps(t, t.TempDir(), s.history(50_000)))
		must(t, err)
		src, err := openSpool(paths, 0)
		must(t, err)
		order := newSorter(src.keys())
		must(t, src.finished(t.Context(), func(batch []event, horizon int64) {
			if order.add(batch, horizon, func(*event) {}); len(order.queues[0].held) > 4*s.clients {
				t.Errorf("%s positions: holds %d events", name, len(order.queues[0].held))
			}
		}))
		src.close()
	}
}
