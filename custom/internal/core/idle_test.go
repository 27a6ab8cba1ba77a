package core

import (
	"testing"
	"time"
)

// hosted is a cluster in which each server has Heartbeats, and is ticked only when it or they ask for that.
type hosted struct{ *cluster }

func idleCluster(t *testing.T) (hosted, *server) {
	c, leader := led(t, 3, 3, func(c *Config) { c.Heartbeats, c.Group, c.FollowerReads = NewHeartbeats(beat, timeout), 7, true })
	h := hosted{c}
	c.propose(leader, "a")
	h.run(4 * beat)
	h.wantIdle(1, 2, 3)
	return h, leader
}

func (c hosted) run(d time.Duration) {
	for end := c.now + d; c.now < end; {
		c.now += time.Millisecond
		for _, s := range c.servers[1:] {
			beats, due := s.cfg.Heartbeats.Tick(c.now)
			for _, b := range beats {
				if c.drop == nil || !c.drop(&Message{From: s.cfg.ID, To: b.To}) {
					c.must(c.servers[b.To].cfg.Heartbeats.Receive(c.now, s.cfg.ID, b.Data))
				}
			}
			if len(due) > 0 || s.Deadline() <= c.now {
				s.Tick(c.now)
			}
		}
		c.stabilize()
	}
}

func (c hosted) wantIdle(ids ...ID) {
	c.t.Helper()
	for _, id := range ids {
		if s := c.servers[id]; !s.Idle() || s.Deadline() != Never || len(s.log.cache.chunks) > 0 {
			c.t.Fatalf("server %d is not idle, or has a timer or buffers: %+v", id, s.Status())
		}
	}
}

func TestAnIdleGroupSendsNothingAndWakesForWork(t *testing.T) {
	c, leader := idleCluster(t)
	sent := len(c.sent)
	c.run(20 * timeout)
	want(t, "messages", len(c.sent), sent)
	want(t, "a follower is caught up", leader.Followers(c.now)[0].CaughtUp, true)

	ticket := c.read(2)
	c.stabilize()
	c.wantRead(2, ticket, "ready")
	c.wantIdle(1, 2, 3)
	ticket = c.read(1)
	c.stabilize()
	c.wantRead(1, ticket, "ready")
	c.propose(leader, "b")
	c.wantApplied(1, "a", "b")
	c.run(4 * beat)
	c.wantIdle(1, 2, 3)
	c.wantApplied(3, "a", "b")
	want(t, "the term", leader.Term, 1)
}

func TestAnIdleGroupFailsOverWithinTheElectionTimeouts(t *testing.T) {
	for name, fault := range map[string]func(hosted){
		"cut off":   func(c hosted) { c.isolate(1) },
		"restarted": func(c hosted) { c.servers[1].cfg.Heartbeats = NewHeartbeats(beat, timeout); c.restart(1) },
	} {
		t.Run(name, func(t *testing.T) {
			c, _ := idleCluster(t)
			c.run(5 * timeout)
			fault(c)
			c.run(timeout - beat - time.Millisecond)
			want(t, "the term before any timeout", c.servers[2].Term, 1)
			c.run(timeout + 2*beat)
			if leader, term := c.servers[2].Leader(); leader == 0 || term != 2 {
				t.Fatalf("%d leads term %d", leader, term)
			}
			want(t, "the old leader leads term 1", c.servers[1].role == Leader && c.servers[1].Term == 1, false)
		})
	}
}

func TestAGroupIdlesWithoutADeadFollowerAndFeedsItWhenItReturns(t *testing.T) {
	c, leader := idleCluster(t)
	c.isolate(3)
	c.propose(leader, "b")
	c.run(3 * timeout)
	c.wantIdle(1, 2)
	c.drop = nil
	c.run(8 * beat)
	c.wantApplied(3, "a", "b")
	c.wantIdle(1, 2, 3)
	want(t, "the term", leader.Term, 1)
}

func TestAMalformedMergedHeartbeatIsRefused(t *testing.T) {
	h := NewHeartbeats(beat, timeout)
	for _, data := range [][]byte{nil, {formatVersion + 1}, {formatVersion, 1}, {formatVersion, 1, 0x80}} {
		want(t, "the error", h.Receive(0, 2, data), ErrMalformed)
	}
	want(t, "the error for an unknown group", h.Receive(0, 2, []byte{formatVersion, 0xff, 0xff, 0x7f, 1}), nil)
}
