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
	groups int

	mu          sync.Mutex
	roster      detector.Roster // replaced, never changed
	cycles      cycles
	recoveries  []auditReport
	stuck       map[replicaKey]bool // its last recovery failed
	convictions []system.Conviction
}

// replicaKey names one node's replica of one group.
type replicaKey struct {
	node  backends.NodeID
	group int
}

// auditReport is a node's judgement of one audit, or its account of a recovery.
type auditReport struct {
	node.Event
	by backends.NodeID
}

func newAudits(groups int) audits {
	ring := bft.Keyring{Run: rand.Uint64(), Keys: map[uint64]ed25519.PublicKey{}}
	return audits{groups: groups, roster: detector.Roster{Ring: ring, Addresses: map[uint64]string{}},
		cycles: cycles{byMarker: map[marker]*cycle{}}, stuck: map[replicaKey]bool{}}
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

// note keeps what a node's detector has reported.
func (a *audits) note(by backends.NodeID, e node.Event) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if e.Kind == node.Recovered {
		a.recoveries = append(a.recoveries, auditReport{e, by})
		a.stuck[replicaKey{by, e.Group}] = e.Recovery.Error != ""
		return
	}
	a.cycles.add(auditReport{e, by})
	for _, f := range e.Findings {
		if f.Node == uint64(by) && f.Swept {
			delete(a.stuck, replicaKey{by, e.Group}) // it was sound all along, or a snapshot put it right
		}
		if f.Proof != nil {
			a.convict(f, e)
		}
	}
}

// convict keeps a conviction that says something new. It trusts no node: only a proof that verifies counts.
func (a *audits) convict(f bft.Finding, e node.Event) {
	id, replace := backends.NodeID(f.Node), f.Action == bft.Replace
	first := system.Conviction{Node: id, Verdict: string(f.Verdict), At: e.At, Proof: f.Proof}
	i := slices.IndexFunc(a.convictions, func(c system.Conviction) bool { return c.Node == id && c.Verdict == first.Verdict })
	if i >= 0 {
		first = a.convictions[i]
	}
	earlier, newGroup := e.At.Before(first.At), a.groups > 1 && !slices.Contains(first.Groups, e.Group+1)
	if i >= 0 && !earlier && !newGroup && (first.Replace || !replace) {
		return
	}
	if accused, verdict, err := a.roster.Ring.Group(e.Group).Verify(f.Proof); err != nil || accused != f.Node || verdict != f.Verdict {
		return
	}
	if first.Replace = first.Replace || replace; newGroup {
		first.Groups = append(first.Groups, e.Group+1)
	}
	if earlier {
		first.At, first.Proof = e.At, f.Proof
	}
	if at := slices.Index(first.Groups, e.Group+1); earlier && at > 0 { // the proof's group stands first
		first.Groups = slices.Concat([]int{e.Group + 1}, first.Groups[:at], first.Groups[at+1:])
	}
	if i < 0 {
		a.convictions = append(a.convictions, first)
	} else {
		a.convictions[i] = first
	}
}

// Convictions implements [system.Detector].
func (s *System) Convictions() []system.Conviction {
	s.audits.mu.Lock()
	defer s.audits.mu.Unlock()
	return slices.SortedStableFunc(slices.Values(s.audits.convictions), func(a, b system.Conviction) int { return a.At.Compare(b.At) })
}

func (a *audits) recoveryEvents() (events []groupEvent) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, e := range a.recoveries {
		text, several := fmt.Sprintf("rolled back to position %d, and applied its input buffer again", e.Recovery.From), "recovered %d times"
		if r := e.Recovery; r.Error != "" {
			text, several = "could not recover: "+r.Error, "could not recover, %d times"
		} else if r.Donor != 0 {
			text = fmt.Sprintf("took the state of node %d, from position %d", r.Donor, r.From)
		}
		events = append(events, groupEvent{system.Event{At: e.At, Kind: results.RecoveryEvent, Node: e.by, Text: text}, e.Group, several})
	}
	return events
}

// wholeAudit is how far the audit of one group's whole state has come.
type wholeAudit struct {
	asked         backends.NodeID // the leader
	before        uint64          // its last marker by then
	judged, final bool
}

// AuditAll implements [system.Detector].
func (s *System) AuditAll(ctx context.Context) (final bool) {
	audits, left := make([]wholeAudit, s.Trial.Groups), s.Trial.Groups
	timeout := system.ProgressTimeout(s.Trial.Raft.ElectionTimeout) // it starts anew with each group that is judged
	for progress := time.Now(); left > 0 && time.Since(progress) < timeout && ctx.Err() == nil; system.Sleep(ctx, s.surveyInterval()) {
		reports, unasked := s.survey(ctx, node.Poll{}), map[backends.NodeID][]int{}
		for g := range audits {
			switch a, leader := &audits[g], reports.leader(g); {
			case a.judged, leader == 0:
			case leader != a.asked:
				unasked[leader] = append(unasked[leader], g)
			default:
				if a.judged, a.final = s.judged(reports, g, a); a.judged {
					left, progress = left-1, time.Now()
				}
			}
		}
		for leader, groups := range unasked {
			failures, err := ask(ctx, s.Node(leader), s.attemptTimeout(), node.CallMarkGroups, groups)
			for _, g := range groups {
				if err == nil && !slices.ContainsFunc(failures, func(f node.Failure) bool { return f.Group == g }) {
					audits[g] = wholeAudit{asked: leader, before: reports[leader][g].Detector.Marked}
				}
			}
		}
	}
	// A group that cannot be audited is left to the comparison of its replicas.
	return !slices.ContainsFunc(audits, func(a wholeAudit) bool { return a.judged && !a.final })
}

// judged reports whether every member of a group has judged the audit, and whether another would add nothing.
func (s *System) judged(reports survey, group int, a *wholeAudit) (judged, final bool) {
	final = true
	for _, m := range reports[a.asked][group].Members {
		if reports[m.ID] == nil {
			return false, false
		}
		state := reports[m.ID][group].Detector
		if state.Whole <= a.before || state.Recovering {
			return false, false
		}
		final = final && state.Heard && (state.Clean || !s.Trial.BFT.Recover)
	}
	return true, final
}
