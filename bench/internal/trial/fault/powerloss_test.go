package fault_test

import (
	"testing"

	"github.com/raftbench/raftbench/bench/internal/machine/crashfs"
	"github.com/raftbench/raftbench/bench/internal/trial/system/systemtest"
)

func TestAPowerLossSaysWhatItDropped(t *testing.T) {
	for _, c := range []struct {
		fault string
		loss  crashfs.Loss
		want  string
	}{
		{"target=1", crashfs.Loss{}, "nodes [1] lost power, which dropped 0 unsynced bytes and 0 names"},
		{"target=1+2,mode=torn", crashfs.Loss{Bytes: 600, Names: 1, KeptSectors: 3, Details: []string{"create a", "600 B of b"}},
			"nodes [1 2] lost power, which dropped 1,200 unsynced bytes and 2 names, and kept 6 sectors and 0 names " +
				"(node 1: create a, 600 B of b)"},
		{"target=3", crashfs.Loss{Bytes: 1, Names: 1, WriteBacks: 1},
			"nodes [3] lost power, which dropped 1 unsynced byte and 1 name; more was unsynced than can be tracked, so some had been written back"},
	} {
		fake := systemtest.NewFake(3)
		fake.Loss = c.loss
		if r := play(t, fake, schedule(t, 3, nil, "do=power-loss,at=1s,for=1s,"+c.fault), func() {})[0]; !r.TookEffect || r.Evidence != c.want {
			t.Errorf("%s: got %q, want %q", c.fault, r.Evidence, c.want)
		}
	}
}
