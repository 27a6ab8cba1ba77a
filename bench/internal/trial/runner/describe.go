package runner

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/generator/driver"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/trial/cluster"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/results"
)

func (t *trial) describeLoad() { t.merged.Fill(&t.result) }

// news returns what happened after the window opened, each thing once: every node reports an election, and a node
// that restarts loads its snapshot again.
func (t *trial) news() (events []cluster.Event) {
	type identity struct {
		kind        node.EventKind
		by, origin  backends.NodeID
		term, index uint64
	}
	seen := map[identity]bool{}
	for _, e := range t.cluster.Events() {
		id := identity{e.Kind, e.By, e.Node, 0, e.Index}
		if e.Kind == node.Elected {
			id = identity{kind: e.Kind, term: e.Term}
		}
		fresh := e.Kind == node.Elected && e.Term > t.startTerm || e.Kind != node.Elected && !e.At.Before(t.start)
		if fresh && !seen[id] {
			events = append(events, e)
		}
		seen[id] = true
	}
	return events
}

func (t *trial) millis(at time.Time) float64 { return driver.Millis(at.Sub(t.start)) }

func (t *trial) describeEvents() {
	t.describeAudit()
	r := &t.result
	r.Elections, r.Snapshots = new(0), &results.Snapshots{}
	for _, e := range t.news() {
		switch e.Kind {
		case node.Elected:
			*r.Elections++
			continue
		case node.Saved:
			r.Snapshots.Taken++
		case node.Installed:
			r.Snapshots.Installed++
		default:
			continue
		}
		r.Snapshots.List = append(r.Snapshots.List, results.Snapshot{Node: uint64(e.By), Installed: e.Kind == node.Installed,
			AtMillis: t.millis(e.At.Add(-e.Took)), TookMillis: driver.Millis(e.Took), Bytes: e.Bytes})
	}
	for i := range r.Faults {
		if f := &r.Faults[i]; t.Expect.Installs && f.Do == string(fault.Snapshot) && r.Snapshots.Installed == 0 {
			f.TookEffect, f.Evidence = false, f.Evidence+", but no node had to be sent one"
		}
	}
}

// describeFaults sets the latency around each fault, by whole steps of the timeline. A step that the fault touches
// counts as during it. Before and after reach only as far as the neighbouring faults.
func (t *trial) describeFaults() (err error) {
	faults, steps := t.result.Faults, len(t.merged.Series)
	step := driver.Millis(t.merged.Step)
	span := func(f results.Fault) (from, until int) {
		if from = int(f.AtMillis / step); f.HealedMillis == nil {
			return from, steps
		}
		return from, max(from+1, int(math.Ceil(*f.HealedMillis/step)))
	}
	for i := range faults {
		f := &faults[i]
		from, until := span(*f)
		begin, end := 0, steps
		for _, other := range faults {
			if a, b := span(other); b <= from {
				begin = max(begin, b)
			} else if a >= until {
				end = min(end, a)
			}
		}
		var errs [3]error
		f.Before, errs[0] = t.merged.Steps(begin, from)
		f.During, errs[1] = t.merged.Steps(from, until)
		f.After, errs[2] = t.merged.Steps(until, end)
		if err = errors.Join(err, errors.Join(errs[:]...)); f.Before != nil && f.TookEffect && from < min(end, steps) {
			f.DrainMillis = drain(t.merged.Series[from:min(end, steps)], step, f.AtMillis, f.Before, t.Pace == nil && t.Speed == 0)
		}
	}
	return err
}

// drain returns the time from a fault to the end of the last slow step: one whose median is above twice the earlier
// p99, or in a closed loop one in which nothing could be sent. It returns nil if the series ends slow.
func drain(series []results.Point, step, at float64, before *results.Latency, closed bool) *float64 {
	for i, p := range slices.Backward(series) {
		if p.Latency == nil && closed || p.Latency != nil && p.Latency.P50 > 2*before.P99 {
			if i == len(series)-1 {
				return nil
			}
			return new(p.AtMillis + step - at)
		}
	}
	return new(0.0)
}

func (t *trial) events() []results.Event {
	events := []results.Event{}
	add := func(at float64, kind string, node uint64, text string) {
		events = append(events, results.Event{AtMillis: at, Kind: kind, Node: node, Text: text})
	}
	if t.cluster == nil {
		return events
	}
	for _, f := range t.result.Faults {
		add(f.AtMillis, "fault", 0, fmt.Sprintf("%s %v", f.Do, f.Targets))
		if f.HealedMillis != nil {
			add(*f.HealedMillis, "heal", 0, fmt.Sprintf("%s %v ended", f.Do, f.Targets))
		}
	}
	for _, c := range t.result.Members.Changes {
		add(c.AtMillis+c.TookMillis, "membership", 0, fmt.Sprintf("added %v, removed %v %s", c.Added, c.Removed, c.Error))
	}
	for _, e := range t.news() {
		switch at := t.millis(e.At); e.Kind {
		case node.Elected:
			add(at, "election", uint64(e.Node), fmt.Sprintf("node %d leads term %d", e.Node, e.Term))
		case node.Saved:
			add(at, "snapshot", uint64(e.By), fmt.Sprintf("node %d wrote a snapshot", e.By))
		case node.Installed:
			add(at, "install", uint64(e.By), fmt.Sprintf("node %d loaded a snapshot of node %d", e.By, e.Node))
		}
	}
	events = append(events, t.auditEvents()...)
	slices.SortStableFunc(events, func(a, b results.Event) int { return cmp.Compare(a.AtMillis, b.AtMillis) })
	return events
}

// writeWindow stores the histograms and the timeline.
func (t *trial) writeWindow() error {
	if err := t.describeFaults(); err != nil {
		return err
	}
	f, err := os.Create(filepath.Join(t.dir, results.LatencyFile))
	if err != nil {
		return err
	}
	timeline := &results.Timeline{Format: results.Format, StepMillis: driver.Millis(t.merged.Step), Series: t.merged.Series, Events: t.events()}
	return errors.Join(t.merged.WriteLog(f, t.start), f.Close(), results.WriteTimeline(t.dir, timeline))
}
