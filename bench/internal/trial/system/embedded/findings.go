package embedded

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/bft"
	"github.com/raftbench/raftbench/results"
)

// Findings implements [system.Detector].
func (s *System) Findings(start time.Time) *results.BFT {
	b := &results.BFT{Convicted: []results.Conviction{}}
	for _, c := range s.Convictions() {
		b.Convicted = append(b.Convicted, results.Conviction{Node: uint64(c.Node), Verdict: c.Verdict, Groups: c.Groups,
			AtMillis: units.InMillis(c.At.Sub(start)), Proof: c.Proof})
		b.Keyring = new(s.audits.currentRoster().Ring)
	}
	a, voters := &s.audits, system.Voters(s.Members())
	a.mu.Lock()
	defer a.mu.Unlock()
	all := a.cycles.sorted()
	for _, c := range all {
		if !c.at.Before(start) {
			b.Cycles++
		}
	}
	if a.groups > 1 {
		all = lowestScores(all, a.groups, start, s.Trial.BFT.Interval)
	}
	for _, c := range all {
		for _, score := range c.scores {
			if score.AtMillis = units.InMillis(c.at.Sub(start)); !c.at.Before(start) {
				b.Reliability = append(b.Reliability, score)
			}
		}
	}
	for _, e := range a.recoveries {
		if e.Recovery.Error == "" {
			b.Recoveries++
		}
	}
	for replica, stuck := range a.stuck {
		b.Unrecoverable = b.Unrecoverable || stuck && slices.Contains(voters, replica.node)
	}
	return b
}

// marker names an audit.
type marker struct {
	group int
	index uint64
}

// cycle is one audit of one group.
type cycle struct {
	group  int
	at     time.Time     // of the first judgement
	views  []auditReport // each node's judgement; nil once they have been turned into scores
	scores []results.Reliability
}

// cycles gathers the nodes' judgements by audit.
type cycles struct {
	byMarker map[marker]*cycle
	all      []*cycle // in the order in which they were heard of
	scored   int      // so many of them have only their scores left
}

// viewsKept is how long an audit waits for further judgements. Keeping them all would fill the memory in a long trial.
const viewsKept = time.Minute

func (c *cycles) add(e auditReport) {
	key := marker{e.Group, e.Index}
	if known := c.byMarker[key]; known == nil {
		c.byMarker[key] = &cycle{group: e.Group, at: e.At, views: []auditReport{e}}
		c.all = append(c.all, c.byMarker[key])
	} else if known.views != nil {
		if known.views = append(known.views, e); e.At.Before(known.at) {
			known.at = e.At
		}
	}
	for ; c.scored < len(c.all) && e.At.Sub(c.all[c.scored].at) > viewsKept; c.scored++ {
		old := c.all[c.scored]
		old.scores, old.views = scores(old.views), nil
	}
}

// sorted returns every cycle with its scores, in order of time.
func (c *cycles) sorted() (all []cycle) {
	for _, one := range c.all {
		if all = append(all, *one); one.views != nil {
			all[len(all)-1].scores = scores(one.views)
		}
	}
	slices.SortStableFunc(all, func(a, b cycle) int { return a.at.Compare(b.at) })
	return all
}

// scores gives each node the median of what its peers made of it in one cycle. A peer that heard too few to judge
// counts only if no other could.
func scores(views []auditReport) (all []results.Reliability) {
	byNode := map[uint64][]bft.Finding{}
	for _, e := range views {
		for _, f := range e.Findings {
			if f.Node != uint64(e.by) {
				byNode[f.Node] = append(byNode[f.Node], f)
			}
		}
	}
	for id, findings := range byNode {
		if judged := slices.DeleteFunc(slices.Clone(findings), func(f bft.Finding) bool { return f.Verdict == bft.Inconclusive }); len(judged) > 0 {
			findings = judged
		}
		slices.SortStableFunc(findings, func(a, b bft.Finding) int { return cmp.Compare(a.Reliability, b.Reliability) })
		f := findings[len(findings)/2]
		all = append(all, results.Reliability{Node: id, Score: f.Reliability, Verdict: string(f.Verdict)})
	}
	slices.SortFunc(all, func(a, b results.Reliability) int { return cmp.Compare(a.Node, b.Node) })
	return all
}

// lowestScores merges the cycles of many groups into one for each interval from start. A node's score is then its lowest
// in any group, so that the sound groups cannot hide a damaged one. Its verdict is the worst of the interval.
func lowestScores(all []cycle, groups int, start time.Time, interval time.Duration) (merged []cycle) {
	latest := map[uint64][]float64{} // by node and group
	worst := map[uint64]results.Reliability{}
	step := func(c cycle) float64 { return math.Floor(float64(c.at.Sub(start)) / float64(interval)) }
	for i, c := range all {
		for _, s := range c.scores {
			if latest[s.Node] == nil {
				latest[s.Node] = slices.Repeat([]float64{1}, groups) // where every score begins
			}
			latest[s.Node][c.group] = s.Score
			if w, known := worst[s.Node]; !known || severity(s) > severity(w) {
				worst[s.Node] = s
			}
		}
		if i+1 < len(all) && step(all[i+1]) == step(c) {
			continue
		}
		sum := cycle{at: c.at}
		for _, id := range slices.Sorted(maps.Keys(worst)) {
			sum.scores = append(sum.scores, results.Reliability{Node: id, Score: slices.Min(latest[id]), Verdict: worst[id].Verdict})
		}
		merged = append(merged, sum)
		clear(worst)
	}
	return merged
}

// severity orders the verdicts. Those that say nothing of the node rank below correct.
func severity(r results.Reliability) int {
	return slices.Index([]bft.Verdict{bft.Correct, bft.Unattributable, bft.Late, bft.Absent, bft.Diverged, bft.Equivocated}, bft.Verdict(r.Verdict))
}
