package suite

import (
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/internal/workloads"
)

// Trial is everything that one measurement needs, checked and with every default filled in.
type Trial struct {
	Dir         string // a safe folder name, unique in the run
	RepeatIndex int
	Seed        uint64 // the same for all backends of one repeat

	Backend string
	Label   string
	Options backends.Options // every option, secret ones included

	WorkloadName string
	Workload     *workloads.Spec
	Nodes        int
	Leader       backends.NodeID // where leadership is put before warm-up; further groups go to the nodes after it, in turn
	LeadsNone    backends.NodeID // a node that is left out of those turns; no suite key sets it
	Groups       int             // Raft groups, from 1
	TLS          bool
	ReadsAny     bool // reads go to a client's nearest or assigned replica, not to the leader

	Pace *workloads.Pace // nil in a closed loop, and with Speed
	// Trend is a ramp or steps. Pace.Profile is the product of the two.
	Trend, Bursts workloads.Profile
	Speed         float64 // above 0: a trace runs at its recorded pace, times this
	Clients       int     // operations in flight
	// Connections is how many client connections share those operations, each with a session of its own. It is from 1
	// to Clients.
	Connections int
	Duration    time.Duration // 0: no limit in time
	// Operations, if not 0, limits the count. The window closes at the first limit, or when the stream ends.
	Operations int64
	Warmup     time.Duration
	Timeout    time.Duration
	RetryAfter time.Duration

	Scenario string
	Faults   []fault.Fault // from fault.Schedule: the scenario's and the suite's
	Expect   fault.Expect

	// KeepCluster leaves the cluster running for the next trial, which must differ only in its pace, length and faults.
	KeepCluster bool
	// StartsQuiet first finishes what the last trial on a kept cluster left to do, as is done after loading.
	StartsQuiet bool

	Check       bool
	KeepHistory string // failed, always or never
	Raft        Raft
	Snapshot    Snapshot
	Regions     *Regions
	BFT         BFT
	Thresholds  []Threshold

	Work     map[string]string // for results.Trial
	Settings map[string]string
	Swept    map[string]string // what a sweep set, by key or as BACKEND.OPTION; nil outside a sweep
	Warnings []string          // known before the run

	resolved *backends.Factory // set if the options decide what the backend can do
}

// Factory returns the trial's backend, with the capabilities that it has under the trial's options.
func (t Trial) Factory(all []backends.Factory) (f backends.Factory, found bool) {
	if t.resolved != nil {
		return *t.resolved, true
	}
	if i := slices.IndexFunc(all, func(f backends.Factory) bool { return f.Name == t.Backend }); i >= 0 {
		return all[i], true
	}
	return f, false
}

// NodesOf returns how many nodes the trial has on a backend, whatever the suite asks for. It is 0 for a system that
// raftbench does not start, whose size is learnt on connecting.
func (t Trial) NodesOf(f backends.Factory) int {
	switch {
	case f.Attaches(t.Options):
		return 0
	case !f.Capabilities.Replicated:
		return 1
	}
	return t.Nodes
}
