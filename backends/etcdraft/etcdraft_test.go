package etcdraft

import (
	"os"
	"slices"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/backendtest"
)

func TestMain(m *testing.M) {
	spanBytes = 256 // so that the shared log is trimmed and rewritten in short tests
	os.Exit(m.Run())
}

// TestContract takes the variants in turn, since each runs many cases at once.
func TestContract(t *testing.T) {
	storage := []string{
		"commit", "read-barrier", "close", "no-commit-without-majority", "no-read-without-majority", "failover",
		"deposed-leader", "restart", "fsync-off", "transfer", "snapshot", "snapshot-catch-up", "membership",
		"learner-has-no-vote", "join-after-compaction", "joint-change", "slow-sync", "failing-sync",
	}
	sharedStorage := slices.Concat(storage, []string{"groups-quiet", "groups-snapshot-catch-up", "groups-slow-sync", "groups-failing-sync"})
	for name, variant := range map[string]struct {
		options backends.Options
		only    []string
	}{
		"default":          {backends.Options{optWorkers: "2"}, nil}, // of three groups, two then share a worker
		"inline":           {backends.Options{optAsyncStorage: "false"}, slices.Concat(sharedStorage, []string{"groups-follower-reads"})},
		"raftbench":        {backends.Options{optLog: logRaftbench}, sharedStorage},
		"raftbench-inline": {backends.Options{optLog: logRaftbench, optAsyncStorage: "false"}, storage},
		"plain-elections":  {backends.Options{optPreVote: "false", optCheckQuorum: "false"}, slices.Concat(storage, []string{"cut-off-reads"})},
	} {
		t.Run(name, func(t *testing.T) {
			backendtest.Run(t, Factory(), backendtest.WithOptions(variant.options), backendtest.Only(variant.only...))
		})
	}
}
