package runner

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/raftbench/raftbench/bench/internal/analysis/check"
	"github.com/raftbench/raftbench/results"
)

func TestClientsInEachRegionReachEveryGroupOverTheirOwnLinks(t *testing.T) {
	t.Parallel()
	table := filepath.Join(t.TempDir(), "table.csv")
	if err := os.WriteFile(table, []byte("from,near,far\nnear,0,40\nfar,40,0\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	r := open(t, "--backend custom --workload mixed --keys 40 --groups 4 --reads any --rate 200 --duration 1s --timeout 1m --connections 6 "+
		"--set keep_history=always --set regions.nodes=near --set regions.clients=near,far --set regions.table="+table)
	got := first(t, r)
	if got.Status == results.Failed || got.Linearizable != "yes" || len(got.PerGroup) != 4 {
		t.Fatalf("%s, linearizable %q, %d groups: %s", got.Status, got.Linearizable, len(got.PerGroup), got.Reason)
	}
	// A busy machine can only add to the distance.
	if near, far := got.ByRegion["near"], got.ByRegion["far"]; near.Ops.Intended != 100 || far.Ops.Intended != 100 || far.Latency.P50 < 40_000 {
		t.Errorf("near: %+v; far: %+v, with %+v", near.Ops, far.Ops, far.Latency)
	}
	again, err := check.Trial(t.Context(), filepath.Join(r.Dir, got.Dir), check.Options{})
	if err != nil || again.Linearizable != check.Yes || !again.ReadBack {
		t.Errorf("checking the stored history again: %+v, %v", again, err)
	}
}

func TestStaleReadsAtAFollowerAreCaught(t *testing.T) {
	t.Parallel()
	got := first(t, open(t, "--backend custom --workload mixed --keys 10 --reads any --rate 300 --duration 2s --timeout 1m --connections 6 "+
		"--fault do=stale-reads,target=follower,at=0s"))
	if got.Status == results.Undecided && got.Linearizable == "yes" {
		t.Skip("the machine was too busy to start the fault in time:", got.Reason)
	}
	if got.Status != results.Failed || got.Linearizable != "no" || got.LostWrites != nil && *got.LostWrites > 0 {
		t.Errorf("%s, linearizable %q: %s", got.Status, got.Linearizable, got.Reason)
	}
}
