package etcd

import (
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// A member that --endpoints leaves out may show only its metrics page, while the others give their status.
func TestAnElectionSeenOnAMetricsPageAndInAStatusCountsOnce(t *testing.T) {
	var log leaderLog
	cluster := &memberList{ids: []uint64{10, 20}}
	for _, s := range []*pb.StatusResponse{{Leader: 10, RaftTerm: 2}, {Leader: 20}, {Leader: 20, RaftTerm: 3}, {Leader: 20}} {
		log.note(cluster, s)
	}
	if changes := log.all(); len(changes) != 2 || changes[1].Leader != 2 || changes[1].Term != 3 {
		t.Errorf("%+v", changes)
	}
}

func TestAStatusThatMixesTwoTermsRewritesNoEarlierLeader(t *testing.T) {
	for _, mixed := range []*pb.StatusResponse{{Leader: 20, RaftTerm: 2}, {Leader: 10, RaftTerm: 3}} {
		var log leaderLog
		for _, s := range []*pb.StatusResponse{{Leader: 10, RaftTerm: 2}, mixed, {Leader: 20, RaftTerm: 3}, mixed} {
			log.note(&memberList{ids: []uint64{10, 20}}, s)
		}
		if got := log.all(); len(got) != 2 || got[0].Leader != 1 || got[1].Leader != 2 {
			t.Errorf("after %v: %+v", mixed, got)
		}
	}
}
