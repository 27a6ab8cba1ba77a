package backends

import (
	"context"
	"runtime/debug"
	"slices"
	"time"
)

// Factory describes one backend. A library sets Open. A product sets Product, Connect or both.
type Factory struct {
	Name         string // lower case; what --backend takes
	Summary      string // one line
	Options      []Option
	Capabilities Capabilities
	// CapabilitiesUnder, if set, takes the place of Capabilities in a trial, for a backend whose options add to them.
	CapabilitiesUnder func(Options) Capabilities
	// Check, if set, refuses options that make no sense together, before anything starts.
	Check func(Options) error
	// CheckTimers, if set, likewise refuses a heartbeat and an election timeout that the backend cannot run with.
	CheckTimers func(o Options, heartbeat, electionTimeout time.Duration) error
	// Settings, if set, returns which of these suite keys take effect under the options: nodes, leader, retry_after,
	// and each key under raft, snapshot and bft, by its full name. Without it, a backend with Open takes them all and
	// any other takes none. Results list only these, and a key that no backend of a run takes is refused.
	Settings func(Options) []string
	// Resolve, if set, returns the factory that the options choose, for a backend that must ask a program what it
	// can do. It runs once, before the trials. The result has the same name and Open, and may add options.
	Resolve func(Options) (Factory, error)
	// Spawns means that Open starts another process, and returns a [Spawner]. That process then counts as the node,
	// in faults and in resources, and link faults need no Caller.
	Spawns bool
	// Describe says what is being measured, for the results.
	Describe func(Options) Description
	// Open starts one replica of a library.
	Open func(Config) (Backend, error)
	// OpenGroups starts a node's replicas of two or more groups. Without it, more than one group is unsupported.
	OpenGroups func(HostConfig) (Host, error)
	// Caller names the node that opened a peer connection from its first bytes, or returns false if it needs
	// more of them. Without it, link faults and regions are unsupported.
	Caller func(head []byte) (NodeID, bool)
	// SyncHookCaveat is set if calling Config.BeforeSync changes how the library writes, and says how. Disk faults then
	// come from a FUSE file system under the node's folder. Where there is none, this becomes a warning of the trial.
	SyncHookCaveat string
	// LogFiles is a pattern for the base names of the log's files, such as "*.log". Disk faults that come from the
	// file system then reach only these, as a hook's do. Without it they reach every sync.
	LogFiles string
	// Connect reaches a system that raftbench does not start.
	Connect func(context.Context, Options, Demand) (System, error)
	// Product returns the server that raftbench is to start, and does no I/O. With Connect set too, it returns nil
	// for options that name a running system.
	Product func(Options) Product
}

// Attaches reports whether the options name a system that is already running, whose nodes raftbench does not control.
func (f Factory) Attaches(o Options) bool {
	return f.Connect != nil && (f.Product == nil || f.Product(o) == nil)
}

// Takes reports whether one of the suite keys that Settings describes takes effect under the options.
func (f Factory) Takes(key string, o Options) bool {
	if f.Settings == nil {
		return f.Open != nil
	}
	return slices.Contains(f.Settings(o), key)
}

// Capabilities lists what a library can do. A trial that needs more is reported as unsupported. A method whose
// capability is off returns errors.ErrUnsupported.
type Capabilities struct {
	Replicated     bool // false: one node, with no log, that loses its state on a restart
	Membership     bool // Reconfigure works
	JointConsensus bool // Reconfigure takes any change at once
	Transfer       bool // TransferLeader works
	Snapshots      bool // Snapshot works
	DiskFaults     bool // Config.BeforeSync is called
	FsyncOff       bool // Config.Fsync may be false
	TLS            bool // Config.TLS is honoured; for a product, the TLS of Cluster, Server and Load
	FollowerReads  bool // Config.FollowerReads is honoured
	Volatile       bool // its log, term and vote are not synced, so Config.Fsync is false and no replica is restarted
}

// Description names the parts of a backend that are its own.
type Description struct {
	Library   string `json:"library"`
	Version   string `json:"version,omitempty"`
	LogStore  string `json:"log_store,omitempty"`
	Transport string `json:"transport,omitempty"`
	ReadPath  string `json:"read_path,omitempty"`
	// Compaction says whether a leader keeps more log for a lagging follower, and when files are deleted.
	Compaction string `json:"compaction,omitempty"`
	// PurgeMillis is the time between a [Purger]'s own deletions. A capacity search probes for that long, to meet their stall.
	PurgeMillis int64 `json:"purge_ms,omitempty"`
	// Overhead names a cost that this backend pays and the others do not. It becomes a warning of every trial.
	Overhead string `json:"overhead,omitempty"`
	// Caveat is set when the options weaken a guarantee. It becomes a warning of every trial.
	Caveat string `json:"caveat,omitempty"`
}

// ModuleVersion returns the version of a module in this binary, or "" if the build did not record it.
func ModuleVersion(path string) string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	for _, m := range append(info.Deps, &info.Main) {
		if m.Path == path {
			return m.Version
		}
	}
	return ""
}
