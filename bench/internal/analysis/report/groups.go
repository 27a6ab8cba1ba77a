package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// This file is about Raft groups. A compare.Group is something else: the repeats of one backend.

func throughputOfGroup(g results.GroupStats) float64 { return g.Throughput }
func downtimeOfGroup(g results.GroupStats) float64   { return g.DowntimeMillis }
func sentToGroup(g results.GroupStats) float64       { return float64(g.Sent) }

// highestFirst sorts a trial's groups by one of their values.
func highestFirst(t *results.Trial, of func(results.GroupStats) float64) []results.GroupStats {
	return slices.SortedStableFunc(slices.Values(t.PerGroup), func(a, b results.GroupStats) int { return cmp.Compare(of(b), of(a)) })
}

// hotGroup returns the group that was sent most, and its share of all operations. It is hot if it got half as much again
// as its keys would get from an even workload, and more than chance gives the luckiest of thousands.
func hotGroup(t *results.Trial) (group int, share float64, hot bool) {
	var sent float64
	for _, g := range t.PerGroup {
		sent += float64(g.Sent)
	}
	groups, keys := float64(len(t.PerGroup)), float64(t.Keys)
	if groups < 2 || sent <= 0 {
		return 0, 0, false
	}
	expected := sent / groups
	if keys >= groups { // with few keys, some groups have one more than the others
		expected = sent * math.Ceil(keys/groups) / keys
	}
	busiest := highestFirst(t, sentToGroup)[0]
	got := float64(busiest.Sent)
	return busiest.Group, got / sent, got >= 1.5*expected && got > expected+6*math.Sqrt(expected)+6
}

// hotGroups has a sentence for each case with one. The workload decides it, so one backend stands for all.
func (r *Report) hotGroups() (sentences []sentence) {
	for _, c := range r.cases {
		for _, t := range finished([]*compare.Case{c}) {
			if group, share, hot := hotGroup(t); hot {
				sentences = append(sentences, sentence{fmt.Sprintf("Group %d of %s was hot: it got %s of the operations, %s times an even share",
					group, units.Number(float64(len(t.PerGroup))), units.Percent(share), units.Number(share*float64(len(t.PerGroup)))), c.Title})
				break
			}
		}
	}
	return sentences
}

// groupSpread has one row for each backend, however many groups there are.
func (r *Report) groupSpread() *grid {
	g := newGrid("backend", ">quietest group", ">median group", ">busiest group", ">median downtime", ">worst downtime",
		">with an election", ">sent nothing", "no success")
	r.eachTypical(func(c *compare.Case, t *results.Trial) {
		n := len(t.PerGroup)
		if n < 2 {
			return
		}
		busiest, worst := highestFirst(t, throughputOfGroup), highestFirst(t, downtimeOfGroup)
		count := func(is func(results.GroupStats) bool) cell {
			if found := len(slices.DeleteFunc(slices.Clone(t.PerGroup), func(g results.GroupStats) bool { return !is(g) })); found > 0 {
				return cell{Text: units.Count(found, "group")}
			}
			return cell{Text: absent}
		}
		top := cell{Text: units.Rate(busiest[0].Throughput), Small: groupList(busiest[0].Group)}
		if group, _, hot := hotGroup(t); hot && group == busiest[0].Group {
			top.Small, top.Class = top.Small+", hot", "doubt"
		}
		dead := cell{Text: absent}
		if groups := t.DeadGroups(); groups != nil {
			dead = cell{Text: groupList(groups...), Class: "bad"}
		}
		g.add(c.Title, r.backend(t.Label), cell{Text: units.Rate(busiest[n-1].Throughput)}, cell{Text: units.Rate(busiest[n/2].Throughput)}, top,
			cell{Text: units.Millis(worst[n/2].DowntimeMillis)}, cell{Text: units.Millis(worst[0].DowntimeMillis), Small: groupList(worst[0].Group)},
			count(func(g results.GroupStats) bool { return g.Elections != nil && *g.Elections > 0 }),
			count(func(g results.GroupStats) bool { return g.Sent == 0 }), dead)
	})
	g.Note = "Throughput and downtime over the groups, from the middle repeat or a failed one. " +
		"A group is down only while operations that were sent to it wait."
	return g.trim()
}

// groupList names the first few groups, and counts the rest.
func groupList(groups ...int) string {
	const most = 5
	if len(groups) == 1 {
		return "group " + strconv.Itoa(groups[0])
	}
	var names []string
	for _, group := range groups[:min(len(groups), most)] {
		names = append(names, strconv.Itoa(group))
	}
	text := "groups " + strings.Join(names, ", ")
	if len(groups) > most {
		text += " and " + units.Number(float64(len(groups)-most)) + " more"
	}
	return text
}

// groupCharts draws each case's groups in order of throughput, and under faults in order of downtime too.
func (r *Report) groupCharts() (figures []figure) {
	for _, c := range r.cases {
		f := figure{Title: c.Title, Caption: "From the middle repeat or a failed one."}
		busy := chart{Label: "Throughput of each group: " + c.Title, Height: mediumPlot}
		down := chart{Label: "Downtime of each group: " + c.Title, Height: mediumPlot}
		groups, anyHot := 0, false
		for _, g := range c.Groups {
			t := typical(c, g)
			if t == nil || len(t.PerGroup) < 2 {
				continue
			}
			groups, f.Legend = len(t.PerGroup), append(f.Legend, r.legend(g))
			busy.Lines = append(busy.Lines, line{Style: r.style(g.Label), Path: rankedPath(t, throughputOfGroup)})
			down.Lines = append(down.Lines, line{Style: r.style(g.Label), Path: rankedPath(t, downtimeOfGroup)})
			if group, _, hot := hotGroup(t); hot && !anyHot {
				busy.Notes, anyHot = []span{{From: 1, To: 1, Class: "event", Text: groupList(group) + " is hot"}}, true
			}
		}
		if groups == 0 {
			continue
		}
		_, rates := extent(&busy)
		_, downtimes := extent(&down)
		// A few hot groups among thousands would be lost on a linear scale.
		busy.X, busy.Y = rankAxis("groups, busiest first", groups, anyHot && groups > 32), metricAxis(results.Throughput, highest(rates), 4)
		down.X, down.Y = rankAxis("groups, longest down first", groups, false), metricAxis(results.Downtime, highest(downtimes), 4)
		if f.Charts = []chart{busy}; c.Faulted() {
			f.Charts = append(f.Charts, down)
		}
		figures = append(figures, f)
	}
	return figures
}

// rankedPath is a value of the groups, from the highest down. It only ever falls, so about 70 points draw it, and they
// are closest at the top.
func rankedPath(t *results.Trial, of func(results.GroupStats) float64) (path []point) {
	sorted := highestFirst(t, of)
	n := len(sorted)
	for rank := 1; rank < n; rank += max(1, min(rank/4, n/48)) {
		path = append(path, point{float64(rank), of(sorted[rank-1])})
	}
	return append(path, point{float64(n), of(sorted[n-1])})
}

func rankAxis(title string, groups int, logarithmic bool) axis {
	a := axis{Title: title, Min: 1, Max: float64(groups), Log: logarithmic}
	ranks := []int{1, groups / 4, groups / 2, 3 * groups / 4, groups}
	if logarithmic {
		a.Title, ranks = title+" (log scale)", []int{1, 4, 16, 64, 256, 1024, 4096}
	}
	for _, rank := range slices.Compact(ranks) {
		if rank >= 1 && rank <= groups {
			a.Ticks = append(a.Ticks, tick{float64(rank), units.Number(float64(rank))})
		}
	}
	return a
}
