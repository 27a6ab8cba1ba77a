package core

import (
	"errors"
	"testing"
	"time"
)

func TestRule1AVoteIsDurableBeforeItIsSent(t *testing.T) {
	c := newCluster(t, 3, 3, nil)
	voter := c.servers[2]
	voter.Step(0, &Message{Type: MsgVote, From: 1, To: 2, Term: 1})
	want(t, "messages before the write", len(c.outbox(voter)), 0)
	w := voter.NextWrite()
	want(t, "state written", w.State, State{Term: 1, Vote: 1})
	want(t, "messages during the write", len(c.outbox(voter)), 0)
	voter.persist(w)
	voter.Saved(0)
	want(t, "first vote refused", c.outbox(voter)[0].Reject, false)

	c.restart(2)
	voter.Step(0, &Message{Type: MsgVote, From: 3, To: 2, Term: 1})
	c.stabilize()
	want(t, "second vote refused after a restart", c.sentSince(0, MsgVoteReply, 3)[0].Reject, true)
}

func TestRule1ALoneCandidateLeadsOnlyOnceItsVoteIsDurable(t *testing.T) {
	c := newCluster(t, 1, 1, nil)
	s := c.servers[1]
	s.stalled = true
	c.expire(1)
	want(t, "role before the sync", s.role, Candidate)
	s.stalled = false
	c.stabilize()
	want(t, "role after the sync", s.role, Leader)
}

func TestRule2TimeoutsAreRandomWithinTheSetRange(t *testing.T) {
	const low, high = 150 * time.Millisecond, 155 * time.Millisecond
	s := newCluster(t, 3, 3, func(c *Config) { c.ElectionMin, c.ElectionMax = low, high }).servers[1]
	seen := map[time.Duration]bool{}
	least, most := high, low
	for range 1000 {
		now := s.Deadline()
		s.Tick(now)
		d := s.Deadline() - now
		seen[d], least, most = true, min(least, d), max(most, d)
	}
	if least < low || most > high || most-least < 4900*time.Microsecond || len(seen) < 990 {
		t.Fatalf("%d distinct timeouts from %v to %v", len(seen), least, most)
	}
}

func TestRule2PreVoteKeepsAnIsolatedServerInItsTerm(t *testing.T) {
	for preVote, term := range map[bool]uint64{true: 1, false: 4} {
		c, _ := led(t, 3, 3, func(c *Config) { c.PreVote = preVote })
		c.isolate(3)
		for range 3 {
			c.expire(3)
		}
		want(t, "term", c.servers[3].Term, term)
	}
}

func TestRule2CheckQuorumDeposesAnIsolatedLeader(t *testing.T) {
	for check, role := range map[bool]Role{true: Follower, false: Leader} {
		c, leader := led(t, 3, 3, func(c *Config) { c.CheckQuorum = check })
		c.isolate(3)
		c.beats(leader, 50)
		want(t, "role with a majority", leader.role, Leader)
		c.isolate(1)
		c.beats(leader, 20)
		want(t, "role with none", leader.role, role)
	}
}

func TestRule2LeadershipIsTransferredOnceTheTargetHasTheLog(t *testing.T) {
	c, leader := led(t, 3, 3, nil)
	c.isolate(3)
	c.propose(leader, "a")
	c.must(leader.Transfer(c.now, 3))
	c.stabilize()
	want(t, "orders sent to a lagging target", len(c.sentSince(0, MsgTimeoutNow, 3)), 0)
	if _, err := leader.Propose([][]byte{{1}}); !errors.Is(err, ErrBusy) {
		t.Fatalf("a proposal during a transfer gave %v", err)
	}
	c.isolate()
	c.beats(leader, 1)
	want(t, "leader", leader.leader, 3)
	c.wantApplied(3, "a")
}

func TestATransferToASilentServerLapses(t *testing.T) {
	c, leader := led(t, 3, 3, nil)
	if leader.Transfer(c.now, 9) == nil {
		t.Fatal("a transfer to a stranger was accepted")
	}
	c.isolate(3)
	c.must(leader.Transfer(c.now, 3))
	c.beats(leader, 21)
	c.propose(leader, "a")
	c.wantApplied(1, "a")
}

func TestOnlyAServerWithEveryCommittedEntryIsElected(t *testing.T) {
	for _, preVote := range []bool{true, false} {
		c, leader := led(t, 3, 3, func(c *Config) { c.PreVote = preVote })
		c.isolate(3)
		c.propose(leader, "a")
		c.isolate(1)
		c.expire(3)
		if c.servers[3].role == Leader {
			t.Fatal("a server without a committed entry leads")
		}
		c.elect(2)
		c.wantApplied(2, "a")
	}
}

func TestACandidateGivesWayToABetterOneThatItDoesNotKnow(t *testing.T) {
	c := newCluster(t, 3, 3, func(cfg *Config) { cfg.PreVote = false })
	c.isolate(1)
	c.expire(1)
	s := c.servers[1]
	for _, from := range []ID{2, 4} {
		s.Step(s.now, &Message{Type: MsgVote, From: from, To: 1, Term: s.Term, LogTerm: 9, Index: 9})
		want(t, "waiting out the other's longest timeout", s.electionAt > s.now+s.cfg.ElectionMax, from == 4)
	}
}

func TestRule4VoteRequestsAreRetriedWithoutEnd(t *testing.T) {
	c := newCluster(t, 3, 3, nil)
	c.isolate(1)
	for range 100 {
		c.expire(1)
	}
	want(t, "requests", len(c.sentSince(0, MsgPreVote, 2)), 100)
	c.isolate()
	c.elect(1)
}

func TestRule5AStoppedClockNeverMakesADeposedLeaderCommitOrRead(t *testing.T) {
	c, old := led(t, 3, 3, nil)
	frozen := c.now
	c.isolate(1)
	c.propose(c.elect(2), "new")

	c.now = frozen // the old leader's clock has stood still, so by it every follower was heard a moment ago
	ticket, err := old.Read()
	c.must(err)
	c.propose(old, "stale")
	_, ready, _ := old.ReadIndex(ticket)
	want(t, "read served", ready, false)
	c.wantApplied(1)
}

func TestRule11ServersWithALiveLeaderIgnoreVoteRequests(t *testing.T) {
	for _, kind := range []Type{MsgPreVote, MsgVote} {
		c, leader := led(t, 3, 4, nil)
		follower, mark := c.servers[2], len(c.sent)
		ask := func(s *server) {
			s.Step(c.now, &Message{Type: kind, From: 4, To: s.cfg.ID, Term: 9, Index: 99, LogTerm: 8})
			c.stabilize()
		}
		c.now += timeout - 1
		ask(leader)
		ask(follower)
		want(t, "replies", len(c.sent), mark)
		want(t, "terms", leader.Term+follower.Term, 2)

		c.now++
		ask(follower)
		want(t, "refused after the minimum timeout", c.sentSince(mark, kind+1, 4)[0].Reject, false)
	}
}

func TestRule11ATransferOrAnyOtherHigherTermIsObeyed(t *testing.T) {
	for _, m := range []Message{{Type: MsgVote, Transfer: true}, {Type: MsgAppendReply}, {Type: MsgAppend}} {
		c, leader := led(t, 3, 3, nil)
		m.From, m.To, m.Term = 2, 1, 7
		leader.Step(c.now, &m)
		want(t, "term", leader.Term, 7)
		want(t, "role", leader.role, Follower)
	}
}

// etcd-raft gives up on a transfer at its first tick after the shortest election timeout.
func TestATransferToADeadFollowerStopsWritesForTheShortestElectionTimeout(t *testing.T) {
	const heartbeat, election = 50 * time.Millisecond, 500 * time.Millisecond
	for phase := time.Duration(0); phase < heartbeat; phase += 7 * time.Millisecond {
		c := newCluster(t, 3, 3, func(cfg *Config) { cfg.Heartbeat, cfg.ElectionMin, cfg.ElectionMax = heartbeat, election, 2*election })
		c.now = 2 * election
		leader := c.elect(1)
		c.now += phase
		start := c.now
		c.isolate(3)
		c.must(leader.Transfer(start, 3))
		for _, err := leader.Propose([][]byte{{1}}); errors.Is(err, ErrBusy); _, err = leader.Propose([][]byte{{1}}) {
			c.now = leader.Deadline()
			leader.Tick(c.now)
			c.stabilize()
		}
		c.stabilize()
		c.wantApplied(1, "\x01")
		want(t, "the time without writes", c.now-start, election)
	}
}
