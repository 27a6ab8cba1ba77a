package bft

import (
	"cmp"
	"net/netip"
	"slices"
	"time"
)

// Config sets the live policy. A zero field takes its default.
type Config struct {
	Limit    time.Duration // an answer that takes longer is late; 500 ms
	MaxLimit time.Duration // how far the limit backs off while all miss it; eight times Limit

	Factor         float64 // 0.03
	MinReliability float64 // 0.940
	MaxReliability float64 // 1.180

	// Addresses break ties in selection: the lowest wins, and then the lowest id.
	Addresses map[uint64]netip.Addr
}

// Auditor judges one replica's rounds under the live policy. It is not safe for concurrent use.
type Auditor struct {
	config  Config
	limit   time.Duration
	records map[uint64]*record
}

// record is what an Auditor remembers of a node.
type record struct {
	score     float64
	convicted Verdict // empty once cleared
	sweep     sweep
}

// sweep follows a node's matches through the parts of the state.
type sweep struct {
	from, epoch uint64
	next, parts uint32 // both 0 if no sweep is under way
}

// NewAuditor returns an Auditor in which every node starts with a reliability of 1.
func NewAuditor(c Config) *Auditor {
	c.Limit = cmp.Or(c.Limit, 500*time.Millisecond)
	c.MaxLimit = max(cmp.Or(c.MaxLimit, 8*c.Limit), c.Limit)
	c.Factor = cmp.Or(c.Factor, defaultFactor)
	c.MinReliability = cmp.Or(c.MinReliability, defaultMin)
	c.MaxReliability = cmp.Or(c.MaxReliability, defaultMax)
	return &Auditor{config: c, limit: c.Limit, records: map[uint64]*record{}}
}

// Limit is the time limit of the next cycle. A round must stay open for longer, or late nodes count as absent.
func (a *Auditor) Limit() time.Duration { return a.limit }

// Judge ends a cycle. Each round is to be judged once, in the order of the markers.
func (a *Auditor) Judge(r *Round) Outcome {
	t := r.tally()
	out := Outcome{Index: r.marker.Index, Verdict: t.verdict}
	var candidates []candidate
	for _, node := range r.nodes() {
		f, matched := a.examine(r.answers[node], t)
		f.Node = node
		a.remember(&f, r, matched)
		out.Findings = append(out.Findings, f)
		if f.Isolated || f.Verdict != Correct && f.Verdict != Late {
			continue
		}
		out.Attested = append(out.Attested, node)
		// Scores are clamped to the lower bound, so the article's test against that bound would exclude nobody.
		if f.Verdict == Correct && slices.Contains(r.marker.Voters, node) {
			candidates = append(candidates, candidate{node, f.Reliability, a.config.Addresses[node]})
		}
	}
	best, _ := selectNode(candidates)
	out.Selected = best.node
	a.adaptLimit(r)
	return out
}

// examine gives the verdict on one answer, which is nil for a silent node, and says whether its digest is right.
func (a *Auditor) examine(ans *answer, t tally) (f Finding, matched bool) {
	switch {
	case ans != nil && ans.both != nil:
		return Finding{Verdict: Equivocated, Proof: proofOf(ans.both...), Action: Replace}, false
	case t.verdict == Unattributable && ans != nil:
		return Finding{Verdict: Unattributable, Action: RollBack}, false
	case t.verdict != Correct:
		return Finding{Verdict: t.verdict}, false
	case ans == nil:
		return Finding{Verdict: Absent}, false
	}
	dissent, differs := ans.dissent(t.digest)
	_, votes := ans.vote()
	switch {
	case differs && dissent.claim.Unattested:
		return Finding{Verdict: Unattested, Action: Restore}, false
	case differs && t.majority == nil: // it is a non-voter, and no attested majority proves it wrong
		return Finding{Verdict: Inconclusive}, false
	case differs:
		f = Finding{Verdict: Diverged, Proof: append(proofOf(dissent), proofOf(t.majority...)...), Action: RollBack}
		if dissent.claim.Recovered {
			f.Action = Replace
		}
		return f, false
	case !votes:
		return Finding{Verdict: Unattested}, true
	case ans.took > a.limit:
		return Finding{Verdict: Late}, true
	}
	return Finding{Verdict: Correct}, true
}

// remember updates the node's record with a finding, and fills in the fields that depend on earlier cycles.
func (a *Auditor) remember(f *Finding, r *Round, matched bool) {
	rec := a.records[f.Node]
	if rec == nil {
		rec = &record{score: 1}
		a.records[f.Node] = rec
	}
	if v := f.Verdict; v == Correct || v == Late || v == Absent || v.Convicts() {
		_, score := rescore(rec.score, a.config.Factor, v == Correct)
		rec.score = min(max(score, a.config.MinReliability), a.config.MaxReliability)
	}
	if !matched {
		rec.sweep = sweep{}
	} else if statements := r.answers[f.Node].statements; rec.sweep.advance(statements[len(statements)-1]) {
		f.Swept, f.SweptFrom = true, rec.sweep.from
	}
	switch {
	case rec.convicted == Equivocated:
		f.Action = Replace
	case f.Verdict.Convicts():
		f.Convicted, rec.convicted = rec.convicted != f.Verdict, f.Verdict
	case f.Swept:
		rec.convicted = ""
	}
	f.Reliability, f.Isolated = rec.score, rec.convicted != ""
}

// advance takes a statement that matched, and says whether it ends a sweep. A part that was missed, or a state that
// was replaced on the way, leaves some range unproven.
func (s *sweep) advance(matched Statement) bool {
	m := matched.claim.Marker
	if m.Part == 0 {
		*s = sweep{from: m.Index, epoch: matched.epoch, parts: m.Parts}
	}
	if m.Part != s.next || m.Parts != s.parts || matched.epoch != s.epoch {
		*s = sweep{}
		return false
	}
	s.next++
	return s.next == s.parts
}

// adaptLimit doubles a limit that all answers missed, and halves it again once a majority answers within half of it.
func (a *Auditor) adaptLimit(r *Round) {
	timely, quick := 0, 0
	for _, ans := range r.answers {
		if ans.took <= a.limit {
			timely++
		}
		if ans.took <= a.limit/2 {
			quick++
		}
	}
	if timely == 0 && len(r.answers) > 0 {
		a.limit = min(2*a.limit, a.config.MaxLimit)
	} else if isMajority(quick, len(r.marker.Voters)) {
		a.limit = max(a.limit/2, a.config.Limit)
	}
}
