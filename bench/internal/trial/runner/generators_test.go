package runner

import (
	"testing"

	"github.com/raftbench/raftbench/results"
)

func TestSeveralGeneratorsShareConnectionsAndCountEveryPackedOperationThroughAFailover(t *testing.T) {
	t.Parallel()
	r := open(t, "--backend custom --workload mixed --rate 600 --duration 1500ms --timeout 1m --connections 50 --set raft.pack=true "+
		"--set snapshot.every=200 --fault do=kill,target=leader,at=300ms,for=500ms")
	local := r.Machines.Drivers[0]
	r.Machines.Drivers = append(r.Machines.Drivers, local, local)
	got := first(t, r)
	if got.Status == results.Failed || got.Linearizable != "yes" {
		t.Fatalf("%s, linearizable %q: %s", got.Status, got.Linearizable, got.Reason)
	}
	if got.Generator.Count != 3 || got.Connections != 50 || *got.Ops != (results.Ops{Intended: 900, OK: 900}) {
		t.Errorf("%d generators with %d connections: %+v", got.Generator.Count, got.Connections, *got.Ops)
	}
}
