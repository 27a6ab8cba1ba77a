package suite

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/suite/regions"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
)

// tuned returns a trial with the settings that depend on nothing but the scenario.
func (l *loader) tuned(s scenario) Trial {
	set := maps.Clone(s.sets)
	maps.Copy(set, l.user)
	t := Trial{
		Scenario:    s.name,
		Expect:      l.expect(s.expect, func(name string) value { return set["expect."+name] }),
		Leader:      backends.NodeID(l.whole(set.get("leader"), 1, fault.MaxNodes)),
		Warmup:      l.duration(set.get("warmup"), 0),
		Timeout:     l.duration(set.get("timeout"), time.Millisecond),
		Check:       l.boolean(set.get("check")),
		KeepHistory: l.choice(set.get("keep_history"), "failed", "always", "never"),
		Raft: Raft{
			Heartbeat:       l.duration(set.get("raft.heartbeat"), time.Millisecond),
			ElectionTimeout: l.duration(set.get("raft.election_timeout"), time.Millisecond),
			Fsync:           l.boolean(set.get("raft.fsync")),
			Pack:            l.boolean(set.get("raft.pack")),
		},
		Snapshot: Snapshot{
			Every:      uint64(l.whole(set.get("snapshot.every"), 1, maxCount)),
			Keep:       uint64(l.whole(set.get("snapshot.keep"), 0, maxCount)),
			EveryBytes: uint64(l.bytes(set.get("snapshot.every_bytes"), 1<<50)),
			KeepBytes:  uint64(l.bytes(set.get("snapshot.keep_bytes"), 1<<50)),
		},
		BFT: BFT{
			Enabled:  l.boolean(set.get("bft.enabled")),
			Interval: l.duration(set.get("bft.interval"), 10*time.Millisecond),
			Recover:  l.choice(set.get("bft.action"), "observe", "recover") == "recover",
		},
	}
	if t.RetryAfter = t.Raft.ElectionTimeout / 2; set["retry_after"].isSet() {
		t.RetryAfter = l.duration(set["retry_after"], time.Millisecond)
	}
	if t.Snapshot.EveryBytes == 0 {
		l.failf(set.get("snapshot.every_bytes"), "must be above 0; for no snapshots, make it and snapshot.every large")
	}
	if t.Raft.ElectionTimeout < 3*t.Raft.Heartbeat {
		at := set["raft.election_timeout"]
		l.failf(value{origin: cmp.Or(at.origin, set["raft.heartbeat"].origin)},
			"the election timeout, %s, must be at least three heartbeats of %s", t.Raft.ElectionTimeout, t.Raft.Heartbeat)
	}
	return t
}

func (l *loader) readRegions() *Regions {
	table, nodes, clients := l.user["regions.table"], l.user["regions.nodes"], l.user["regions.clients"]
	if len(nodes.items()) == 0 {
		if origin := cmp.Or(table.origin, clients.origin); origin != "" && !nodes.isSet() {
			l.failf(value{origin: origin}, "needs regions.nodes, the region of each node")
		}
		return nil
	}
	placed := &Regions{}
	for _, item := range nodes.items() {
		placed.Nodes = append(placed.Nodes, strings.ToLower(l.text(item)))
	}
	if len(placed.Nodes) > fault.MaxNodes {
		l.failf(nodes, "%d regions are past the limit of %d nodes", len(placed.Nodes), fault.MaxNodes)
		return nil
	}
	placed.Clients = cmp.Or(strings.ToLower(l.text(clients)), placed.Nodes[0])
	source := cmp.Or(l.text(table), "aws")
	if !slices.Contains(regions.Builtin, strings.ToLower(source)) {
		var err error
		source, err = filepath.Abs(table.path())
		l.fail(table, err)
	}
	l.written["regions.table"], l.written["regions.clients"] = value{text: source}, value{text: placed.Clients}
	times, err := regions.Open(source)
	if l.fail(table, err); err != nil {
		return nil
	}
	_, err = times.Among(placed.Nodes)
	l.fail(nodes, err)
	placed.RoundTrip, err = times.Among(append(slices.Clone(placed.Nodes), placed.Clients))
	l.fail(clients, err)
	return placed
}

func (l *loader) readThresholds() []Threshold {
	var all []Threshold
	for _, item := range l.user["thresholds"].items() {
		t, err := ParseThreshold(l.text(item))
		l.fail(item, err)
		all = append(all, t)
	}
	return all
}

// settings returns the effective settings that do not change what work is done.
func (t *Trial) settings() map[string]string {
	count := func(n uint64) string { return strconv.FormatUint(n, 10) }
	m := map[string]string{
		"warmup": t.Warmup.String(), "timeout": t.Timeout.String(), "retry_after": t.RetryAfter.String(),
		"leader": fmt.Sprint(t.Leader), "check": strconv.FormatBool(t.Check), "keep_history": t.KeepHistory,
		"raft.heartbeat": t.Raft.Heartbeat.String(), "raft.election_timeout": t.Raft.ElectionTimeout.String(),
		"raft.fsync": strconv.FormatBool(t.Raft.Fsync), "raft.pack": strconv.FormatBool(t.Raft.Pack),
		"snapshot.every": count(t.Snapshot.Every), "snapshot.every_bytes": count(t.Snapshot.EveryBytes),
		"snapshot.keep": count(t.Snapshot.Keep), "snapshot.keep_bytes": count(t.Snapshot.KeepBytes),
		"bft.enabled": strconv.FormatBool(t.BFT.Enabled), "bft.interval": t.BFT.Interval.String(), "bft.action": "observe",
		"expect.linearizable": t.Expect.Linearizable, "expect.converged": t.Expect.Converged, "expect.convicted": t.Expect.Convicted,
	}
	if t.BFT.Recover {
		m["bft.action"] = "recover"
	}
	maps.DeleteFunc(m, func(_, text string) bool { return text == "" })
	return m
}
