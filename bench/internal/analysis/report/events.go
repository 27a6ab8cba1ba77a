package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// event is something to mark on a timeline: by a word or two on the chart, and in full in its list.
type event struct {
	span
	detail string
}

// markedKinds are in the order in which they get room for their word.
var markedKinds = []string{
	results.ConvictionEvent, results.RecoveryEvent, results.ElectionEvent, results.RestartEvent,
	results.MembershipEvent, results.InstallEvent, results.SnapshotEvent,
}

// eventsOf returns all that happened in the window, the most important first.
func eventsOf(t *results.Trial, timeline *results.Timeline, outages []span) (events []event) {
	end := cmp.Or(t.WindowMillis, math.Inf(1))
	moment := func(ms float64, word, detail string) {
		if ms >= 0 && ms <= end {
			events = append(events, event{span{ms / 1e3, ms / 1e3, "event", word}, detail})
		}
	}
	events = faultEvents(t, timeline)
	for _, o := range outages {
		events = append(events, event{span{o.From, o.To, "down", o.Text}, o.Text + ": operations waited, and none succeeded"})
	}
	for _, kind := range markedKinds {
		for _, e := range timeline.Events {
			if e.Kind == kind {
				moment(e.AtMillis, kind, e.Text)
			}
		}
		if kind != results.RestartEvent {
			continue
		}
		for _, f := range t.Faults {
			if timeline.Format == 1 && f.Do == "kill" && f.HealedMillis != nil { // that format has no event for it
				moment(*f.HealedMillis, kind, nodeList(f.Targets)+" started again")
			}
			if drain := drainOf(f); f.Before != nil && f.TookEffect && drain > 0 && !f.Background {
				moment(afterOutage(f.AtMillis+drain, outages), "back to normal", "latency is back at its earlier level")
			}
		}
	}
	return events
}

// afterOutage moves a moment that falls in an outage to its end.
func afterOutage(ms float64, outages []span) float64 {
	for _, o := range outages {
		if o.From*1e3 <= ms && ms < o.To*1e3 {
			return o.To * 1e3
		}
	}
	return ms
}

// faultEvents gives each fault the span in which it was in force. One that was never healed lasts until its node was
// recovered, or else to the end.
func faultEvents(t *results.Trial, timeline *results.Timeline) (events []event) {
	for _, f := range t.Faults {
		e := event{span{f.AtMillis / 1e3, max(t.WindowMillis, f.AtMillis) / 1e3, "fault", faultName(f)}, faultName(f) + faultCourse(f)}
		recovered := slices.IndexFunc(timeline.Events, func(e results.Event) bool {
			return e.Kind == results.RecoveryEvent && e.AtMillis > f.AtMillis && slices.Contains(f.Targets, e.Node)
		})
		switch {
		case f.HealedMillis != nil:
			e.To = *f.HealedMillis / 1e3
		case !f.TookEffect:
			e.To = e.From
		case recovered >= 0 && t.BFT != nil && !t.BFT.Unrecoverable:
			e.To = timeline.Events[recovered].AtMillis / 1e3
		default:
			e.Text, e.detail = e.Text+", never healed", e.detail+", never healed"
		}
		events = append(events, e)
	}
	return events
}

// outagesOf finds the runs of steps in which no reply came. At a low rate or over a long distance such steps are
// normal, so a run counts only if some operation waited through it, for far longer than is usual.
func outagesOf(t *results.Trial, steps []step) (outages []span) {
	if t.DowntimeMillis == nil {
		return nil
	}
	var medians []float64
	for _, s := range steps {
		if s.Latency != nil && s.Ops.Errors() == 0 {
			medians = append(medians, s.Latency.P50/1e6)
		}
	}
	usual, downtime, longest := 0.0, *t.DowntimeMillis/1e3, 0
	if slices.Sort(medians); len(medians) > 0 {
		usual = medians[len(medians)/10]
	}
	for from := 0; from < len(steps); from++ {
		until := from
		for until < len(steps) && steps[until].Arrived == 0 {
			until++
		}
		if until == from {
			continue
		}
		o := span{From: steps[from].AtMillis / 1e3, To: steps[until-1].AtMillis/1e3 + steps[until-1].length, Class: "outage", Text: "outage"}
		waited := func(s step) bool {
			return s.Ops.Errors() > 0 || s.Latency != nil && max(s.Latency.Max, s.Latency.P99)/1e6 >= max(s.length, 3*usual, (o.To-o.From)/2)
		}
		if slices.ContainsFunc(steps[max(from-1, 0):until], waited) && downtime >= steps[from].length {
			if outages = append(outages, o); o.To-o.From > outages[longest].To-outages[longest].From {
				longest = len(outages) - 1
			}
		}
		from = until
	}
	if len(outages) > 0 {
		sharpen(&outages[longest], t, steps[0].length)
	}
	return outages
}

// sharpen gives the longest outage its measured length. Whole steps miss up to one step at each end of it.
func sharpen(o *span, t *results.Trial, step float64) {
	downtime := *t.DowntimeMillis / 1e3
	missed := downtime - (o.To - o.From)
	if missed < -step || missed > 2*step && o.To*1e3 < t.WindowMillis {
		return // the measured one is another
	}
	from := o.From - min(max(missed, 0)/2, step)
	for _, f := range t.Faults {
		if at := f.AtMillis / 1e3; at > o.From-step && at < o.From+step/2 {
			from = at
		}
	}
	o.From, o.To, o.Text = max(from, 0), max(from, 0)+downtime, "outage, "+units.Millis(*t.DowntimeMillis)
}

func notesOf(events []event) (notes []span) {
	const most = 200 // more would be a solid block
	for _, e := range events[:min(len(events), most)] {
		notes = append(notes, e.span)
	}
	return notes
}

// listEvents puts the most important events into words, in order of time.
func listEvents(events []event) (lines []string) {
	const most = 10
	listed := slices.Clone(events[:min(len(events), most)])
	slices.SortStableFunc(listed, func(a, b event) int { return cmp.Compare(a.From, b.From) })
	for _, e := range listed {
		lines = append(lines, seconds(e.From*1e3)+": "+e.words())
	}
	if len(events) > most {
		lines = append(lines, fmt.Sprintf("and %d more, in %s", len(events)-most, results.TimelineFile))
	}
	return lines
}

func (e event) words() string {
	if e.Class == "event" {
		return e.Text + ", " + e.detail
	}
	return e.detail
}
