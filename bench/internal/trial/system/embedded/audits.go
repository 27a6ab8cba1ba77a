package embedded

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/replica/detector"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/cluster"
	"github.com/raftbench/raftbench/bft"
	"github.com/raftbench/raftbench/results"
)

// audits is the controller's side of the detector: the nodes' keys, and what they have found.
type audits struct {
	mu          sync.Mutex
	roster      detector.Roster // replaced, never changed
	reports     []auditReport
	convictions []system.Conviction
}

// auditReport is a node's judgement of one audit, or its account of a recovery.
type auditReport struct {
	node.Event
	by backends.NodeID
}

func newRoster() detector.Roster {
	return detector.Roster{Ring: bft.Keyring{Run: rand.Uint64(), Keys: map[uint64]ed25519.PublicKey{}}, Addresses: map[uint64]string{}}
}

func (a *audits) currentRoster() detector.Roster {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.roster
}

// enrol gives a node its key and a port for audits, which link faults hit like the backend's.
func (s *System) enrol(ctx context.Context, n *cluster.Node) (*detector.Config, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	cfg := &detector.Config{Interval: s.Trial.BFT.Interval, Recover: s.Trial.BFT.Recover, Key: private}
	cfg.Listen, cfg.Address, err = n.PeerPort(ctx, agent.Route{Transport: true})
	s.audits.mu.Lock()
	defer s.audits.mu.Unlock()
	r := &s.audits.roster
	r.Ring.Keys, r.Addresses = maps.Clone(r.Ring.Keys), maps.Clone(r.Addresses)
	r.Ring.Keys[uint64(n.ID)], r.Addresses[uint64(n.ID)] = public, cfg.Address
	return cfg, err
}

// note keeps a report, and the convictions in it that are new. It trusts no node: only a proof that verifies counts.
func (a *audits) note(by backends.NodeID, e node.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reports = append(a.reports, auditReport{e, by})
	for _, f := range e.Findings {
		v := system.Conviction{Node: backends.NodeID(f.Node), Verdict: string(f.Verdict), At: e.At, Proof: f.Proof, Replace: f.Action == bft.Replace}
		i := slices.IndexFunc(a.convictions, func(o system.Conviction) bool { return o.Node == v.Node && o.Verdict == v.Verdict })
		if f.Proof == nil || i >= 0 && !v.At.Before(a.convictions[i].At) && (a.convictions[i].Replace || !v.Replace) {
			continue
		}
		if accused, verdict, err := a.roster.Ring.Verify(f.Proof); err != nil || accused != f.Node || verdict != f.Verdict {
			continue
		}
		if i < 0 {
			a.convictions = append(a.convictions, v)
			continue
		}
		first := &a.convictions[i]
		if first.Replace = first.Replace || v.Replace; v.At.Before(first.At) {
			first.At, first.Proof = v.At, v.Proof
		}
	}
}

func (a *audits) sortedReports() []auditReport {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.SortedStableFunc(slices.Values(a.reports), func(a, b auditReport) int { return a.At.Compare(b.At) })
}

// Convictions implements [system.Detector].
func (s *System) Convictions() []system.Conviction {
	s.audits.mu.Lock()
	defer s.audits.mu.Unlock()
	return slices.SortedStableFunc(slices.Values(s.audits.convictions), func(a, b system.Conviction) int { return a.At.Compare(b.At) })
}

// Events implements [system.System]. It adds the convictions and recoveries to the cluster's events.
func (s *System) Events() []system.Event {
	events := s.Cluster.Events()
	for _, c := range s.Convictions() {
		events = append(events, system.Event{At: c.At, Kind: results.ConvictionEvent, Node: c.Node, Text: fmt.Sprintf("node %d %s", c.Node, c.Verdict)})
	}
	for _, e := range s.audits.sortedReports() {
		if e.Kind != node.Recovered {
			continue
		}
		text := fmt.Sprintf("node %d rolled back to position %d, and applied its input buffer again", e.by, e.Recovery.From)
		if r := e.Recovery; r.Error != "" {
			text = fmt.Sprintf("node %d could not recover: %s", e.by, r.Error)
		} else if r.Donor != 0 {
			text = fmt.Sprintf("node %d took the state of node %d, from position %d", e.by, r.Donor, r.From)
		}
		events = append(events, system.Event{At: e.At, Kind: results.RecoveryEvent, Node: e.by, Text: text})
	}
	slices.SortStableFunc(events, func(a, b system.Event) int { return a.At.Compare(b.At) })
	return events
}

// AuditAll implements [system.Detector].
func (s *System) AuditAll(ctx context.Context) (final bool) {
	ctx, cancel := context.WithTimeout(ctx, system.ProgressTimeout(s.Trial.Raft.ElectionTimeout))
	defer cancel()
	var asked backends.NodeID
	var before uint64
	for ; ctx.Err() == nil; system.Sleep(ctx, 20*time.Millisecond) {
		reports, leader := s.survey(ctx)
		if leader == 0 {
			continue
		}
		if leader != asked {
			if _, err := ask(ctx, s.Node(leader), s.attemptTimeout(), node.CallMarkAll, struct{}{}); err == nil {
				asked, before = leader, reports[leader].Detector.Marked
			}
			continue
		}
		judged, final := true, true
		for _, m := range reports[leader].Members {
			state := reports[m.ID].Detector
			judged = judged && state.Whole > before && !state.Recovering
			final = final && state.Heard && (state.Clean || !s.Trial.BFT.Recover)
		}
		if judged {
			return final
		}
	}
	return true // a cluster that cannot be audited is left to the comparison of its replicas
}
