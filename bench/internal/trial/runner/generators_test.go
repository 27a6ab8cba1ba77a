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

func TestEveryRegionOfClientsGetsAsManyGenerators(t *testing.T) {
	for _, c := range []struct{ hosts, regions, connections, want int }{
		{1, 1, 64, 1}, {4, 1, 64, 4}, {4, 1, 3, 3}, {1, 3, 64, 3}, {4, 3, 64, 6}, {4, 3, 5, 3}, {1, 3, 1, 1},
	} {
		if got := countGenerators(c.hosts, c.regions, c.connections); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
