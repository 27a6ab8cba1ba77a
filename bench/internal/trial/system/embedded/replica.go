package embedded

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/cluster"
	"github.com/raftbench/raftbench/results"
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
	_, err := r.poll(ctx, faults)
	return err
}

func (r *replica) Counts() system.Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.counts)
}

// poll asks the process for its state, and keeps its counts and its new events.
func (r *replica) poll(ctx context.Context, faults *node.Faults) (node.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	roster := r.system.audits.currentRoster()
	r.mu.Lock()
	poll := node.Poll{Seen: r.seen, Faults: faults}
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

// eventKey identifies a snapshot's event, which a node that restarts reports again when it loads the snapshot.
type eventKey struct {
	kind       node.EventKind
	by, origin backends.NodeID
	index      uint64
}

// note keeps what a node has reported.
func (s *System) note(by backends.NodeID, e node.Event) {
	event := system.Event{At: e.At, Node: by, Took: e.Took, Bytes: e.Bytes}
	switch e.Kind {
	case node.Elected:
		if e.Node > backends.NodeID(len(s.Nodes())) { // a fault on the leader would be aimed at it
			s.Fail(fmt.Errorf("node %d named node %d as the leader, and the trial has no such node", by, e.Node))
			return
		}
		s.Elected(e.Node, e.Term, e.At)
		return
	case node.Saved:
		event.Kind, event.Text = results.SnapshotEvent, fmt.Sprintf("node %d wrote a snapshot", by)
	case node.Installed:
		event.Kind, event.Text = results.InstallEvent, fmt.Sprintf("node %d loaded a snapshot of node %d", by, e.Node)
	default:
		s.audits.note(by, e)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if key := (eventKey{e.Kind, by, e.Node, e.Index}); !s.recorded[key] {
		s.recorded[key] = true
		s.Record(event)
	}
}

func (s *System) report(ctx context.Context, n *cluster.Node) (report node.Report, err error) {
	err = n.Ask(ctx, func(ctx context.Context, server cluster.Server) (err error) {
		report, err = server.(*replica).poll(ctx, nil)
		return err
	})
	return report, err
}

// survey polls all nodes at once. It returns the reports of those that answered, and the one among them that says it
// leads, in the highest term if several do.
func (s *System) survey(ctx context.Context) (reports map[backends.NodeID]node.Report, leader backends.NodeID) {
	var mu sync.Mutex
	var polls sync.WaitGroup
	reports = map[backends.NodeID]node.Report{}
	for _, n := range s.Nodes() {
		polls.Go(func() {
			r, err := s.report(ctx, n)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				return
			}
			if reports[n.ID] = r; r.Leader == n.ID && (leader == 0 || r.Term > reports[leader].Term) {
				leader = n.ID
			}
		})
	}
	polls.Wait()
	return reports, leader
}

// Leader implements [system.System].
func (s *System) Leader(ctx context.Context) (backends.NodeID, error) {
	if _, leader := s.survey(ctx); leader != 0 {
		return leader, nil
	}
	return s.LastLeader(), system.ErrNoLeader
}
