package runner

import (
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/detector"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/trial/cluster"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/results"
)

func TestConvictionsAreHeldAgainstWhatIsExpected(t *testing.T) {
	faults := []results.Fault{
		{Do: "corrupt", Targets: []uint64{2}, TookEffect: true},
		{Do: "late", Targets: []uint64{3}, TookEffect: true},
		{Do: "equivocate", Targets: []uint64{1}},
	}
	for _, c := range []struct {
		expect    string
		convicted []uint64
		failures  int
	}{
		{"", nil, 0}, {"", []uint64{2}, 1}, {"none", []uint64{2}, 1}, {"any", []uint64{1, 3}, 0},
		{"targets", []uint64{2}, 0}, {"targets", nil, 1}, {"targets", []uint64{2, 3}, 1}, {"targets", []uint64{1}, 2},
	} {
		r := &results.Trial{Faults: faults, BFT: &results.BFT{}}
		for _, id := range c.convicted {
			r.BFT.Convicted = append(r.BFT.Convicted, results.Conviction{Node: id})
		}
		if failed := judgeAudit(r, fault.Expect{Convicted: c.expect}); len(failed) != c.failures {
			t.Errorf("%+v: %q", c, failed)
		}
	}
}

func TestOnlyAVoterWhoseLastRecoveryFailedIsUnrecoverable(t *testing.T) {
	attempt := func(by backends.NodeID, failure string) cluster.Event {
		return cluster.Event{By: by, Event: node.Event{Kind: node.Recovered, Recovery: &detector.Recovery{Error: failure}}}
	}
	events := []cluster.Event{attempt(1, "no donor"), attempt(1, ""), attempt(2, ""), attempt(2, "no donor")}
	if count, stuck := recoveries(events, []backends.NodeID{1, 3}); count != 2 || stuck {
		t.Errorf("%d recoveries, unrecoverable %t", count, stuck)
	}
	_, stuck := recoveries(events, []backends.NodeID{1, 2})
	if failed := judgeAudit(&results.Trial{BFT: &results.BFT{Unrecoverable: stuck}}, fault.Expect{Convicted: "any"}); len(failed) != 1 {
		t.Errorf("node 2 is stuck, and the trial fails with %q", failed)
	}
}
