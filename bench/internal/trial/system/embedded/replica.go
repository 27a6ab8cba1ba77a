package embedded

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/cluster"
)

// replica is one process of a node.
type replica struct {
	system *System
	node   *cluster.Node
	// Only the cluster's supervisor uses these.
	version uint64       // of the last faults sent
	planted map[int]bool // the bugs sent so far

	mu     sync.Mutex
	seen   uint64 // the last event
	knows  int    // how many nodes of the detector's roster
	counts system.Counts
}

type plantedBug struct {
	node backends.NodeID
	bug  int
}

func (r *replica) Open(ctx context.Context) error {
	s := r.system
	s.mu.Lock()
	cfg := s.configs[r.node.ID]
	s.mu.Unlock()
	for _, n := range s.Nodes() {
		if r.node.Initial && n.Initial {
			cfg.Members = append(cfg.Members, n.Member())
		}
	}
	if cfg.Detector != nil {
		detector := *cfg.Detector
		detector.Roster, cfg.Detector = s.audits.currentRoster(), &detector
		r.knows = len(detector.Roster.Addresses)
	}
	r.planted = map[int]bool{}
	_, err := node.CallStart.Call(ctx, r.node.Caller(), cfg)
	return err
}

func (r *replica) Refresh(ctx context.Context, c system.Condition) error {
	r.version++
	faults := &node.Faults{Version: r.version, SyncDelay: c.SyncDelay, SyncFails: c.SyncFails}
	r.system.mu.Lock()
	for _, b := range c.Bugs {
		if key := (plantedBug{r.node.ID, b.ID}); !r.system.spent[key] || r.planted[b.ID] {
			r.system.spent[key], r.planted[b.ID] = b.Once, true
			faults.Bugs = append(faults.Bugs, node.Bug(b))
		}
	}
	r.system.mu.Unlock()
	_, err := r.poll(ctx, node.Poll{Faults: faults, Brief: true})
	return err
}

func (r *replica) Counts() system.Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.counts)
}

// poll asks the process for its state, and keeps its counts and its new events.
func (r *replica) poll(ctx context.Context, poll node.Poll) (node.Report, error) {
	// After a restart, a node may have an election to report for every group.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second+time.Duration(r.system.Trial.Groups-1)*2*time.Millisecond)
	defer cancel()
	roster := r.system.audits.currentRoster()
	r.mu.Lock()
	poll.Seen = r.seen
	if len(roster.Addresses) > r.knows {
		poll.Roster = &roster
	}
	r.mu.Unlock()
	report, err := node.CallPoll.Call(ctx, r.node.Caller(), poll)
	if err != nil {
		return report, err
	}
	r.mu.Lock()
	r.knows = max(r.knows, len(roster.Addresses))
	counts := system.Counts{system.Syncs: int64(report.Syncs), system.SlowSyncs: report.SlowSyncs, system.FailedSyncs: report.FailedSyncs}
	maps.Copy(counts, report.BugCounts)
	for name, count := range r.counts { // replies may overtake each other
		counts[name] = max(counts[name], count)
	}
	r.counts = counts
	var news []node.Event
	for _, e := range report.Events {
		if e.Seq > r.seen {
			r.seen, e.At = e.Seq, e.At.Add(-r.node.Host.Offset)
			news = append(news, e)
		}
	}
	r.mu.Unlock()
	for _, e := range news {
		r.system.note(r.node.ID, e)
	}
	return report, nil
}

// survey polls all nodes at once, and returns the reports of those that answered.
func (s *System) survey(ctx context.Context, poll node.Poll) survey {
	var mu sync.Mutex
	var polls sync.WaitGroup
	reports := survey{}
	for _, n := range s.Nodes() {
		polls.Go(func() {
			if r, err := s.report(ctx, n, poll); err == nil {
				mu.Lock()
				defer mu.Unlock()
				reports[n.ID] = r
			}
		})
	}
	polls.Wait()
	return reports
}

func (s *System) report(ctx context.Context, n *cluster.Node, poll node.Poll) (groups node.GroupReports, err error) {
	err = n.Ask(ctx, func(ctx context.Context, server cluster.Server) error {
		report, err := server.(*replica).poll(ctx, poll)
		groups = report.Groups
		return err
	})
	return groups, err
}

// survey holds, by node, a report on each group that was asked for.
type survey map[backends.NodeID]node.GroupReports

// leader returns the node that says it leads the ith of those groups, in the highest term if several do; or else 0.
func (s survey) leader(i int) (leader backends.NodeID) {
	for id, groups := range s {
		if groups[i].Leader == id && (leader == 0 || groups[i].Term > s[leader][i].Term) {
			leader = id
		}
	}
	return leader
}
