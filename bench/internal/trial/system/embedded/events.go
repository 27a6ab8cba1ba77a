package embedded

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/results"
)

// groupEvent is something that a node did in one group. Its Text leaves the node out.
type groupEvent struct {
	system.Event
	group   int
	several string // the text of a number of them, with a %d
}

// eventKey identifies a snapshot's event, which a node that restarts reports again when it loads the snapshot.
type eventKey struct {
	kind       node.EventKind
	by, origin backends.NodeID
	group      int
	index      uint64
}

// note keeps what a node has reported.
func (s *System) note(by backends.NodeID, e node.Event) {
	event := groupEvent{Event: system.Event{At: e.At, Node: by, Took: e.Took, Bytes: e.Bytes}, group: e.Group}
	switch e.Kind {
	case node.Elected:
		if e.Node > backends.NodeID(len(s.Nodes())) { // a fault on the leader would be aimed at it
			s.Fail(fmt.Errorf("%snode %d named node %d as the leader, and the trial has no such node", s.prefix(e.Group), by, e.Node))
			return
		}
		s.elections.note(election{groupTerm{e.Group, e.Term}, e.Node, e.At})
		return
	case node.Saved:
		event.Kind, event.Text, event.several = results.SnapshotEvent, "wrote a snapshot", "wrote %d snapshots"
	case node.Installed:
		event.Kind, event.Text, event.several = results.InstallEvent, fmt.Sprintf("loaded a snapshot of node %d", e.Node), "loaded %d snapshots"
	default:
		s.audits.note(by, e)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if key := (eventKey{e.Kind, by, e.Node, e.Group, e.Index}); !s.recorded[key] {
		s.recorded[key], s.snapshots = true, append(s.snapshots, event)
	}
}

// OpenWindow implements [system.Grouped].
func (s *System) OpenWindow(at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.window = at
}

// Events implements [system.System]. It adds what the nodes have reported to the cluster's events.
func (s *System) Events() []system.Event {
	s.mu.Lock()
	snapshots, window := s.snapshots, s.window
	s.mu.Unlock()
	events, reported := s.Cluster.Events(), slices.Concat(s.elections.events(), snapshots, s.audits.recoveryEvents())
	for _, c := range s.Convictions() {
		text := fmt.Sprintf("node %d %s%s", c.Node, c.Verdict, inGroups(c.Groups))
		events = append(events, system.Event{At: c.At, Kind: results.ConvictionEvent, Node: c.Node, Text: text})
	}
	if s.Trial.Groups > 1 {
		for _, burst := range bursts(reported, window) {
			events = append(events, merge(burst))
		}
	} else {
		for _, e := range reported {
			e.Text = fmt.Sprintf("node %d %s", e.Node, e.Text)
			events = append(events, e.Event)
		}
	}
	slices.SortStableFunc(events, func(a, b system.Event) int { return a.At.Compare(b.At) })
	return events
}

// burstLength bounds the events of a trial: a node has about one of each kind a second, however many groups it has.
const burstLength = time.Second

// bursts gathers the events of one kind and node that follow the first within burstLength, on one side of the window's start.
func bursts(events []groupEvent, window time.Time) (all [][]groupEvent) {
	type key struct {
		node         backends.NodeID
		several      string
		beforeWindow bool
	}
	open := map[key]int{}
	slices.SortStableFunc(events, func(a, b groupEvent) int { return a.At.Compare(b.At) })
	for _, e := range events {
		k := key{e.Node, e.several, e.At.Before(window)}
		if i, ok := open[k]; !ok || e.At.Sub(all[i][0].At) >= burstLength {
			open[k], all = len(all), append(all, nil)
		}
		all[open[k]] = append(all[open[k]], e)
	}
	return all
}

// merge returns one event for a burst. That of snapshots is at their end, and any other at its beginning.
func merge(burst []groupEvent) system.Event {
	sum := burst[0].Event
	began, groups := sum.At.Add(-sum.Took), []int{burst[0].group + 1}
	for _, e := range burst[1:] {
		if from := e.At.Add(-e.Took); from.Before(began) {
			began = from
		}
		if sum.Bytes, groups = sum.Bytes+e.Bytes, append(groups, e.group+1); e.Kind == results.SnapshotEvent || e.Kind == results.InstallEvent {
			sum.At, sum.Took = e.At, e.At.Sub(began)
		}
	}
	if len(burst) > 1 {
		sum.Count, sum.Text = len(burst), fmt.Sprintf(burst[0].several, len(burst))
	}
	slices.Sort(groups)
	sum.Text = fmt.Sprintf("node %d %s%s", sum.Node, sum.Text, inGroups(slices.Compact(groups)))
	return sum
}

// inGroups names the first few of the groups, which count from 1.
func inGroups(groups []int) string {
	const shown = 4
	var names []string
	for _, g := range groups[:min(shown, len(groups))] {
		names = append(names, strconv.Itoa(g))
	}
	switch {
	case len(groups) == 0:
		return ""
	case len(groups) == 1:
		return " (group " + names[0] + ")"
	case len(groups) <= shown:
		return " (groups " + strings.Join(names, ", ") + ")"
	}
	return fmt.Sprintf(" (groups %s and %d more)", strings.Join(names, ", "), len(groups)-shown)
}
