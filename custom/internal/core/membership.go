package core

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

// Member is one server of a configuration. With no vote in either set, it is a learner (§4.2.1).
type Member struct {
	ID       ID
	Address  string
	Voter    bool // votes in the only set, or in C_new while joint
	OldVoter bool // while joint: votes in C_old
	Leaving  bool // while joint: not part of C_new
}

// Membership is a configuration, sorted by id. It is never changed in place.
type Membership []Member

// NewMembership checks and sorts the members of a configuration that is not joint.
func NewMembership(members []Member) (Membership, error) {
	m := Membership(slices.Clone(members))
	slices.SortFunc(m, byID)
	for i, s := range m {
		switch {
		case s.ID == 0:
			return nil, errors.New("a member has id 0")
		case i > 0 && s.ID == m[i-1].ID:
			return nil, fmt.Errorf("member %d is listed twice", s.ID)
		case s.OldVoter || s.Leaving:
			return nil, fmt.Errorf("member %d is marked as part of a change", s.ID)
		}
	}
	if !slices.ContainsFunc(m, func(s Member) bool { return s.Voter }) {
		return nil, errors.New("a configuration needs a voter")
	}
	return m, nil
}

func byID(a, b Member) int { return cmp.Compare(a.ID, b.ID) }

// Find returns the member with this id.
func (m Membership) Find(id ID) (Member, bool) {
	for _, s := range m {
		if s.ID == id {
			return s, true
		}
	}
	return Member{}, false
}

// Votes reports whether id has a vote in either set.
func (m Membership) Votes(id ID) bool {
	s, _ := m.Find(id)
	return s.Voter || s.OldVoter
}

// Joint reports whether this is C_old,new.
func (m Membership) Joint() bool {
	return slices.ContainsFunc(m, func(s Member) bool { return s.OldVoter })
}

// Final returns the C_new of a joint configuration, and any other as it is.
func (m Membership) Final() Membership {
	final := make(Membership, 0, len(m))
	for _, s := range m {
		if !s.Leaving {
			final = append(final, Member{ID: s.ID, Address: s.Address, Voter: s.Voter})
		}
	}
	return final
}

// toward returns the next configuration on the way to `to`. Quorums do not move when only learners and addresses
// change, so that needs no joint step.
func (m Membership) toward(to Membership) Membership {
	joint := slices.Clone(to)
	for i := range joint {
		joint[i].OldVoter = m.Votes(joint[i].ID)
	}
	for _, s := range m {
		if _, stays := to.Find(s.ID); !stays {
			joint = append(joint, Member{ID: s.ID, Address: s.Address, OldVoter: s.Voter, Leaving: true})
		}
	}
	if !slices.ContainsFunc(joint, func(s Member) bool { return s.Voter != s.OldVoter }) {
		return to
	}
	slices.SortFunc(joint, byID)
	return joint
}

// quorum returns the highest value that a majority of each set has reached (§4.3).
func (m Membership) quorum(value func(ID) uint64, bug Bug) uint64 {
	var newRoom, oldRoom [9]uint64 // on the stack for clusters of the usual sizes
	newSet, oldSet := newRoom[:0], oldRoom[:0]
	for i := range m {
		if m[i].Voter {
			newSet = append(newSet, value(m[i].ID))
		}
		if m[i].OldVoter {
			oldSet = append(oldSet, value(m[i].ID))
		}
	}
	if len(newSet) == 0 {
		return 0
	}
	if bug == BugJointOneSet {
		return majority(newSet)
	}
	return min(majority(newSet), majority(oldSet))
}

func majority(values []uint64) uint64 {
	if len(values) == 0 {
		return math.MaxUint64
	}
	slices.Sort(values)
	return values[(len(values)-1)/2]
}
