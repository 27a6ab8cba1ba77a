// Package timeline works out, from what was observed, what happened when: a trial's events, and the latency around
// each fault. It does no I/O.
package timeline

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// Count sets the elections and snapshots that a system reported after the window opened at start.
func Count(r *results.Trial, events []system.Event, start time.Time) {
	r.Elections, r.Snapshots = new(0), &results.Snapshots{}
	for _, e := range since(events, start) {
		switch e.Kind {
		case results.ElectionEvent:
			*r.Elections += e.Number()
			continue
		case results.SnapshotEvent:
			r.Snapshots.Taken += e.Number()
		case results.InstallEvent:
			r.Snapshots.Installed += e.Number()
		default:
			continue
		}
		r.Snapshots.List = append(r.Snapshots.List, results.Snapshot{Node: uint64(e.Node), Installed: e.Kind == results.InstallEvent,
			AtMillis: units.InMillis(e.At.Sub(start) - e.Took), TookMillis: units.InMillis(e.Took), Bytes: e.Bytes, Count: e.Count})
	}
}

// since keeps a conviction from before the window too, since it decides the verdict.
func since(events []system.Event, start time.Time) []system.Event {
	return slices.DeleteFunc(slices.Clone(events), func(e system.Event) bool { return e.At.Before(start) && e.Kind != results.ConvictionEvent })
}

// Events merges the trial's faults and membership changes with what the system reported.
func Events(r *results.Trial, reported []system.Event, start time.Time) []results.Event {
	events := []results.Event{}
	for _, f := range r.Faults {
		events = append(events, results.Event{AtMillis: f.AtMillis, Kind: results.FaultEvent, Text: fmt.Sprintf("%s %v", f.Do, f.Targets)})
		if f.HealedMillis != nil {
			events = append(events, results.Event{AtMillis: *f.HealedMillis, Kind: results.HealEvent, Text: fmt.Sprintf("%s %v ended", f.Do, f.Targets)})
		}
	}
	if r.Members != nil {
		for _, c := range r.Members.Changes {
			text := fmt.Sprintf("added %v, removed %v %s", c.Added, c.Removed, c.Error)
			events = append(events, results.Event{AtMillis: c.AtMillis + c.TookMillis, Kind: results.MembershipEvent, Text: text})
		}
	}
	for _, e := range since(reported, start) {
		events = append(events, results.Event{AtMillis: units.InMillis(e.At.Sub(start)), Kind: e.Kind, Node: uint64(e.Node), Text: e.Text})
	}
	slices.SortStableFunc(events, func(a, b results.Event) int { return cmp.Compare(a.AtMillis, b.AtMillis) })
	return events
}
