package runner

import (
	"slices"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/results"
)

const manyGroups = "--backend custom --groups 4 --workload ycsb-a --value-size 16 --rate 800 --duration 2s "

func TestEveryGroupComesThroughACrashAndAReplacement(t *testing.T) {
	t.Parallel()
	r := first(t, open(t, manyGroups+"--fault do=snapshot,at=0s --fault do=kill,target=2,at=0s,for=900ms --fault do=replace,target=1,at=0s"))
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
			if f := r.Faults[0]; r.Status != results.Failed || !strings.Contains(r.Reason, c.reason) || !f.TookEffect || f.Group != 2 {
				t.Errorf("%s (%s) after %+v", r.Status, r.Reason, f)
			}
		})
	}
}
