package etcdraft

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
)

// withoutOldHeartbeats keeps only the latest heartbeat, or heartbeat response, of messages that arrived together. Each
// ReadIndex sends a heartbeat, so a follower that was paused answers thousands at once. The leader would send the same
// large append for every response, and be too busy to prevent an election.
func withoutOldHeartbeats(msgs []*pb.Message) []*pb.Message {
	if len(msgs) < 2 {
		return msgs
	}
	var later *pb.Message
	for i, m := range slices.Backward(msgs) {
		if m.GetType() != pb.MsgHeartbeat && m.GetType() != pb.MsgHeartbeatResp {
			continue
		}
		// A context confirms all rounds up to its own, so a message with one may be replaced only by another with one.
		if later != nil && later.GetType() == m.GetType() && later.GetFrom() == m.GetFrom() && later.GetTerm() == m.GetTerm() &&
			(len(later.Context) > 0 || len(m.Context) == 0) {
			msgs[i] = nil
		} else {
			later = m
		}
	}
	return slices.DeleteFunc(msgs, func(m *pb.Message) bool { return m == nil })
}
