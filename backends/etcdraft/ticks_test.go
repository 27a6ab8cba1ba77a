package etcdraft

import (
	"log/slog"
	"testing"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/backends"
)

func TestWithheldTicksLeaveTheElectionTimeoutAsItIs(t *testing.T) {
	c, err := newClock(50*time.Millisecond, 500*time.Millisecond)
	must(t, err)
	message := func(kind pb.MessageType, from, term uint64) []*pb.Message {
		return []*pb.Message{{Type: kind.Enum(), From: &from, To: new(uint64(1)), Term: &term}}
	}
	for trial := range 400 {
		r, err := newReplica(newWorker(&host{}, c), 0,
			backends.Config{ID: 1, Options: Factory().Defaults(), Log: slog.New(slog.DiscardHandler)},
			recovered{base: position{1, 1}, state: hardState{1, 0, 1}, members: membership{Voters: []uint64{1, 2, 3}}})
		must(t, err)
		r.leader = 2
		for range 3 {
			r.stepAll(message(pb.MsgHeartbeat, 2, 1))
			r.tick(c.election - 1)
		}
		if r.stepAll(message(pb.MsgHeartbeat, 2, 1)); trial%2 == 0 {
			r.tick(c.election - 1)
			r.stepAll(message(pb.MsgHeartbeat, 3, 2)) // a new leader restarts the timer too
		}
		ticks := 0
		for ; r.node.BasicStatus().RaftState == raft.StateFollower && ticks < 3*c.election; ticks++ {
			if r.tick(1); ticks == trial%c.election {
				r.stepAll(message(pb.MsgVoteResp, 3, 1)) // this restarts nothing
			}
		}
		if ticks < c.election || ticks >= 2*c.election {
			t.Fatalf("trial %d: the follower campaigned after %d ticks, want %d to %d", trial, ticks, c.election, 2*c.election-1)
		}
	}
}
