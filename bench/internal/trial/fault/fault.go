// Package fault is the language of faults: what users write, what it means for one trial, and the named scenarios.
// It injects nothing itself.
package fault

import (
	"slices"
	"time"
)

// Kind is what a fault does.
type Kind string

// The kinds of fault.
const (
	Kill       Kind = "kill"
	Pause      Kind = "pause"
	Isolate    Kind = "isolate"
	Partition  Kind = "partition"
	Cut        Kind = "cut"
	Delay      Kind = "delay"
	Throttle   Kind = "throttle"
	SlowDisk   Kind = "slow-disk"
	DiskError  Kind = "disk-error"
	Transfer   Kind = "transfer"
	Snapshot   Kind = "snapshot"
	Add        Kind = "add"
	Remove     Kind = "remove"
	Replace    Kind = "replace"
	Corrupt    Kind = "corrupt"
	Equivocate Kind = "equivocate"
	Late       Kind = "late"
	StaleReads Kind = "stale-reads"
	LoseWrites Kind = "lose-writes"
	Chaos      Kind = "chaos" // stands for a seeded schedule of other faults
)

// The modes that some kinds take.
const (
	Rolling   = "rolling"    // kill: one target after another
	MidChange = "mid-change" // kill: the node dies once it has begun to change the voters
	Hold      = "hold"       // link faults: bytes wait, as on a dead link
	Reset     = "reset"      // link faults: connections are refused
	Value     = "value"      // corrupt: a stored value changes
	Misapply  = "misapply"   // corrupt: a command is applied wrongly
)

// Fault is a checked Spec, with its times fixed for one trial. Its nodes are chosen when it fires.
type Fault struct {
	Do        Kind
	Target    Nodes
	At        time.Duration
	For       time.Duration // 0: it lasts until the window closes
	Forever   bool          // it says so: corrupt, which otherwise acts once, goes on
	Groups    []Nodes
	Links     []Link
	Mode      string
	Delay     time.Duration
	Jitter    time.Duration
	Bandwidth int64 // bytes a second
	Count     int
}

// Link is the traffic from some nodes to others.
type Link struct {
	From, To Nodes
	OneWay   bool
}

// grammar says which fields a kind takes, beside do and at.
type grammar struct {
	target   string // the default; "" if it takes none
	optional []string
	required []string
	modes    []string // the first is the default
}

var linkModes = []string{Hold, Reset}

var grammars = map[Kind]grammar{
	Kill:       {target: "leader", optional: []string{"for", "count"}, modes: []string{"together", Rolling, MidChange}},
	Pause:      {target: "leader", optional: []string{"for", "count"}},
	Isolate:    {target: "leader", optional: []string{"for", "count"}, modes: linkModes},
	Partition:  {target: "minority", optional: []string{"for", "count", "groups"}, modes: linkModes},
	Cut:        {required: []string{"links"}, optional: []string{"for"}, modes: linkModes},
	Delay:      {target: "all", required: []string{"delay"}, optional: []string{"for", "count", "jitter", "links"}},
	Throttle:   {target: "all", required: []string{"bandwidth"}, optional: []string{"for", "count", "links"}},
	SlowDisk:   {target: "leader", required: []string{"delay"}, optional: []string{"for", "count"}},
	DiskError:  {target: "leader", optional: []string{"for", "count"}},
	Transfer:   {target: "follower"},
	Snapshot:   {target: "all", optional: []string{"count"}},
	Add:        {optional: []string{"count"}},
	Remove:     {target: "follower", optional: []string{"count"}},
	Replace:    {target: "follower", optional: []string{"count"}},
	Corrupt:    {target: "follower", optional: []string{"for", "count"}, modes: []string{Value, Misapply}},
	Equivocate: {target: "follower", optional: []string{"for", "count"}},
	Late:       {target: "follower", optional: []string{"for", "count", "delay"}},
	StaleReads: {target: "leader", optional: []string{"for", "count"}},
	LoseWrites: {target: "leader", optional: []string{"for", "count"}},
	Chaos:      {optional: []string{"for"}},
}

// ShapesLinks reports whether the kind needs a relay in front of every node.
func (k Kind) ShapesLinks() bool {
	return slices.Contains([]Kind{Isolate, Partition, Cut, Delay, Throttle}, k)
}

// HitsDisk reports whether the kind needs the sync hook.
func (k Kind) HitsDisk() bool { return k == SlowDisk || k == DiskError }

// ChangesMembers reports whether the kind runs the membership plan.
func (k Kind) ChangesMembers() bool { return k == Add || k == Remove || k == Replace }

// Byzantine reports whether the kind is one that the detector looks for.
func (k Kind) Byzantine() bool { return k == Corrupt || k == Equivocate || k == Late }
