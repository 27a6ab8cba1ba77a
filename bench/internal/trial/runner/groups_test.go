package runner

import (
	"slices"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/results"
)

const manyGroups = "--backend custom --groups 4 --workload ycsb-a --value-size 16 --rate 800 --duration 2s --timeout 1m "

// skipIfLate passes over a sound trial whose faults came too late to show anything.
func skipIfLate(t *testing.T, r results.Trial) {
	t.Helper()
	if r.Status == results.Undecided && r.Linearizable == "yes" && strings.Contains(r.Reason, "behind its schedule") {
		t.Skip("the machine was too busy:", r.Reason)
	}
}

func TestEveryGroupComesThroughACrashAndAReplacement(t *testing.T) {
	t.Parallel()
	r := first(t, open(t, manyGroups+"--fault do=snapshot,at=0s --fault do=kill,target=2,at=0s,for=900ms --fault do=replace,target=1,at=0s"))
	skipIfLate(t, r)
	if r.Status == results.Failed || r.Linearizable != "yes" || r.Digest == "" || !slices.Equal(r.Members.End, []uint64{2, 3, 4}) || len(r.PerGroup) != 4 {
		t.Fatalf("%s (%s): %+v", r.Status, r.Reason, r)
	}
	elections := 0
	for _, g := range r.PerGroup {
		elections += *g.Elections
	}
	if elections == 0 || elections != *r.Elections || r.Snapshots.Taken < 4 {
		t.Errorf("%d elections by group, %d in all, and %d snapshots", elections, *r.Elections, r.Snapshots.Taken)
	}
}

func TestABugInOneGroupOrOnAFollowerIsCaught(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ flags, reason string }{
		"lost writes":          {"--fault do=lose-writes,group=2,target=all,at=0s", "not linearizable"},
		"a damaged replica":    {"--fault do=corrupt,group=2,target=3,at=0s", "node 3 was convicted in group 2"},
		"a follower that lags": {"--reads any --fault do=stale-reads,group=2,target=follower,at=0s", "not linearizable"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := first(t, open(t, manyGroups+"--keys 16 "+c.flags))
			skipIfLate(t, r)
			if f := r.Faults[0]; r.Status != results.Failed || !strings.Contains(r.Reason, c.reason) || !f.TookEffect || f.Group != 2 {
				t.Errorf("%s (%s) after %+v", r.Status, r.Reason, f)
			}
		})
	}
}
