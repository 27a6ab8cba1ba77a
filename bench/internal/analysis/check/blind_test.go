package check

import (
	"slices"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/backends"
)

func blindService(seed uint64, keys, clients int, kinds ...backends.Op) *service {
	s := newService(seed, keys, clients, kinds...)
	s.blind, s.revisions = true, true
	return s
}

func TestHonestBlindWritesNeedOnlyTheReplay(t *testing.T) {
	s := blindService(1, 500, 32, allKinds[:4]...)
	s.unknown, s.crashAt = 0.01, 10_000
	paths, err := historyFiles(spoolOps(t, t.TempDir(), s.history(40_000)))
	must(t, err)
	src, err := openSpool(paths, 0)
	must(t, err)
	defer src.close()
	r, err := runReplay(t.Context(), src)
	if must(t, err); !r.proven() {
		t.Errorf("the replay doubts %d keys, and the revisions %v", len(r.suspects), r.revisions.conflict)
	}
}

func TestBlindWritesAgreeWithPorcupine(t *testing.T) {
	e, d := encoder{}, &decoder{}
	tally := map[string]int{}
	for seed := range uint64(*seeds) {
		s := blindService(seed, 1+int(seed%smallKeys), 1+int(seed/3%4), allKinds[:4]...)
		s.latency, s.unknown, s.noReadBack = 6, 0.2, true
		ops := s.history(4 + s.rng.IntN(14))
		for range seed % 4 {
			mutate(s.rng, ops)
		}
		verdict, err := judge(t.Context(), transcode(t, ops, &e, d), 0)
		must(t, err)
		if want := yesOrNo(oracle(s, ops, 0)); verdict.Linearizable != want && (want == No || !revisionsContradict(ops)) {
			t.Fatalf("seed %d: %s (%s), but porcupine says %s", seed, verdict.Linearizable, verdict.Reason, want)
		}
		tally[verdict.Linearizable]++
	}
	if tally[Yes] < *seeds/20 || tally[No] < *seeds/20 {
		t.Errorf("too few cases of some kind to mean anything: %v", tally)
	}
}

func revisionsContradict(ops []Op) bool {
	ops = slices.DeleteFunc(slices.Clone(ops), func(op Op) bool { return !op.Blind || op.Outcome != backends.OK })
	for i, a := range ops {
		for j, b := range ops {
			if i != j && (a.Position == b.Position || a.End < b.Start && a.Position > b.Position) {
				return true
			}
		}
	}
	return false
}

func TestLostBlindWritesAreCounted(t *testing.T) {
	const saved, cut = 100, 160
	for name, c := range map[string]struct {
		writes int
		reason string
	}{
		"at the end, by the values":             {cut + 1, "no write can have brought that back"},
		"overwritten since, by their revisions": {400, "already had that revision"},
	} {
		s := blindService(2, 5, 1, backends.Put)
		var cells []uint64
		s.defect = func(s *service, op *Op, _ int) bool {
			if s.position == saved && cells == nil {
				cells = slices.Clone(s.cells)
			}
			if op.ID == cut+1 { // the power fails, and takes this request with it
				s.cells, s.position, op.Outcome = cells, saved, backends.Unknown
			}
			return op.ID == cut+1
		}
		verdict := checkOps(t, s.history(c.writes))
		if verdict.Linearizable != No || verdict.LostWrites != cut-saved || !strings.Contains(verdict.Reason, c.reason) || verdict.Drawing == "" {
			t.Errorf("%s: %s, %d lost: %s", name, verdict.Linearizable, verdict.LostWrites, verdict.Reason)
		}
	}
}
