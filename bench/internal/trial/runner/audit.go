package runner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/trial/cluster"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bft"
	"github.com/raftbench/raftbench/results"
)

func (t *trial) describeAudit() {
	if !t.cluster.Audited() {
		return
	}
	events := t.cluster.Events()
	b := &results.BFT{Convicted: []results.Conviction{}}
	for _, views := range cycles(events) {
		if !views[0].At.Before(t.start) {
			b.Cycles++
			b.Reliability = append(b.Reliability, scores(views, t.millis(views[0].At))...)
		}
	}
	for _, v := range t.cluster.Convictions() {
		c := results.Conviction{Node: uint64(v.Node), Verdict: string(v.Verdict), AtMillis: t.millis(v.At), Proof: v.Proof}
		for _, f := range t.result.Faults {
			if convicts(f) && slices.Contains(f.Targets, c.Node) && f.AtMillis <= c.AtMillis {
				c.DelayMillis = new(c.AtMillis - f.AtMillis)
			}
		}
		b.Convicted = append(b.Convicted, c)
	}
	if len(b.Convicted) > 0 {
		b.Keyring = new(t.cluster.Roster().Ring)
	}
	b.Recoveries, b.Unrecoverable = recoveries(events, cluster.Voters(t.cluster.Members()))
	t.result.BFT = b
}

// convicts reports whether a fault should end in a conviction.
func convicts(f results.Fault) bool {
	return f.TookEffect && (f.Do == string(fault.Corrupt) || f.Do == string(fault.Equivocate))
}

// cycles groups the nodes' judgements by marker, in order of the first.
func cycles(events []cluster.Event) (all [][]cluster.Event) {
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
func scores(views []cluster.Event, at float64) (all []results.Reliability) {
	byNode := map[uint64][]bft.Finding{}
	for _, e := range views {
		for _, f := range e.Findings {
			if f.Node != uint64(e.By) {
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
func recoveries(events []cluster.Event, voters []backends.NodeID) (count int, unrecoverable bool) {
	stuck := map[backends.NodeID]bool{}
	for _, e := range events {
		if e.Kind == node.Recovered {
			if stuck[e.By] = e.Recovery.Error != ""; !stuck[e.By] {
				count++
			}
		}
		if slices.ContainsFunc(e.Findings, func(f bft.Finding) bool { return f.Node == uint64(e.By) && f.Swept }) {
			stuck[e.By] = false // it was sound all along, or a snapshot put it right
		}
	}
	return count, slices.ContainsFunc(voters, func(id backends.NodeID) bool { return stuck[id] })
}

func (t *trial) auditEvents() (events []results.Event) {
	if t.result.BFT == nil {
		return nil
	}
	for _, c := range t.result.BFT.Convicted {
		events = append(events, results.Event{AtMillis: c.AtMillis, Kind: "conviction", Node: c.Node, Text: fmt.Sprintf("node %d %s", c.Node, c.Verdict)})
	}
	for _, e := range t.cluster.Events() {
		if e.Kind != node.Recovered {
			continue
		}
		text := fmt.Sprintf("node %d rolled back to position %d, and applied its input buffer again", e.By, e.Recovery.From)
		if r := e.Recovery; r.Error != "" {
			text = fmt.Sprintf("node %d could not recover: %s", e.By, r.Error)
		} else if r.Donor != 0 {
			text = fmt.Sprintf("node %d took the state of node %d, from position %d", e.By, r.Donor, r.From)
		}
		events = append(events, results.Event{AtMillis: t.millis(e.At), Kind: "recovery", Node: uint64(e.By), Text: text})
	}
	return events
}

// judgeAudit returns how the detector's findings fall short of what the trial expects.
func judgeAudit(r *results.Trial, expect fault.Expect) (failed []string) {
	if r.BFT == nil {
		return nil
	}
	if r.BFT.Unrecoverable && expect.Converged != "any" {
		failed = append(failed, "a damaged replica could not be recovered")
	}
	if expect.Convicted == "any" {
		return failed
	}
	var targets []uint64
	for _, f := range r.Faults {
		if expect.Convicted == "targets" && convicts(f) {
			targets = append(targets, f.Targets...)
		}
	}
	for _, c := range r.BFT.Convicted {
		if !slices.Contains(targets, c.Node) {
			failed = append(failed, fmt.Sprintf("node %d was convicted: it %s (see expect.convicted)", c.Node, c.Verdict))
		}
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(targets))) {
		if !slices.ContainsFunc(r.BFT.Convicted, func(c results.Conviction) bool { return c.Node == id }) {
			failed = append(failed, fmt.Sprintf("node %d was made faulty, and was not convicted", id))
		}
	}
	return failed
}
