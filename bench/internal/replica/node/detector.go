package node

import (
	"context"
	"errors"

	"github.com/raftbench/raftbench/bench/internal/replica/detector"
	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bft"
)

var errNoDetector = errors.New("the node runs no detector")

// detectorHost is the node as its detector sees it.
type detectorHost struct{ node *Node }

func (a detectorHost) Lock()            { a.node.machine.mu.Lock() }
func (a detectorHost) Unlock()          { a.node.machine.mu.Unlock() }
func (a detectorHost) Store() *kv.Store { return a.node.machine.store }
func (a detectorHost) Swap(s *kv.Store) { a.node.machine.store = s }
func (a detectorHost) Leads() bool      { return a.node.leads.Load() }

func (a detectorHost) Snapshot(ctx context.Context) (uint64, error) { return a.node.Snapshot(ctx) }

func (a detectorHost) Judged(out bft.Outcome) {
	e := Event{Kind: Judged, Index: out.Index}
	for _, f := range out.Findings {
		if !f.Convicted && f.Action != bft.Replace {
			f.Proof = nil // it has been reported
		}
		e.Findings = append(e.Findings, f)
	}
	a.node.journal.add(e)
}

func (a detectorHost) Recovered(r detector.Recovery) {
	a.node.journal.add(Event{Kind: Recovered, Recovery: &r})
}

// serves reports whether the node takes clients' requests.
func (n *Node) serves() bool {
	return n.leads.Load() && (n.detector == nil || !n.detector.Group(0).Isolated())
}

func (n *Node) meet(r detector.Roster) error {
	if n.detector == nil {
		return errNoDetector
	}
	n.detector.SetRoster(r)
	return nil
}

func (n *Node) markAll() error {
	if n.detector == nil {
		return errNoDetector
	}
	return n.detector.MarkAll([]int{0})
}

func (n *Node) closeDetector() error {
	if n.detector == nil {
		return nil
	}
	return n.detector.Close()
}
