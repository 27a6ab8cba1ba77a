package etcdraft

import (
	"testing"

	"go.etcd.io/raft/v3"
)

func TestAnAnswerServesItsRoundAndEarlierOnesOnly(t *testing.T) {
	q := reads{rounds: []round{{context: []byte("a"), index: 3}, {context: []byte("lost")}, {context: []byte("c")}, {context: []byte("d")}}}
	q.confirm([]raft.ReadState{{Index: 1, RequestCtx: []byte("of an earlier process")}, {Index: 2}, {Index: 7, RequestCtx: []byte("c")}})
	for i, want := range []uint64{3, 7, 7, 0} {
		if got := q.rounds[i].index; got != want {
			t.Errorf("round %d waits for index %d, want %d", i, got, want)
		}
	}
}

func TestABarrierWaitsForASnapshotToBeRestored(t *testing.T) {
	passed := false
	r := &replica{applied: position{index: 9}, restoring: &restoring{}}
	r.reads.rounds = []round{{index: 5, waiters: []func(error){func(err error) { passed = err == nil }}}}
	if r.releaseReads(); passed {
		t.Fatal("the barrier passed while the state machine was being restored")
	}
	if r.continueRestore(); !passed {
		t.Error("the barrier did not pass after the restore")
	}
}
