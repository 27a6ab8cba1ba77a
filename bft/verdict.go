package bft

// Verdict is what one live cycle finds of one node.
type Verdict string

// The verdicts. Correct raises a node's reliability, the next four lower it, and the last three leave it.
const (
	Correct        Verdict = "correct"        // the majority's digest, in time
	Equivocated    Verdict = "equivocated"    // signed two statements that contradict each other
	Diverged       Verdict = "diverged"       // signed a digest that is not the majority's
	Late           Verdict = "late"           // the majority's digest, over the limit
	Absent         Verdict = "absent"         // a voter that said nothing
	Unattested     Verdict = "unattested"     // claimed an unverified state, and so is not judged
	Inconclusive   Verdict = "inconclusive"   // too few answers
	Unattributable Verdict = "unattributable" // the answers differ, and no majority is possible
)

// Convicts says whether the verdict is one that comes with a proof.
func (v Verdict) Convicts() bool { return v == Equivocated || v == Diverged }

// Action is the recovery that a node needs. The empty Action is none.
type Action string

// The actions.
const (
	// RollBack is backward recovery: the node loads its checkpoint and replays its input buffer. A node that
	// lacks either needs Restore instead.
	RollBack Action = "roll-back"
	// Restore is taking the state of one of Outcome.Attested. With none, the node cannot be recovered.
	Restore Action = "restore"
	// Replace is taking the node out of the cluster for a new one.
	Replace Action = "replace"
)

// Finding is the result of a live cycle for one node.
type Finding struct {
	Node        uint64
	Verdict     Verdict
	Reliability float64
	Proof       []string // if the verdict convicts; see Keyring.Verify
	Action      Action
	// Isolated holds from a conviction until a whole sweep has matched, and after equivocation for good. Such a
	// node should neither lead nor serve clients.
	Isolated bool
	// Convicted marks the cycle in which a conviction is first made: the isolation begins, or a diverged node equivocates.
	Convicted bool
	// Swept says that the node has now matched in every part of a sweep, which began at the marker with index
	// SweptFrom. Its state at that marker is fit to be its checkpoint, and it is unattested no longer.
	Swept     bool
	SweptFrom uint64
}

// Outcome is the result of a live cycle.
type Outcome struct {
	Index    uint64
	Verdict  Verdict   // of the cycle: Correct if there was a majority, else Inconclusive or Unattributable
	Findings []Finding // for each voter, and each other node that answered, by id
	// Attested are the nodes that matched, and are neither isolated nor unattested.
	Attested []uint64
	// Selected is the most reliable of them that is a voter and was in time, or 0. It should lead in the place of
	// an isolated leader.
	Selected uint64
}

// Of returns a node's finding. For a node that had no part in the cycle, its Verdict is empty.
func (o Outcome) Of(node uint64) Finding {
	for _, f := range o.Findings {
		if f.Node == node {
			return f
		}
	}
	return Finding{Node: node}
}
