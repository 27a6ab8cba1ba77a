package core

import (
	"slices"
	"testing"
)

func TestRule14ASnapshotHoldsItsIndexTermAndTheConfigurationThere(t *testing.T) {
	c, leader := led(t, 3, 4, nil)
	c.propose(leader, "a")
	applied := leader.log.last
	c.isolate(1)
	c.must(leader.Reconfigure(voters(1, 2, 3, 4)))
	leader.Step(c.now, &Message{Type: MsgAppendReply, From: 2, To: 1, Term: 5})
	s := c.snapshot(leader, 0)
	if s.Index != applied || s.Term != 1 || !slices.Equal(s.Membership, voters(1, 2, 3)) {
		t.Fatalf("the snapshot is %+v", s)
	}
	want(t, "still joint", leader.Status().Membership.Joint(), true)
}

func TestRule15TheLogBeforeADurableSnapshotGoesLessKeep(t *testing.T) {
	c, leader := led(t, 3, 3, nil)
	c.propose(leader, "a", "b", "c", "d")
	s, _ := leader.SnapshotAt()
	want(t, "a write before the snapshot is durable", leader.WantsWrite(), false)
	leader.SnapshotSaved(s, 3)
	want(t, "compaction", leader.NextWrite().Compact, s.Index-3)
}

// leftBehind returns a cluster whose leader has compacted entries that server 3 lacks, and is shipping it a snapshot.
func leftBehind(t *testing.T, tune func(*Config)) (*cluster, *server, Message) {
	c, leader := led(t, 3, 3, tune)
	c.isolate(3)
	c.propose(leader, "a", "b")
	c.beats(leader, 20)
	c.snapshot(leader, 0)
	want(t, "snapshots sent to a silent follower", len(c.sentSince(0, MsgSnapshot, 3)), 0)
	c.drop = func(m *Message) bool { return m.Type == MsgSnapshot }
	c.beats(leader, 1)
	return c, leader, c.sentSince(0, MsgSnapshot, 3)[0]
}

func TestRule16AFollowerTooFarBehindGetsOneSnapshotWhileHeartbeatsGoOn(t *testing.T) {
	c, leader, m := leftBehind(t, nil)
	c.propose(leader, "c")
	follower := c.servers[3]
	for range 50 {
		c.beats(leader, 1)
		follower.Tick(c.now)
	}
	want(t, "the follower's leader", follower.leader, 1)
	want(t, "snapshots", len(c.sentSince(0, MsgSnapshot, 3)), 1)

	follower.Step(c.now, &m)
	c.stabilize()
	want(t, "restored", slices.Equal(follower.restored, []uint64{m.Index}), true)
	c.wantApplied(3, "c")
}

func TestRule16AFailedSnapshotIsSentAgain(t *testing.T) {
	c, leader, m := leftBehind(t, nil)
	leader.SnapshotSent(&m)
	c.beats(leader, 1)
	want(t, "snapshots", len(c.sentSince(0, MsgSnapshot, 3)), 2)
}

func TestRule16TheLogAfterASnapshotIsKeptOnlyIfItHasTheLastEntry(t *testing.T) {
	for term, last := range map[uint64]uint64{1: 4, 2: 2} {
		c := newCluster(t, 3, 3, nil)
		s := c.servers[2]
		s.Step(0, &Message{Type: MsgAppend, From: 1, To: 2, Term: 1, Entries: []EntryBatch{commands(1, 1, "a", "b", "c", "d")}})
		c.stabilize()
		s.Step(0, &Message{Type: MsgSnapshot, From: 3, To: 2, Term: 2, Index: 2, LogTerm: term, Membership: voters(2, 3)})
		want(t, "last index", s.log.last, last)
		want(t, "stored log dropped", s.NextWrite().Reset == 2, term != 1)
		wantMembers(t, s, voters(2, 3))
	}
}

func TestRule16TheLeaderKeepsWhatACatchingUpFollowerNeedsUpToABound(t *testing.T) {
	for retain, snapshots := range map[int]int{1000: 1, 10: 2} {
		c, leader, m := leftBehind(t, func(c *Config) { c.RetainBytes = retain })
		for range 10 {
			c.propose(leader, "load")
			c.snapshot(leader, 0)
		}
		c.servers[3].Step(c.now, &m)
		c.beats(leader, 2)
		want(t, "snapshots", len(c.sentSince(0, MsgSnapshot, 3)), snapshots)
		want(t, "base in the end", leader.log.base, leader.snapshot.Index)
	}
}
