package capacity

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/internal/workloads"
)

const (
	// A closed loop only has to find a throughput, so it is short.
	closedLength, closedWarmup = 2 * time.Second, time.Second
	// slowCopy is a pessimistic speed for writing, sending and loading a snapshot, in bytes a second.
	slowCopy = 8 << 20
)

// cluster is one backend at one size, and the trials that can be made of it.
type cluster struct {
	base   suite.Trial
	system system.System // never started; it says what the trials' systems can do
	nodes  int           // 0 until a system that is running already has told its size
	work   workloads.Description
}

func (c *cluster) can(f system.Feature) bool { return c.system.Supports(f) == nil }

// seesNodes reports whether the nodes' usage is measured.
func (c *cluster) seesNodes() bool {
	_, hosted := c.system.(system.Hosted)
	return hosted
}

// writeShare is the share of operations that add an entry to the log.
func (c *cluster) writeShare() float64 { return 1 - c.work.Mix["read"] - c.work.Mix["scan"] }

func (c *cluster) entryBytes() float64 { return max(c.work.MeanKeySize+c.work.MeanValueSize, 1) }

// entries turns a limit in entries and one in bytes, whichever comes first, into entries. A limit of 0 is none.
func (c *cluster) entries(count, bytes uint64) float64 {
	byBytes := float64(bytes) / c.entryBytes()
	if count == 0 || bytes == 0 {
		return max(float64(count), byBytes)
	}
	return min(float64(count), byBytes)
}

// window returns a probe's length, and whether the log grows enough in it to set off a snapshot. A probe runs for up
// to twice the suite's duration to reach one. Past that a snapshot is forced, which can only lower the capacity.
func (c *cluster) window(rate float64) (length time.Duration, snapshots bool) {
	length = c.base.Duration
	every := c.entries(c.base.Snapshot.Every, c.base.Snapshot.EveryBytes)
	if every == 0 || c.writeShare() <= 0 || !c.can(system.Snapshots) {
		return length, true // this load never meets one, so none is forced either
	}
	seconds := 1.1 * every / (rate * c.writeShare())
	if seconds > 2*length.Seconds() {
		return length, false
	}
	return max(length, time.Duration(seconds*float64(time.Second)).Round(100*time.Millisecond)), true
}

func (c *cluster) trial(rate float64, length time.Duration) suite.Trial {
	t := c.base
	t.Duration, t.Operations, t.Speed, t.Thresholds, t.Pace = length, 0, 0, nil, nil
	t.Faults, t.Work, t.Settings = slices.Clone(t.Faults), map[string]string{}, map[string]string{}
	maps.Copy(t.Work, c.base.Work)
	maps.Copy(t.Settings, c.base.Settings)
	if rate > 0 {
		t.Pace = new(*cmp.Or(c.base.Pace, &workloads.Pace{}))
		t.Pace.Rate = rate
	}
	delete(t.Work, "operations")
	t.Work["duration"] = length.String()
	return t
}

// closed is a closed loop, at full speed.
func (c *cluster) closed(clients int) suite.Trial {
	t := c.trial(0, max(min(closedLength, c.base.Duration), 10*c.farthest()))
	t.Clients, t.Connections, t.Warmup = clients, min(t.Connections, clients), min(t.Warmup, closedWarmup)
	t.Faults = slices.DeleteFunc(t.Faults, func(f fault.Fault) bool { return f.At >= t.Duration })
	return t
}

// farthest is the longest round trip between two regions of the cluster.
func (c *cluster) farthest() (longest time.Duration) {
	if r := c.base.Regions; r != nil {
		for _, a := range r.Nodes {
			for _, b := range r.Nodes {
				longest = max(longest, r.RoundTrip[a][b])
			}
		}
	}
	return longest
}

// probe offers rate under a condition. Unless that is Healthy, node lost is down from the start of the window.
func (c *cluster) probe(condition Condition, rate float64, lost backends.NodeID) suite.Trial {
	length, snapshots := c.window(rate)
	if condition == Rebuilding {
		length = c.base.Duration + time.Duration(c.work.LoadBytes/slowCopy)*time.Second + (20 * c.farthest()).Round(time.Second)
	}
	t := c.trial(rate, length)
	alive := fault.Nodes{"all"}
	if condition != Healthy {
		t.Scenario, alive = string(condition), c.others(lost)
		if t.Leader = cmp.Or(t.Leader, 1); t.Leader == lost { // the election is failover, which the plan measures apart
			t.Leader = lost%backends.NodeID(t.Nodes) + 1
		}
		t.LeadsNone = lost
		inject(&t, fault.Kill, node(lost), 0)
	}
	switch {
	case condition == Rebuilding && !c.can(system.Snapshots): // as for a product: the new node catches up in its own way
		inject(&t, fault.Replace, node(lost), length*3/10)
	case condition == Rebuilding:
		// The new node gets a snapshot only if the log has been cut, so less than was written must be kept.
		written := float64(c.work.Records) + rate*c.writeShare()*t.Warmup.Seconds()
		t.Snapshot.Keep = min(t.Snapshot.Keep, uint64(max(written/2, 1)))
		t.Settings["snapshot.keep"] = strconv.FormatUint(t.Snapshot.Keep, 10)
		inject(&t, fault.Snapshot, alive, length/20)
		inject(&t, fault.Replace, node(lost), length*3/10)
	case !snapshots:
		inject(&t, fault.Snapshot, alive, length*3/10)
	}
	return t
}

// failover kills the leader under rate.
func (c *cluster) failover(rate float64) suite.Trial {
	t := c.trial(rate, max(c.base.Duration, 8*c.base.Raft.ElectionTimeout))
	t.Scenario = "failover"
	inject(&t, fault.Kill, fault.Nodes{"leader"}, t.Duration/5)
	return t
}

func inject(t *suite.Trial, do fault.Kind, target fault.Nodes, at time.Duration) {
	t.Faults = append(t.Faults, fault.Fault{Do: do, Target: target, At: at, Count: 1})
	slices.SortStableFunc(t.Faults, func(a, b fault.Fault) int { return cmp.Compare(a.At, b.At) })
	spec := fault.Spec{"do": string(do), "target": strings.Join(target, "+"), "at": at.String()}
	t.Work["faults"] = strings.TrimPrefix(t.Work["faults"]+"; "+spec.String(), "; ")
}

func node(id backends.NodeID) fault.Nodes { return fault.Nodes{strconv.FormatUint(uint64(id), 10)} }

func (c *cluster) others(lost backends.NodeID) (names fault.Nodes) {
	for id := backends.NodeID(1); int(id) <= c.nodes; id++ {
		if id != lost {
			names = append(names, node(id)...)
		}
	}
	return names
}

// follower is the node to lose where all are alike.
func (c *cluster) follower() backends.NodeID {
	if last := backends.NodeID(c.nodes); c.base.Leader != last {
		return last
	}
	return 1
}
