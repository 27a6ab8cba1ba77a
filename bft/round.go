package bft

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// maxStatements bounds what one node can make a round hold and relay. An honest node signs once in each epoch.
const maxStatements = 4

// Round gathers the statements on one marker: the live policy's matrix. Statements are signed, so it need not note who
// relayed which.
type Round struct {
	marker  Marker
	answers map[uint64]*answer
}

// answer is all that one node has said.
type answer struct {
	statements []Statement
	took       time.Duration
	both       []Statement // two that contradict each other
}

// NewRound starts gathering.
func NewRound(m Marker) *Round { return &Round{m.normal(), map[uint64]*answer{}} }

// Add takes a statement, the replica's own included, and how long after the marker it came; a node's earliest
// time counts. It reports whether the statement is new, in which case the caller relays it. A statement on another
// marker, such as an old one sent again, is refused.
func (r *Round) Add(s Statement, took time.Duration) (news bool, err error) {
	if s.signed == nil {
		return false, errors.New("the statement is not signed")
	}
	if !s.claim.equal(r.marker) {
		return false, fmt.Errorf("the statement of node %d is on another marker than the one at index %d", s.node, r.marker.Index)
	}
	a := r.answers[s.node]
	if a == nil {
		a = &answer{took: took}
		r.answers[s.node] = a
	}
	a.took = min(a.took, took)
	if a.both != nil || slices.ContainsFunc(a.statements, func(o Statement) bool { return bytes.Equal(s.body(), o.body()) }) {
		return false, nil
	}
	if i := slices.IndexFunc(a.statements, s.contradicts); i >= 0 {
		a.both = []Statement{a.statements[i], s}
	} else if len(a.statements) >= maxStatements {
		return false, nil
	}
	a.statements = append(a.statements, s)
	return true, nil
}

// Complete says whether every voter has answered. Relays that expose an equivocator may still be on their way.
func (r *Round) Complete() bool {
	return !slices.ContainsFunc(r.marker.Voters, func(voter uint64) bool { return r.answers[voter] == nil })
}

// Statements returns all that the round holds, by node.
func (r *Round) Statements() []Statement {
	var all []Statement
	for _, node := range slices.Sorted(maps.Keys(r.answers)) {
		all = append(all, r.answers[node].statements...)
	}
	return all
}

// nodes are the voters, and any others that answered.
func (r *Round) nodes() []uint64 {
	nodes := slices.AppendSeq(slices.Clone(r.marker.Voters), maps.Keys(r.answers))
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// vote is the statement that counts for the node. A node that signed two digests has no vote, even if it was honest.
func (a *answer) vote() (vote Statement, votes bool) {
	for _, s := range a.statements {
		if s.claim.Unattested {
			continue
		}
		if votes && s.claim.Digest != vote.claim.Digest {
			return Statement{}, false
		}
		vote, votes = s, true
	}
	return vote, votes
}

// dissent returns a statement with another digest, if possible an attested one.
func (a *answer) dissent(digest [32]byte) (found Statement, differs bool) {
	for _, s := range a.statements {
		if s.claim.Digest != digest && (!differs || found.claim.Unattested) {
			found, differs = s, true
		}
	}
	return found, differs
}

// tally is what the voters' statements amount to.
type tally struct {
	verdict  Verdict // Correct if a digest is agreed, else Inconclusive or Unattributable
	digest   [32]byte
	majority []Statement // a majority that signed it; nil if all voters agree, but too few are attested
}

func (r *Round) tally() tally {
	var votes []Statement
	var digests [][32]byte
	spoken := map[[32]byte]bool{}
	silent, equivocators := 0, 0
	for _, voter := range r.marker.Voters {
		switch a := r.answers[voter]; {
		case a == nil:
			silent++
		case a.both != nil:
			equivocators++
		default:
			for _, s := range a.statements {
				spoken[s.claim.Digest] = true
			}
			if vote, ok := a.vote(); ok {
				votes, digests = append(votes, vote), append(digests, vote.claim.Digest)
			}
		}
	}
	digest, count := plurality(digests)
	switch voters := len(r.marker.Voters); {
	case isMajority(count, voters):
		return tally{Correct, digest, slices.DeleteFunc(votes, func(s Statement) bool { return s.claim.Digest != digest })}
	case len(spoken) == 1 && silent+equivocators == 0:
		// All voters agree, so there is nobody left to wait for. Without this, a cluster in which most had
		// installed snapshots could never be attested again.
		return tally{verdict: Correct, digest: r.answers[r.marker.Voters[0]].statements[0].claim.Digest}
	case len(spoken) > 1 && !isMajority(count+silent, voters):
		return tally{verdict: Unattributable}
	}
	return tally{verdict: Inconclusive}
}
