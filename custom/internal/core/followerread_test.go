package core

import (
	"errors"
	"testing"
)

func withFollowerReads(c *Config) { c.FollowerReads = true }

func (c *cluster) read(id ID) ReadTicket {
	c.t.Helper()
	ticket, err := c.servers[id].Read()
	c.must(err)
	return ticket
}

// wantRead takes "ready", "waiting" or "refused". A read that is ready must cover the leader's whole log.
func (c *cluster) wantRead(id ID, ticket ReadTicket, wanted string) {
	c.t.Helper()
	got := "waiting"
	index, ready, err := c.servers[id].ReadIndex(ticket)
	if errors.Is(err, ErrNotLeader) {
		got = "refused"
	} else if ready {
		got = "ready"
		want(c.t, "the read index", index, c.servers[1].log.last)
	}
	want(c.t, "the read", got, wanted)
}

func (c *cluster) holdReadReplies() (held *[]Message) {
	held = new([]Message)
	c.drop = func(m *Message) bool {
		if m.Type == MsgReadIndexReply {
			*held = append(*held, *m)
		}
		return m.Type == MsgReadIndexReply
	}
	return held
}

func TestAFollowersReadsShareOneRequestAndOfThreeVotersNeedNoRound(t *testing.T) {
	c, leader := led(t, 3, 3, withFollowerReads)
	c.propose(leader, "a") // the follower has it, and has not heard that it is committed
	first, second := c.read(2), c.read(2)
	c.stabilize()
	c.wantRead(2, first, "ready")
	c.wantRead(2, second, "ready")
	c.wantApplied(2, "a")
	want(t, "requests", len(c.sentSince(0, MsgReadIndex, 1)), 1)
	want(t, "rounds", leader.Counters().ReadRounds, 0)
}

func TestAFollowerOfAMinorityLeaderGivesUpAfterAnElectionTimeout(t *testing.T) {
	for name, learner := range map[string]bool{"one of five voters": false, "a learner": true} {
		t.Run(name, func(t *testing.T) {
			c, leader := led(t, 5, 5, func(c *Config) { c.FollowerReads, c.CheckQuorum = true, false })
			if learner {
				members := voters(1, 2, 3, 4)
				members[1].Voter = false
				c.must(leader.Reconfigure(members))
			}
			c.stabilize()
			ticket := c.read(2)
			c.stabilize()
			c.wantRead(2, ticket, "ready")

			c.isolate(1, 2)
			ticket = c.read(2)
			c.stabilize()
			c.beats(leader, int(timeout/beat)-1)
			c.wantRead(2, ticket, "waiting")
			c.beats(leader, 1)
			c.wantRead(2, ticket, "refused")
		})
	}
}

func TestAReplyToAnEarlierRequestServesNoLaterRead(t *testing.T) {
	c, leader := led(t, 3, 3, withFollowerReads)
	held := c.holdReadReplies()
	c.read(2)
	c.stabilize()
	c.propose(leader, "a")
	later := c.read(2)
	c.servers[2].Step(c.now, &(*held)[0])
	c.stabilize()
	c.wantRead(2, later, "waiting")

	c.drop = nil // the second reply was lost too, so the request is repeated
	c.beats(leader, 1)
	c.wantRead(2, later, "ready")
}

func TestAReplyFromBeforeARestartIsIgnored(t *testing.T) {
	c, leader := led(t, 3, 3, withFollowerReads)
	held := c.holdReadReplies()
	before := c.read(2)
	c.stabilize()
	c.propose(leader, "a")
	c.servers[2].cfg.Seed++
	c.restart(2)
	if _, err := c.servers[2].Read(); !errors.Is(err, ErrNotLeader) {
		t.Fatalf("with no leader known, got %v", err)
	}
	c.beats(leader, 1)
	after := c.read(2)
	want(t, "the ticket", after, before)
	c.stabilize()
	c.servers[2].Step(c.now, &(*held)[0])
	c.stabilize()
	c.wantRead(2, after, "waiting")
}

func TestAReadWhoseEntriesNeverComeIsRefused(t *testing.T) {
	c, leader := led(t, 3, 3, withFollowerReads)
	c.drop = func(m *Message) bool { return m.To == 2 && m.Type == MsgAppend }
	c.propose(leader, "a")
	ticket := c.read(2)
	c.stabilize()
	c.wantRead(2, ticket, "waiting")
	c.beats(leader, int(timeout/beat))
	c.wantRead(2, ticket, "refused")
}

func TestAFollowerIsCaughtUpUnderLoadUntilItFallsATimeoutBehind(t *testing.T) {
	c, leader := led(t, 3, 3, nil)
	c.servers[2].stalled = true
	c.propose(leader, "a")
	p := leader.Followers(c.now)[0]
	want(t, "one entry behind", p, Progress{ID: 2, Match: leader.log.last - 1, CaughtUp: true})
	c.beats(leader, int(timeout/beat))
	want(t, "caught up while stalled", leader.Followers(c.now)[0].CaughtUp, false)
	c.servers[2].stalled = false
	c.stabilize()
	want(t, "caught up afterwards", leader.Followers(c.now)[0].CaughtUp, true)
}
