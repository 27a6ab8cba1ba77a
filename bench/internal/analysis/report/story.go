package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// stories tells, for each backend under faults, what was done, what was caught and when, and how it ended. Those with a
// conviction or a failure come first.
func (r *Report) stories() []sentence {
	var grave, rest []sentence
	for _, c := range r.cases {
		for _, g := range c.Groups {
			t := typical(c, g)
			if t == nil || len(t.Faults) == 0 && !convicted(t) {
				continue
			}
			name := g.Label
			if n := len(g.Finished()); n > 1 {
				name += fmt.Sprintf(", in repeat %d of %d", t.RepeatIndex+1, n)
			}
			parts := slices.Concat(whatWasDone(t), howServiceFared(t), whatWasCaught(t, g), howItEnded(t))
			if story := (sentence{name + ": " + strings.Join(parts, ". "), c.Title}); convicted(t) || t.Status != results.OK {
				grave = append(grave, story)
			} else {
				rest = append(rest, story)
			}
		}
	}
	return append(grave, rest...)
}

func convicted(t *results.Trial) bool { return t.BFT != nil && len(t.BFT.Convicted) > 0 }

func inGroups(c results.Conviction) string {
	if len(c.Groups) == 0 {
		return ""
	}
	return " in " + groupList(c.Groups...)
}

func seconds(ms float64) string { return units.Number(ms/1e3) + " s" }

// faultName says what was done to whom.
func faultName(f results.Fault) string {
	if len(f.Targets) == 0 {
		return f.Do
	}
	if f.Group > 0 {
		return f.Do + " " + nodeList(f.Targets) + " in " + groupList(f.Group)
	}
	return f.Do + " " + nodeList(f.Targets)
}

// faultCourse ends a sentence about a fault with how long it lasted, and whether it did anything.
func faultCourse(f results.Fault) (text string) {
	if f.HealedMillis != nil && seconds(*f.HealedMillis) != seconds(f.AtMillis) {
		text += ", until " + seconds(*f.HealedMillis)
	}
	if !f.TookEffect {
		text += " (no effect seen)"
	}
	return text
}

func whatWasDone(t *results.Trial) []string {
	const most = 4
	var faults, kinds []string
	for _, f := range t.Faults {
		faults, kinds = append(faults, faultName(f)+" at "+seconds(f.AtMillis)+faultCourse(f)), append(kinds, f.Do)
	}
	switch {
	case len(faults) == 0:
		return []string{"no fault was injected"}
	case len(faults) > most:
		return []string{fmt.Sprintf("%d faults were injected from %s on (%s)", len(faults), seconds(t.Faults[0].AtMillis), strings.Join(distinct(kinds), ", "))}
	}
	return []string{strings.Join(faults, "; ")}
}

func howServiceFared(t *results.Trial) []string {
	if t.DowntimeMillis == nil {
		return nil
	}
	text := "The longest time without service was " + units.Millis(*t.DowntimeMillis)
	if n := len(t.PerGroup); n > 1 {
		worst := highestFirst(t, downtimeOfGroup)
		text += fmt.Sprintf(" in %s (%s in the median group)", groupList(worst[0].Group), units.Millis(worst[n/2].DowntimeMillis))
	}
	if t.Elections != nil && *t.Elections > 0 {
		text += ", with " + units.Count(*t.Elections, "election")
	}
	switch r := recoveryOf(t); {
	case r == nil || !r.stalled:
	case math.IsInf(r.millis, 1):
		text += ", and the tail latency never came back to its earlier level"
	default:
		text += ", and latency was back to normal within " + units.Millis(r.millis)
	}
	return []string{text}
}

func whatWasCaught(t *results.Trial, g *compare.Group) (parts []string) {
	if t.BFT == nil {
		return nil
	}
	for _, c := range t.BFT.Convicted {
		text := fmt.Sprintf("The detector convicted node %d (%s%s) at %s", c.Node, c.Verdict, inGroups(c), seconds(c.AtMillis))
		if c.DelayMillis != nil {
			text += ", " + units.Millis(*c.DelayMillis) + " after the fault"
		}
		parts = append(parts, text)
	}
	if parts == nil {
		parts = append(parts, "The detector convicted nobody")
	}
	repeats := g.Finished()
	if caught := len(slices.DeleteFunc(g.Finished(), func(t *results.Trial) bool { return !convicted(t) })); len(repeats) > 1 && caught > 0 {
		parts = append(parts, fmt.Sprintf("It convicted a node in %d of the %d repeats", caught, len(repeats)))
	}
	if repair := describeRepair(t); repair != "" {
		parts = append(parts, repair)
	}
	return parts
}

// describeRepair says what became of a convicted node. Replicas can converge with no recovery, which needs a reason.
func describeRepair(t *results.Trial) string {
	if t.BFT.Unrecoverable {
		return "A damaged replica could not be recovered"
	}
	if t.BFT.Recoveries > 0 {
		return describeRecoveries(t)
	}
	if !convicted(t) {
		return ""
	}
	text, c := "No recovery ran", t.BFT.Convicted[0]
	if t.Settings["bft.action"] == "observe" {
		text += ", as bft.action is observe"
	}
	installed := func(s results.Snapshot) bool { return s.Installed && s.Node == c.Node }
	switch {
	case t.Converged == nil || !*t.Converged:
		return text
	case t.Members != nil && len(t.Members.End) > 0 && !slices.Contains(t.Members.End, c.Node):
		return text + fmt.Sprintf(". Node %d left the cluster, so its state no longer counts", c.Node)
	case c.Verdict == "equivocated":
		return text + ". The node lied about its state, which left its data sound"
	case t.Snapshots != nil && slices.ContainsFunc(t.Snapshots.List, installed):
		return text + ". A snapshot from a peer replaced the damaged state"
	}
	return text + ". The damage is gone all the same, as happens when later writes replace the damaged values"
}

// describeRecoveries takes the details from the timeline, if the trial's files are at hand.
func describeRecoveries(t *results.Trial) string {
	text := "The detector recovered a replica " + map[bool]string{true: "once", false: units.Count(t.BFT.Recoveries, "time")}[t.BFT.Recoveries == 1]
	timeline, err := results.ReadTimeline(t.Dir)
	if err != nil {
		return text
	}
	for _, e := range slices.Backward(timeline.Events) {
		if e.Kind == results.RecoveryEvent {
			return fmt.Sprintf("%s: at %s, %s", text, seconds(e.AtMillis), e.Text)
		}
	}
	return text
}

func howItEnded(t *results.Trial) []string {
	var facts []string
	if t.Converged != nil {
		facts = append(facts, map[bool]string{true: "the replicas agreed", false: "the replicas still differed"}[*t.Converged])
	}
	if text := map[string]string{"yes": "the history was linearizable", "no": "the history was not linearizable"}[t.Linearizable]; text != "" {
		facts = append(facts, text)
	}
	if t.LostWrites != nil {
		facts = append(facts, map[bool]string{true: "no write", false: units.Count(int(*t.LostWrites), "write")}[*t.LostWrites == 0]+" went missing")
	}
	outcome := "The trial " + verb(t.Status)
	if t.Status == results.OK {
		if outcome = "The trial passed"; violated(t) {
			outcome += ", as its scenario allows for that"
		}
	}
	if facts == nil {
		return []string{outcome}
	}
	if last := len(facts) - 1; last > 0 {
		facts[last] = "and " + facts[last]
	}
	return []string{"In the end " + strings.Join(facts, ", "), outcome}
}

func violated(t *results.Trial) bool {
	return t.Linearizable == "no" || t.LostWrites != nil && *t.LostWrites > 0 || t.Converged != nil && !*t.Converged
}
