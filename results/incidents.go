package results

import "github.com/raftbench/raftbench/bft"

// Fault is one injected fault, as it happened.
type Fault struct {
	Do           string   `json:"do"`
	Targets      []uint64 `json:"targets"`
	Group        int      `json:"group,omitempty"` // from 1, if the fault was in one group only
	AtMillis     float64  `json:"at_ms"`
	HealedMillis *float64 `json:"healed_ms,omitempty"`
	TookEffect   bool     `json:"took_effect"`
	Evidence     string   `json:"evidence,omitempty"`
	// LateMillis is the most by which its start or its end was behind the schedule.
	LateMillis float64 `json:"late_ms,omitempty"`
	// Background marks one of a stream of faults, from chaos or every. Some of those may well have no effect.
	Background bool `json:"background,omitempty"`
	// DrainMillis runs from the fault until the tail of the latency is back at its earlier level, and stays there.
	// It is absent if that never happened, or if there is no earlier level.
	DrainMillis *float64 `json:"drain_ms,omitempty"`
	// Latency of the operations that were due before the fault, while it lasted, and after it.
	Before *Latency `json:"before_us,omitempty"`
	During *Latency `json:"during_us,omitempty"`
	After  *Latency `json:"after_us,omitempty"`
}

// Snapshots counts those written and those received from a peer after the window opened, over all nodes.
type Snapshots struct {
	Taken     int        `json:"taken"`
	Installed int        `json:"installed"`
	List      []Snapshot `json:"list,omitempty"`
}

// Snapshot is one that was written, or with Installed one that was received and loaded.
type Snapshot struct {
	Node       uint64  `json:"node"`
	Installed  bool    `json:"installed,omitempty"`
	AtMillis   float64 `json:"at_ms"`
	TookMillis float64 `json:"took_ms"`
	Bytes      int64   `json:"bytes"`
	// Count is set where the entry stands for the snapshots of several groups. The time is then their span, and the
	// bytes are their sum.
	Count int `json:"count,omitempty"`
}

// Members are the voters at the start and the end, and the changes between.
type Members struct {
	Start   []uint64 `json:"start"`
	End     []uint64 `json:"end"`
	Changes []Change `json:"changes,omitempty"`
}

// Change is one run of the membership plan.
type Change struct {
	Method     string   `json:"method"` // joint or single-step
	Added      []uint64 `json:"added,omitempty"`
	Removed    []uint64 `json:"removed,omitempty"`
	AtMillis   float64  `json:"at_ms"`
	TookMillis float64  `json:"took_ms"`
	Phases     []Phase  `json:"phases"`
	Error      string   `json:"error,omitempty"` // why it was given up
}

// Phase is one step of a Change: start, join, catch-up, switch, promote, transfer or remove.
type Phase struct {
	Name       string  `json:"name"`
	TookMillis float64 `json:"took_ms"`
}

// BFT is what the Byzantine-failure detector found.
type BFT struct {
	Cycles        int           `json:"cycles"`
	Recoveries    int           `json:"recoveries"`
	Unrecoverable bool          `json:"unrecoverable,omitempty"`
	Convicted     []Conviction  `json:"convicted"`
	Reliability   []Reliability `json:"reliability,omitempty"`
	// Keyring holds the public keys that verify the proofs. Absent if nobody was convicted.
	Keyring *bft.Keyring `json:"keyring,omitempty"`
}

// Conviction is a proven verdict against a node.
type Conviction struct {
	Node     uint64  `json:"node"`
	Verdict  string  `json:"verdict"` // diverged or equivocated
	AtMillis float64 `json:"at_ms"`
	// DelayMillis runs from the injected fault. Absent if none was injected into this node.
	DelayMillis *float64 `json:"delay_ms,omitempty"`
	Proof       []string `json:"proof"` // the signed statements, encoded
	// Groups are those in which the node was convicted, from 1, in a trial with several. The proof is of the first.
	Groups []int `json:"groups,omitempty"`
}

// Reliability is one node's score after one audit cycle.
type Reliability struct {
	Node     uint64  `json:"node"`
	AtMillis float64 `json:"at_ms"`
	Score    float64 `json:"score"`
	Verdict  string  `json:"verdict,omitempty"`
}
