package embedded

import (
	"cmp"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/bft"
	"github.com/raftbench/raftbench/results"
)

// Findings implements [system.Detector].
func (s *System) Findings(start time.Time) *results.BFT {
	reports := s.audits.sortedReports()
	b := &results.BFT{Convicted: []results.Conviction{}}
	for _, views := range cycles(reports) {
		if at := views[0].At.Sub(start); at >= 0 {
			b.Cycles++
			b.Reliability = append(b.Reliability, scores(views, units.InMillis(at))...)
		}
	}
	for _, c := range s.Convictions() {
		b.Convicted = append(b.Convicted, results.Conviction{Node: uint64(c.Node), Verdict: c.Verdict, AtMillis: units.InMillis(c.At.Sub(start)), Proof: c.Proof})
		b.Keyring = new(s.audits.currentRoster().Ring)
	}
	b.Recoveries, b.Unrecoverable = recoveries(reports, system.Voters(s.Members()))
	return b
}

// cycles groups the nodes' judgements by marker, in order of the first.
func cycles(events []auditReport) (all [][]auditReport) {
	place := map[uint64]int{}
	for _, e := range events {
		if e.Kind != node.Judged {
			continue
		}
		if _, known := place[e.Index]; !known {
			place[e.Index], all = len(all), append(all, nil)
		}
		all[place[e.Index]] = append(all[place[e.Index]], e)
	}
	return all
}

// scores gives each node the median of what its peers made of it in one cycle. A peer that heard too few to judge
// counts only if no other could.
func scores(views []auditReport, at float64) (all []results.Reliability) {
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
		all = append(all, results.Reliability{Node: id, AtMillis: at, Score: f.Reliability, Verdict: string(f.Verdict)})
	}
	slices.SortFunc(all, func(a, b results.Reliability) int { return cmp.Compare(a.Node, b.Node) })
	return all
}

// recoveries counts those that succeeded, and reports whether a voter was left with one that failed.
func recoveries(events []auditReport, voters []backends.NodeID) (count int, unrecoverable bool) {
	stuck := map[backends.NodeID]bool{}
	for _, e := range events {
		if e.Kind == node.Recovered {
			if stuck[e.by] = e.Recovery.Error != ""; !stuck[e.by] {
				count++
			}
		}
		if slices.ContainsFunc(e.Findings, func(f bft.Finding) bool { return f.Node == uint64(e.by) && f.Swept }) {
			stuck[e.by] = false // it was sound all along, or a snapshot put it right
		}
	}
	return count, slices.ContainsFunc(voters, func(id backends.NodeID) bool { return stuck[id] })
}
