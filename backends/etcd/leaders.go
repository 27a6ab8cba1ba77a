package etcd

import (
	"fmt"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/raftbench/raftbench/backends"
)

// leaderLog is who has led a running cluster, as its members' statuses tell. It is safe for concurrent use.
type leaderLog struct {
	mu      sync.Mutex
	later   []uint64 // ids of leaders that joined after the trial began
	changes []backends.LeaderChange
}

// note takes one member's status.
func (l *leaderLog) note(cluster *memberList, s *pb.StatusResponse) {
	ids := cluster.ids
	if s.Leader == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(ids, s.Leader) && !slices.Contains(l.later, s.Leader) {
		l.later = append(l.later, s.Leader)
	}
	number := slices.Index(slices.Concat(ids, l.later), s.Leader) + 1
	change := backends.LeaderChange{At: time.Now(), Leader: backends.NodeID(number), Term: s.RaftTerm, Name: fmt.Sprintf("member %x", s.Leader)}
	if i := slices.IndexFunc(cluster.members, func(m *member) bool { return m.first.Header.GetMemberId() == s.Leader }); i >= 0 {
		change.Name = cluster.members[i].endpoint
	}
	if len(l.changes) == 0 {
		l.changes = append(l.changes, change)
		return
	}
	switch last := &l.changes[len(l.changes)-1]; {
	case last.Term == 0 && change.Leader == last.Leader: // a status tells the term of an election that a metrics page showed
		last.Term = change.Term
	case change.Term > last.Term, change.Term == 0 && change.Leader != last.Leader: // the metrics page has no term
		l.changes = append(l.changes, change)
	case change.Term == last.Term && len(l.changes) > 1 && l.changes[len(l.changes)-2].Leader == last.Leader:
		// A member can pair a new term with the old leader, which this corrects. It can also pair the old term with the
		// new leader, which must change nothing: its next status has the new term.
		last.Leader, last.Name = change.Leader, change.Name
	}
}

func (l *leaderLog) all() []backends.LeaderChange {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.changes)
}
