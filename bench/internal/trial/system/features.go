package system

import (
	"context"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/crashfs"
	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/results"
)

// Feature is something that a trial may need of a system.
type Feature string

// The features, each with the interface through which it is used.
const (
	Pauses        Feature = "pauses"              // Nodes, with Condition.Paused
	Restarts      Feature = "restarts"            // Nodes, with Condition.Down
	DiskFaults    Feature = "disk faults"         // Nodes, with Condition.SyncDelay and SyncFails
	PowerLosses   Feature = "power loss"          // Nodes, with Condition.PowerCuts
	Bugs          Feature = "planted bugs"        // Nodes, with Condition.Bugs
	LinkFaults    Feature = "link faults"         // Links; regions need it too
	Transfers     Feature = "leader transfers"    // Transferrer
	Snapshots     Feature = "forced snapshots"    // Snapshotter
	Changes       Feature = "membership changes"  // Reconfigurer
	Defragmenting Feature = "defragmenting"       // Defragmenter
	Upgrades      Feature = "upgrades"            // Upgrader
	Audits        Feature = "audits"              // Detector
	Comparison    Feature = "comparing replicas"  // Replicas
	Groups        Feature = "more than one group" // Grouped
	FollowerReads Feature = "reads: any"
	FsyncOff      Feature = "raft.fsync off"
)

// Nodes is a system whose nodes can be put in a condition.
type Nodes interface {
	// SetCondition replaces the node's condition, which then holds through restarts. Signals have been delivered when
	// it returns, but a restart has only begun. Calls for one node must not overlap.
	SetCondition(ctx context.Context, id backends.NodeID, c Condition) error
	// Await returns once the node has started and taken on its condition, or is down or paused.
	Await(ctx context.Context, id backends.NodeID) error
	// State is what was last seen of the node. It does not wait.
	State(id backends.NodeID) NodeState
}

// Condition is what the faults in force do to one node. The zero value is a healthy node.
type Condition struct {
	Down      bool
	Paused    bool
	SyncDelay time.Duration
	SyncFails bool
	Bugs      []Bug
	PowerCuts []PowerCut // only with Down
}

// PowerCut takes what a node has not synced. It happens once, when it first appears in the node's condition.
type PowerCut struct {
	ID   int // unique in the trial
	Torn bool
	Seed uint64
}

// Bug is a misbehaviour that a node carries out itself.
type Bug struct {
	ID    int    // unique in the trial
	Name  string // the fault's kind, which also names the counter of how often it has acted
	Mode  string
	Delay time.Duration
	Seed  uint64
	Once  bool // it acts once, and not again after a restart
	Fatal bool // it ends the process
	Group int  // from 1: the only group that it acts in; 0 is all
}

// And combines the conditions of two faults. Their delays add up.
func (c Condition) And(other Condition) Condition {
	return Condition{
		Down: c.Down || other.Down, Paused: c.Paused || other.Paused,
		SyncDelay: c.SyncDelay + other.SyncDelay, SyncFails: c.SyncFails || other.SyncFails,
		Bugs: slices.Concat(c.Bugs, other.Bugs), PowerCuts: slices.Concat(c.PowerCuts, other.PowerCuts),
	}
}

// Fatal reports whether a node may end by itself in this condition. It then stays down for as long as that is so.
func (c Condition) Fatal() bool {
	return c.SyncFails || slices.ContainsFunc(c.Bugs, func(b Bug) bool { return b.Fatal })
}

// NodeState is a node as the controller has seen it.
type NodeState struct {
	Running bool // it has a process, paused or not
	Stopped bool // the operating system showed that process as stopped
	Removed bool // it is shut down for good
	Counts  Counts
	Losses  map[int]crashfs.Loss // by the ID of each PowerCut in its condition
}

// Counts says how often things have happened to a node, over all its processes. They are the evidence of faults.
type Counts map[string]int64

// The names in Counts, beside those of bugs.
const (
	Kills       = "kills"
	Stops       = "stops"
	Exits       = "exits"        // by itself, in a fatal condition
	ForcedStops = "forced stops" // those of the exits that raftbench had to bring about
	Syncs       = "syncs"
	SlowSyncs   = "slow syncs"
	FailedSyncs = "failed syncs"
)

// Mounter is a system whose nodes' folders can be on a file system that loses power.
type Mounter interface {
	// SetMountCheck is called before Supports. The check returns nil if the hosts can mount that file system, or else
	// what to do about it. It tries a mount, so a system calls it only for a trial that would use one.
	SetMountCheck(check func() error)
	// Mounted reports whether the system was started on that file system.
	Mounted() bool
}

// Links is a system whose links can be shaped.
type Links interface {
	// Shape replaces the rules of all faults. Calls must not overlap.
	Shape(ctx context.Context, rules []relay.Rule) error
	// Traffic returns what has been counted on the links. A link may be listed several times.
	Traffic(ctx context.Context) ([]relay.Counters, error)
}

// Transferrer is a system whose leadership can be moved.
type Transferrer interface {
	// Transfer makes one attempt.
	Transfer(ctx context.Context, leader, to backends.NodeID) error
}

// Snapshotter is a system whose nodes take a snapshot when asked.
type Snapshotter interface {
	// Snapshot returns once the snapshot is durable and the log compacted. It gives up by itself if that takes too long.
	Snapshot(ctx context.Context, id backends.NodeID) error
}

// Defragmenter is a system whose nodes can rewrite their storage.
type Defragmenter interface {
	// Defragment returns when that is done.
	Defragment(ctx context.Context, id backends.NodeID) error
}

// Upgrader is a system whose nodes can move to another binary.
type Upgrader interface {
	// Upgrade restarts a node on the program, and returns the version that it reports once it has caught up.
	Upgrade(ctx context.Context, id backends.NodeID, program string) (version string, err error)
}

// Reconfigurer is a system whose members can change. One change runs at a time.
type Reconfigurer interface {
	// NextID returns the id of the next node to join.
	NextID() backends.NodeID
	// Join starts a node that waits to be added. If it replaces another, it gets that one's machine and region.
	Join(ctx context.Context, replaces backends.NodeID) (backends.NodeID, error)
	// Reconfigure adds nodes that have joined, and removes others. Members shows how far it got.
	Reconfigure(ctx context.Context, add, remove []backends.NodeID) (method string, phases []results.Phase, err error)
	// Retire shuts down a node that is not a member, and frees what it held.
	Retire(ctx context.Context, id backends.NodeID) error
}
