package core

import (
	"errors"
	"slices"
	"testing"
)

func wantMembers(t *testing.T, s *server, members Membership) {
	t.Helper()
	if got := s.Status().Membership; !slices.Equal(got, members) {
		t.Fatalf("server %d has members %v, want %v", s.cfg.ID, got, members)
	}
}

// carriesFinal reports whether m holds a configuration that is not joint, other than the initial one.
func carriesFinal(m *Message) bool {
	return slices.ContainsFunc(m.Entries, func(r EntryBatch) bool {
		members, err := r.Membership()
		return r.Kind == KindConfig && r.First > 1 && err == nil && !members.Joint()
	})
}

func TestRule6AChangeIsTwoEntriesAndMayReplaceEveryServer(t *testing.T) {
	c, old := led(t, 3, 6, nil)
	c.must(old.Reconfigure(voters(4, 5, 6)))
	c.propose(old, "during")
	var joint []bool
	for _, r := range old.stored[1:] {
		if members, _ := r.Membership(); r.Kind == KindConfig {
			joint = append(joint, members.Joint())
		}
	}
	if !slices.Equal(joint, []bool{true, false}) {
		t.Fatalf("the configuration entries are joint: %v", joint)
	}
	c.isolate(1, 2, 3)
	leader := c.servers[c.servers[4].leader]
	c.propose(leader, "after")
	c.beats(leader, 1)
	for _, id := range []ID{4, 5, 6} {
		wantMembers(t, c.servers[id], voters(4, 5, 6))
		c.wantApplied(id, "during", "after")
	}
}

func TestRule6OneChangeAtATime(t *testing.T) {
	c, leader := led(t, 3, 5, nil)
	c.isolate(1)
	c.must(leader.Reconfigure(voters(1, 2, 3, 4)))
	c.must(leader.Reconfigure(voters(4, 3, 2, 1)))
	for _, phase := range []string{"C_old,new", "C_new"} {
		want(t, "joint in "+phase, leader.Status().Membership.Joint(), phase != "C_new")
		if err := leader.Reconfigure(voters(1, 2, 5)); !errors.Is(err, ErrBusy) {
			t.Fatalf("a second change during %s gave %v", phase, err)
		}
		c.drop = carriesFinal
		c.beats(leader, 1)
	}
	c.isolate()
	c.beats(leader, 1)
	c.must(leader.Reconfigure(voters(1, 2, 5)))
}

func TestRule7AConfigurationHoldsFromItsAppendUntilItIsTruncated(t *testing.T) {
	c, old := led(t, 5, 6, nil)
	c.isolate(1, 2)
	c.must(old.Reconfigure(voters(1, 2, 6)))
	c.stabilize()
	follower := c.servers[2]
	want(t, "joint before the commit", follower.Status().Membership.Joint(), true)
	c.restart(2)
	want(t, "joint after a restart", follower.Status().Membership.Joint(), true)

	leader := c.elect(3)
	c.isolate()
	c.beats(leader, 1)
	wantMembers(t, follower, voters(1, 2, 3, 4, 5))
	c.restart(2)
	wantMembers(t, follower, voters(1, 2, 3, 4, 5))
}

// halfDone leaves C_old,new from 1-3 to 4-6 in every log, with no server knowing that it is committed.
func halfDone(t *testing.T) (*cluster, *server) {
	c, leader := led(t, 3, 6, nil)
	c.drop = func(m *Message) bool { return m.Type == MsgAppendReply && !m.Reject && m.Index > 2 }
	c.must(leader.Reconfigure(voters(4, 5, 6)))
	c.stabilize()
	for _, s := range c.servers[1:] {
		want(t, "joint", s.Status().Membership.Joint(), true)
	}
	return c, leader
}

func TestRule8CommitsAndReadsNeedAMajorityOfBothSets(t *testing.T) {
	for _, away := range [][]ID{{2, 3}, {5, 6}} {
		c, leader := halfDone(t)
		c.isolate(away...)
		ticket, _ := leader.Read()
		c.propose(leader, "a")
		c.beats(leader, 2)
		_, ready, _ := leader.ReadIndex(ticket)
		want(t, "read ready", ready, false)
		c.wantApplied(1)

		c.isolate(away[0])
		c.beats(leader, 1)
		c.wantApplied(1, "a")
	}
}

func TestRule8ElectionsNeedAMajorityOfBothSets(t *testing.T) {
	for candidate, side := range map[ID][]ID{2: {2, 3, 4}, 4: {3, 4, 5, 6}} {
		c, _ := halfDone(t)
		c.isolate(side...)
		c.expire(candidate)
		want(t, "role", c.servers[candidate].role, PreCandidate)
	}
}

func TestRule8AMemberOfEitherSetMayLeadAndFinishesTheChange(t *testing.T) {
	for _, candidate := range []ID{2, 5} {
		c, _ := halfDone(t)
		c.isolate(1)
		mark := len(c.sent)
		c.expire(candidate)
		want(t, "next leader", c.sentSince(mark, MsgAppend, 6)[0].From, candidate)
		wantMembers(t, c.servers[6], voters(4, 5, 6))
	}
}

func TestALearnerGetsTheLogButNeitherCountsNorCampaigns(t *testing.T) {
	c, leader := led(t, 2, 3, nil)
	last := leader.log.last
	c.must(leader.Reconfigure(append(voters(1, 2), Member{ID: 3})))
	c.stabilize()
	want(t, "entries for adding a learner", leader.log.last-last, 1)
	c.isolate(2)
	ticket, _ := leader.Read()
	c.propose(leader, "a")
	c.beats(leader, 1)
	_, ready, _ := leader.ReadIndex(ticket)
	want(t, "read ready", ready, false)
	want(t, "the learner's last index", c.servers[3].log.last, leader.log.last)
	c.wantApplied(1)
	c.expire(3)
	want(t, "the learner's role", c.servers[3].role, Follower)
}

func TestRule10ALeaderOutsideCNewLeadsUncountedUntilThatIsCommitted(t *testing.T) {
	c, leader := led(t, 3, 3, nil)
	c.drop = func(m *Message) bool { return m.To == 3 && carriesFinal(m) && c.servers[3].config().members.Joint() }
	c.must(leader.Reconfigure(voters(2, 3)))
	c.stabilize()
	wantMembers(t, c.servers[2], voters(2, 3))
	c.propose(leader, "a")
	want(t, "role", leader.role, Leader)
	c.wantApplied(1)

	c.isolate()
	c.beats(leader, 1)
	want(t, "role once C_new is committed", leader.role, Follower)
	want(t, "successor, named without a timeout", c.servers[3].leader, 2)
	c.expire(1)
	want(t, "role after a timeout", leader.role, Follower)
}

func TestRule10AServerLeftOutCampaignsUncountedUntilItKnowsOfTheCommit(t *testing.T) {
	c, s := led(t, 2, 2, nil)
	c.drop = carriesFinal
	c.must(s.Reconfigure(voters(2)))
	c.stabilize()
	c.restart(1)
	c.restart(2)

	// Server 2 is still joint and needs the vote of 1, whose log is longer. Only 1 can finish the change.
	c.isolate(1)
	c.expire(1)
	want(t, "role with its own vote only", s.role, PreCandidate)
	c.isolate()
	c.expire(1)
	wantMembers(t, c.servers[2], voters(2))
	want(t, "role of the one that is left", c.servers[2].role, Leader)
}

func TestRule10ARemovedFollowerLearnsThatItIsOut(t *testing.T) {
	c, leader := led(t, 3, 3, nil)
	c.must(leader.Reconfigure(voters(1, 2)))
	c.stabilize()
	mark := len(c.sent)
	c.beats(leader, 3)
	want(t, "appends to it", len(c.sentSince(mark, MsgAppend, 3)), 0)
	c.expire(3)
	want(t, "its role", c.servers[3].role, Follower)
}

func TestRule10ServersAnswerSendersFromOutsideTheirConfiguration(t *testing.T) {
	for _, kind := range []Type{MsgPreVote, MsgVote, MsgAppend} {
		c := newCluster(t, 3, 4, nil)
		c.servers[1].Step(0, &Message{Type: kind, From: 4, To: 1, Term: 1, NeedsReply: true})
		c.stabilize()
		replies := c.sentSince(0, kind+1, 4)
		want(t, "answered", len(replies) == 1 && !replies[0].Reject, true)
	}
}

func TestABadConfigurationIsRefused(t *testing.T) {
	_, leader := led(t, 1, 1, nil)
	for _, members := range []Membership{nil, voters(0), voters(1, 1), {{ID: 1}}, {{ID: 1, Voter: true, OldVoter: true}}} {
		if err := leader.Reconfigure(members); err == nil {
			t.Errorf("%v was accepted", members)
		}
	}
}
