package core

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestRule1EntriesAreDurableBeforeTheyAreAcknowledged(t *testing.T) {
	c, leader := led(t, 3, 3, nil)
	c.servers[2].stalled, c.servers[3].stalled = true, true
	c.propose(leader, "a")
	c.beats(leader, 30)
	want(t, "role while only the followers' disks are slow", leader.role, Leader)
	c.wantApplied(1)
	c.servers[2].stalled = false
	c.stabilize()
	c.wantApplied(1, "a")
}

func TestRule1TheLeaderSendsWhileItSyncsAndCountsItselfOnlyAfter(t *testing.T) {
	c, leader := led(t, 3, 3, nil)
	leader.stalled = true
	c.isolate(3)
	c.propose(leader, "a")
	want(t, "the follower's synced index", c.servers[2].store.durable, leader.log.last)
	c.wantApplied(1)
	leader.stalled = false
	c.stabilize()
	c.wantApplied(1, "a")
}

func TestRule1ASyncOfTruncatedEntriesDoesNotCoverTheirReplacements(t *testing.T) {
	c := newCluster(t, 3, 3, nil)
	s := c.servers[2]
	s.Step(0, &Message{Type: MsgAppend, From: 1, To: 2, Term: 2})
	c.stabilize()
	s.Step(0, &Message{Type: MsgAppend, From: 1, To: 2, Term: 2, Entries: []EntryBatch{commands(1, 1, "a", "b")}})
	w := s.NextWrite()
	s.Step(0, &Message{Type: MsgAppend, From: 3, To: 2, Term: 3, Index: 1, LogTerm: 1, Entries: []EntryBatch{commands(2, 3, "c")}})
	want(t, "bytes being written", string(w.Entries[0].Data), "\x01a\x01b")
	s.Saved(0)
	want(t, "synced index", s.Status().Durable, 1)
	want(t, "bytes written next", string(s.NextWrite().Entries[0].Data), "\x01c")
}

func TestRule3ALeaderStartsWithANoopAndCommitsOnlyByItsOwnTerm(t *testing.T) {
	c, old := led(t, 3, 3, func(c *Config) { c.MaxAppendBytes = 1 })
	c.drop = func(m *Message) bool { return m.To != 2 }
	c.propose(old, "a")
	inherited := old.log.last

	c.drop = func(m *Message) bool {
		return m.From == 1 || m.To == 1 || len(m.Entries) > 0 && m.Entries[0].Kind == KindNoop && c.servers[3].log.last == inherited
	}
	leader := c.elect(2)
	want(t, "kind of the term's first entry", leader.stored[len(leader.stored)-1].Kind, KindNoop)
	want(t, "what the follower has acknowledged", leader.progress(3).match, inherited)
	c.wantApplied(2)

	c.isolate(1)
	c.beats(leader, 1)
	c.wantApplied(2, "a")
}

func TestRule4AppendsToACrashedFollowerAreRetriedWithoutEnd(t *testing.T) {
	c, leader := led(t, 3, 3, nil)
	c.isolate(3)
	c.propose(leader, "a", "b")
	leader.Unreachable(3)
	mark := len(c.sent)
	c.beats(leader, 1000)
	want(t, "attempts", len(c.sentSince(mark, MsgAppend, 3)), 1000)
	c.restart(3)
	c.isolate()
	c.beats(leader, 1)
	c.wantApplied(3, "a", "b")
}

func TestRule4ARepeatedOrLateAppendNeverShortensTheLog(t *testing.T) {
	c, leader := led(t, 3, 3, nil)
	c.drop = func(m *Message) bool { return m.To != 2 }
	mark := len(c.sent)
	c.propose(leader, "a")
	c.propose(leader, "b")
	follower := c.servers[2]
	follower.Step(c.now, &c.sentSince(mark, MsgAppend, 2)[0])
	want(t, "last index", follower.log.last, leader.log.last)
	want(t, "a new write", follower.WantsWrite(), false)
}

func TestRule4EveryMessageIsIdempotent(t *testing.T) {
	c, leader := led(t, 3, 3, nil)
	c.propose(leader, "a")
	c.isolate(1)
	leader = c.elect(2)
	c.isolate()
	c.propose(leader, "b", "c")
	for _, m := range c.sent {
		c.servers[m.To].Step(c.now, &m)
		c.stabilize()
	}
	c.beats(leader, 1)
	for id := range ID(3) {
		c.wantApplied(id+1, "a", "b", "c")
	}
	want(t, "term", leader.Term, 2)
}

func TestAConflictingTailIsReplacedFromTheMiddleOfARun(t *testing.T) {
	c := newCluster(t, 3, 3, nil)
	s := c.servers[2]
	s.Step(0, &Message{Type: MsgAppend, From: 1, To: 2, Term: 1, Entries: []EntryBatch{commands(1, 1, "a", "b", "x", "y")}})
	c.stabilize()
	s.Step(0, &Message{Type: MsgAppend, From: 3, To: 2, Term: 2, Index: 1, LogTerm: 1, Commit: 9})
	c.stabilize()
	c.wantApplied(2, "a") // what follows is not known to be the leader's
	s.Step(0, &Message{Type: MsgAppend, From: 3, To: 2, Term: 2, Commit: 3, Entries: []EntryBatch{commands(1, 1, "a", "b"), commands(3, 2, "c")}})
	c.stabilize()
	c.wantApplied(2, "a", "b", "c")
	c.restart(2)
	want(t, "last index after a restart", s.log.last, 3)
}

func TestALeaderThatContradictsACommittedEntryStopsTheServer(t *testing.T) {
	c, _ := led(t, 3, 3, nil)
	c.beats(c.servers[1], 1)
	s := c.servers[2]
	s.Step(c.now, &Message{Type: MsgAppend, From: 3, To: 2, Term: 5, Entries: []EntryBatch{commands(1, 5, "x")}})
	if s.Err() == nil || s.WantsWrite() || len(s.Messages(c.now)) > 0 {
		t.Fatalf("the server went on, with error %v", s.Err())
	}
}

func TestEachCommandIsAnEntryAndABatchIsOneMessageAndOneWrite(t *testing.T) {
	c, leader := led(t, 3, 3, nil)
	last, mark, writes := leader.log.last, len(c.sent), len(leader.stored)
	c.propose(leader, "a", "b", "c")
	want(t, "entries", leader.log.last-last, 3)
	want(t, "appends", len(c.sentSince(mark, MsgAppend, 2)), 1)
	want(t, "runs written", len(leader.stored)-writes, 1)
}

func TestACommitRidesOnTheNextAppendOrFollowsSoonByItself(t *testing.T) {
	c, leader := led(t, 3, 3, nil)
	c.propose(leader, "a")
	c.wantApplied(2)
	c.propose(leader, "b")
	c.wantApplied(2, "a")

	want(t, "wait for the notice", leader.Deadline()-c.now, noticeDelay)
	mark := len(c.sent)
	c.now += noticeDelay
	leader.Tick(c.now)
	c.stabilize()
	c.wantApplied(2, "a", "b")
	want(t, "replies to the notice", len(c.sentSince(mark, MsgAppendReply, 1)), 0)
}

func TestAppendsArePipelinedWithinAWindow(t *testing.T) {
	for name, tune := range map[string]func(*Config){
		"messages": func(c *Config) { c.MaxInflight = 4 },
		"bytes":    func(c *Config) { c.MaxInflightBytes = 8 },
	} {
		c, leader := led(t, 3, 3, tune)
		slow, last := c.servers[3], leader.log.last
		slow.stalled = true
		for range 10 {
			c.propose(leader, "x")
		}
		want(t, "entries sent within the window of "+name, slow.log.last-last, 4)
		slow.stalled = false
		c.stabilize()
		want(t, "entries sent in the end", slow.log.last-last, 10)
	}
}

func TestALeaderRefusesCommandsPastItsBound(t *testing.T) {
	for name, stalled := range map[string][]ID{"followers": {2, 3}, "own disk": {1}} {
		c, leader := led(t, 3, 3, func(c *Config) { c.MaxPendingBytes, c.MaxAppendBytes, c.CacheBytes = 100, 20, 1 })
		for _, id := range stalled {
			c.servers[id].stalled = true
		}
		cmd := [][]byte{[]byte("nine long")}
		for range 10 {
			c.propose(leader, "nine long")
		}
		if n, err := leader.Propose(cmd); n != 0 || !errors.Is(err, ErrBusy) {
			t.Fatalf("with slow %s: accepted %d, error %v", name, n, err)
		}
		c.servers[stalled[0]].stalled = false
		c.stabilize()
		c.propose(leader, "nine long")
	}
}

func TestACommandPastTheLimitIsRefusedWithAllThatFollow(t *testing.T) {
	_, leader := led(t, 1, 1, nil)
	if n, err := leader.Propose([][]byte{{1}, make([]byte, MaxCommandBytes+1), {2}}); n != 1 || !errors.Is(err, ErrTooLarge) {
		t.Fatalf("accepted %d, error %v", n, err)
	}
}

func TestMemoryStaysBoundedAndALaggingFollowerIsFedFromDisk(t *testing.T) {
	c, leader := led(t, 3, 3, func(c *Config) { c.MaxAppendBytes, c.CacheBytes = 64, 256 })
	c.isolate(3)
	var all []string
	for i := range 1000 {
		all = append(all, fmt.Sprint(i, strings.Repeat("x", i%90)))
		c.propose(leader, all[i])
		if held := leader.log.cache.bytesAfter(0); held > 256+2*100 {
			t.Fatalf("%d bytes are held after %d entries", held, i)
		}
	}
	c.isolate()
	c.beats(leader, 1)
	c.wantApplied(3, all...)
}

func TestRule19AReadWaitsForAnEntryOfTheLeadersTerm(t *testing.T) {
	c, old := led(t, 3, 3, nil)
	c.propose(old, "a")
	c.drop = func(m *Message) bool {
		c.servers[3].stalled = c.servers[2].role == Leader
		return m.From == 1 || m.To == 1
	}
	leader := c.elect(2)
	ticket, _ := leader.Read()
	c.stabilize()
	want(t, "confirmed round", leader.lead.reads.confirmed, ticket.Round)
	_, ready, _ := leader.ReadIndex(ticket)
	want(t, "ready before the no-op is committed", ready, false)

	c.isolate(1)
	c.servers[3].stalled = false
	c.stabilize()
	index, ready, _ := leader.ReadIndex(ticket)
	want(t, "ready", ready, true)
	want(t, "index to apply first", index, leader.log.last)
}

func TestRule19AReadIsConfirmedOnlyByARoundThatBeganAfterIt(t *testing.T) {
	c, leader := led(t, 3, 3, nil)
	c.drop = func(m *Message) bool { return m.To == 1 }
	mark := len(c.sent)
	first, _ := leader.Read()
	c.stabilize()
	second, _ := leader.Read()
	for _, m := range c.sentSince(mark, MsgAppendReply, 1) {
		leader.Step(c.now, &m)
	}
	_, ready, _ := leader.ReadIndex(first)
	want(t, "first read ready", ready, true)
	_, ready, _ = leader.ReadIndex(second)
	want(t, "second read ready on the first's replies", ready, false)

	c.isolate()
	c.stabilize()
	_, ready, _ = leader.ReadIndex(second)
	want(t, "second read ready", ready, true)
}

func TestAReadBehindAnUnansweredRoundGetsItsOwnSoon(t *testing.T) {
	c, leader := led(t, 3, 3, nil)
	c.isolate(1)
	var ticket ReadTicket
	for range 2 {
		ticket, _ = leader.Read()
		c.stabilize()
	}
	want(t, "wait for the next round", leader.Deadline()-c.now, roundOverlap)
	c.isolate()
	c.now += roundOverlap
	leader.Tick(c.now)
	c.stabilize()
	_, ready, _ := leader.ReadIndex(ticket)
	want(t, "ready", ready, true)
}

func TestRule19ReadsShareRounds(t *testing.T) {
	c, leader := led(t, 3, 3, nil)
	mark := len(c.sent)
	var ticket ReadTicket
	for range 100 {
		ticket, _ = leader.Read()
	}
	c.stabilize()
	_, ready, _ := leader.ReadIndex(ticket)
	want(t, "ready", ready, true)
	want(t, "appends", len(c.sentSince(mark, MsgAppend, 2)), 1)

	c.must(leader.Transfer(c.now, 2))
	c.stabilize()
	if _, _, err := leader.ReadIndex(ticket); !errors.Is(err, ErrNotLeader) {
		t.Fatalf("after leadership was lost: %v", err)
	}
}
