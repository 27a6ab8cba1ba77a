package etcdraft

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/backends"
)

const (
	membershipVersion = 1
	// maxMembers keeps two disjoint sets, with the longest addresses, within what a snapshotHeader can announce.
	maxMembers = 100
)

// membership is the library's configuration, plus the addresses that it knows nothing of. It is never changed in place.
type membership struct {
	Version      int               `json:"version"`
	Voters       []uint64          `json:"voters"`
	Outgoing     []uint64          `json:"outgoing,omitempty"` // the old voters, while joint
	Learners     []uint64          `json:"learners,omitempty"`
	LearnersNext []uint64          `json:"learners_next,omitempty"`
	Addresses    map[uint64]string `json:"addresses"`
}

func membershipOf(members []backends.Member) membership {
	m := membership{Addresses: map[uint64]string{}}
	for _, member := range members {
		id := uint64(member.ID)
		if m.Addresses[id] = member.Address; member.Learner {
			m.Learners = append(m.Learners, id)
		} else {
			m.Voters = append(m.Voters, id)
		}
	}
	slices.Sort(m.Voters)
	slices.Sort(m.Learners)
	return m
}

// checkMembers refuses what would make the library panic on every replica, when the change is applied.
func checkMembers(members []backends.Member) error {
	m := membershipOf(members)
	switch {
	case len(m.Voters) == 0:
		return errors.New("a configuration needs a voter")
	case len(members) > maxMembers:
		return fmt.Errorf("a configuration may have at most %d members", maxMembers)
	case len(m.Addresses) != len(members):
		return errors.New("a configuration names a node twice")
	case slices.ContainsFunc(members, func(m backends.Member) bool { return m.ID == 0 || m.Address == "" }):
		return errors.New("every member needs an id and an address")
	}
	return nil
}

func (m membership) encode() []byte {
	m.Version = membershipVersion
	b, _ := json.Marshal(m) // numbers and strings cannot fail
	return b
}

func decodeMembership(b []byte) (m membership, err error) {
	if err := json.Unmarshal(b, &m); err != nil {
		return m, fmt.Errorf("read a membership: %w", err)
	}
	if m.Version != membershipVersion {
		return m, fmt.Errorf("read a membership: its version is %d, and this build reads %d", m.Version, membershipVersion)
	}
	return m, nil
}

func (m membership) joint() bool { return len(m.Outgoing) > 0 }

func (m membership) confState() *pb.ConfState {
	return &pb.ConfState{Voters: m.Voters, VotersOutgoing: m.Outgoing, Learners: m.Learners, LearnersNext: m.LearnersNext, AutoLeave: new(false)}
}

// after returns the membership that a change has led to.
func (m membership) after(s *pb.ConfState, added map[uint64]string) membership {
	next := membership{
		Voters: s.Voters, Outgoing: s.VotersOutgoing, Learners: s.Learners, LearnersNext: s.LearnersNext,
		Addresses: map[uint64]string{},
	}
	for _, id := range slices.Concat(s.Voters, s.VotersOutgoing, s.Learners) {
		if next.Addresses[id] = m.Addresses[id]; added[id] != "" {
			next.Addresses[id] = added[id]
		}
	}
	return next
}

func (m membership) list() []backends.Member {
	var members []backends.Member
	for _, id := range slices.Sorted(maps.Keys(m.Addresses)) {
		members = append(members, backends.Member{ID: backends.NodeID(id), Address: m.Addresses[id], Learner: slices.Contains(m.Learners, id)})
	}
	return members
}

// stepsTo returns the changes that lead from m, which is not joint, to goal.
func (m membership) stepsTo(goal membership) []*pb.ConfChangeSingle {
	var steps []*pb.ConfChangeSingle
	step := func(kind pb.ConfChangeType, ids, except []uint64) {
		for _, id := range ids {
			if !slices.Contains(except, id) {
				steps = append(steps, &pb.ConfChangeSingle{Type: kind.Enum(), NodeId: new(id)})
			}
		}
	}
	step(pb.ConfChangeAddNode, goal.Voters, m.Voters)
	step(pb.ConfChangeAddLearnerNode, goal.Learners, m.Learners)
	step(pb.ConfChangeRemoveNode, slices.Concat(m.Voters, m.Learners), slices.Concat(goal.Voters, goal.Learners))
	return steps
}
