package embedded

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bft"
	"github.com/raftbench/raftbench/results"
)

func TestGroupsAreDealtOutFromTheChosenLeader(t *testing.T) {
	s := unstarted(t, "--groups 6 --leader 2")
	anyNode := func(backends.NodeID) bool { return true }
	chosen := s.chosenLeaders()
	if !slices.Equal(chosen, []backends.NodeID{2, 3, 1, 2, 3, 1}) || leadsMost(chosen, anyNode) != 2 {
		t.Errorf("%v, with node %d as the leader", chosen, leadsMost(chosen, anyNode))
	}
	if most := leadsMost([]backends.NodeID{0, 0, 0, 2, 2, 2, 3, 1, 1}, func(id backends.NodeID) bool { return id != 2 }); most != 1 {
		t.Errorf("without node 2, node %d leads most", most)
	}
	if s.Trial.LeadsNone = 3; !slices.Equal(s.chosenLeaders(), []backends.NodeID{2, 1, 2, 1, 2, 1}) {
		t.Errorf("without node 3: %v", s.chosenLeaders())
	}
}

func TestThousandsOfElectionsAndSnapshotsAreFewEventsAndAllAreCounted(t *testing.T) {
	const groups = 4096
	s, window := unstarted(t, "--groups 4096 --keys 4096"), time.Unix(100, 0)
	s.OpenWindow(window)
	for g := range groups {
		at := window.Add(time.Duration(g-96) * time.Millisecond / 2)
		for by := range backends.NodeID(3) { // every node reports each election
			s.elections.note(election{groupTerm{g, 2}, 1, at.Add(time.Duration(by))})
		}
		for range 2 { // and a snapshot again after a restart
			s.note(2, node.Event{Kind: node.Saved, Group: g, At: at, Index: 7, Bytes: 10, Took: time.Millisecond})
		}
	}
	var got []string
	for _, e := range s.Events() {
		got = append(got, fmt.Sprint(e.At.Sub(window), " ", e.Took, " ", e.Number(), " ", e.Bytes, " ", e.Text))
	}
	want := []string{
		"-48ms 0s 96 0 node 1 won 96 elections (groups 1, 2, 3, 4 and 92 more)",
		"-500µs 48.5ms 96 960 node 2 wrote 96 snapshots (groups 1, 2, 3, 4 and 92 more)",
		"0s 0s 2000 0 node 1 won 2000 elections (groups 97, 98, 99, 100 and 1996 more)",
		"999.5ms 1.0005s 2000 20000 node 2 wrote 2000 snapshots (groups 97, 98, 99, 100 and 1996 more)",
		"1s 0s 2000 0 node 1 won 2000 elections (groups 2097, 2098, 2099, 2100 and 1996 more)",
		"1.9995s 1.0005s 2000 20000 node 2 wrote 2000 snapshots (groups 2097, 2098, 2099, 2100 and 1996 more)",
	}
	if counts := s.Elections(window); !slices.Equal(got, want) || counts[95] != 0 || counts[96] != 1 {
		t.Errorf("elections %v, events:\n%s", counts[95:97], strings.Join(got, "\n"))
	}
}

func TestANodeScoresAsItsWorstGroupOnceAnInterval(t *testing.T) {
	s, start := unstarted(t, "--groups 50"), time.Unix(100, 0)
	for second := range 90 { // longer than the judgements are kept
		for g := range 50 {
			f := bft.Finding{Node: 2, Verdict: bft.Correct, Reliability: 1.18}
			if g == 7 && second == 1 {
				f.Verdict, f.Reliability = bft.Late, 0.94
			}
			s.note(1, node.Event{Kind: node.Judged, Group: g, Index: uint64(second), At: start.Add(time.Duration(second) * time.Second), Findings: []bft.Finding{f}})
		}
	}
	b := s.Findings(start)
	want := []results.Reliability{{Node: 2, Score: 1.18, Verdict: "correct"}, {Node: 2, AtMillis: 1000, Score: 0.94, Verdict: "late"}}
	if b.Cycles != 90*50 || len(b.Reliability) != 90 || !slices.Equal(b.Reliability[:2], want) {
		t.Errorf("%d cycles, scores %+v", b.Cycles, b.Reliability)
	}
}

func TestOneGroupThatDisagreesIsNamedAndTheSystemHasNoDigest(t *testing.T) {
	members := []backends.Member{{ID: 1}, {ID: 2}}
	compare := func(alter func(*node.GroupReport, *node.Digest)) system.Convergence {
		agreed := node.GroupReport{Leader: 1, Members: members, Applied: 9}
		reports := survey{1: {agreed, agreed, agreed}, 2: {agreed, agreed, agreed}}
		digests := [3][3]node.Digest{1: {{Sum: "a"}, {Sum: "b"}, {Sum: "c"}}, 2: {{Sum: "a"}, {Sum: "b"}, {Sum: "c"}}}
		alter(&reports[2][1], &digests[2][1])
		groups := make([]comparison, 3)
		for g := range groups {
			if groups[g] = reports.comparePositions(g); groups[g].Reason == "" {
				groups[g].compareDigests(func(id backends.NodeID) node.Digest { return digests[id][g] })
			}
		}
		return sumUp(groups)
	}
	if c := compare(func(*node.GroupReport, *node.Digest) {}); c.Digest == "" || !c.Final || c.Slowest != 27 || len(c.Voters) != 2 {
		t.Errorf("all agree: %+v", c)
	}
	if c := compare(func(r *node.GroupReport, _ *node.Digest) { r.Applied = 3 }); c.Digest != "" || c.Final || !strings.HasPrefix(c.Reason, "group 2: node 2 stays") {
		t.Errorf("one is behind: %+v", c)
	}
	if c := compare(func(_ *node.GroupReport, d *node.Digest) { d.Sum = "x" }); c.Digest != "" || !c.Final || !c.Differ || c.Reasons[2] == "" || len(c.Reasons) != 1 {
		t.Errorf("one differs: %+v", c)
	}
}

func TestActingOnManyGroupsSaysHowFarItGotAndGivesUpOnADeadNode(t *testing.T) {
	s, all := unstarted(t, "--groups 1000 --keys 1000"), make([]int, 1000)
	for g := range all {
		all[g] = g
	}
	err := s.inEach(all, func(g group) error { return map[int]error{6: backends.ErrBusy}[g.index] })
	if partly, ok := errors.AsType[*system.PartialError](err); !ok || partly.Error() != "only 999 of 1000 groups (group 7: busy)" {
		t.Errorf("one fails: %v", err)
	}
	var tried atomic.Int64
	err = s.inEach(all, func(group) error {
		tried.Add(1)
		return backends.ErrClosed
	})
	if _, partly := errors.AsType[*system.PartialError](err); partly || err == nil || tried.Load() > 2*atOnce {
		t.Errorf("all fail: %v after %d", err, tried.Load())
	}
}
