package runner

import (
	"fmt"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/cluster"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
)

// unsupported says what a trial needs that the backend lacks, or "". Nothing is imitated.
func unsupported(t suite.Trial, f backends.Factory) string {
	can := f.Capabilities
	switch {
	case f.Connect != nil && (len(t.Faults) > 0 || t.Regions != nil):
		return "faults and regions need control of the nodes, and raftbench did not start these"
	case f.Connect != nil && !t.Raft.Fsync, !t.Raft.Fsync && !can.FsyncOff:
		return "it cannot run with raft.fsync off"
	case cluster.Relayed(t) && f.Caller == nil:
		return "link faults and regions need to know who is calling a node, and its adapter cannot tell"
	}
	for _, x := range t.Faults {
		able := true
		switch {
		case x.Do.ChangesMembers():
			able = can.Membership
		case x.Do.HitsDisk():
			able = can.DiskFaults
		case x.Do == fault.Transfer:
			able = can.Transfer
		case x.Do == fault.Snapshot:
			able = can.Snapshots
		case x.Do == fault.Kill, x.Do.Byzantine():
			able = can.Replicated
		}
		if !able {
			return fmt.Sprintf("it does not support the fault %s", x.Do)
		}
		if _, err := x.Aim(fault.Cluster{Leader: 1, Voters: []backends.NodeID{1}, Same: []backends.NodeID{1}}); err != nil && !can.Replicated {
			return fmt.Sprintf("it has one node, and the fault %s needs more", x.Do)
		}
	}
	return ""
}
