package node

import (
	"context"
	"errors"

	"github.com/raftbench/raftbench/bench/internal/replica/detector"
	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bft"
)

var errNoDetector = errors.New("the node runs no detector")

// detectorHost is a group as the detector sees it.
type detectorHost struct{ group *group }

func (a detectorHost) Lock()            { a.group.mu.Lock() }
func (a detectorHost) Unlock()          { a.group.mu.Unlock() }
func (a detectorHost) Store() *kv.Store { return a.group.store }
func (a detectorHost) Swap(s *kv.Store) { a.group.store = s }
func (a detectorHost) Leads() bool      { return a.group.leads.Load() }

func (a detectorHost) Snapshot(ctx context.Context) (uint64, error) { return a.group.snapshot(ctx) }

func (a detectorHost) Judged(out bft.Outcome) {
	e := Event{Kind: Judged, Index: out.Index}
	for _, f := range out.Findings {
		if !f.Convicted && f.Action != bft.Replace {
			f.Proof = nil // it has been reported
		}
		e.Findings = append(e.Findings, f)
	}
	a.group.note(e)
}

func (a detectorHost) Recovered(r detector.Recovery) {
	a.group.note(Event{Kind: Recovered, Recovery: &r})
}

func (n *Node) openDetector() (err error) {
	if n.cfg.Detector == nil {
		return nil
	}
	cfg, replicas := *n.cfg.Detector, make([]detector.Replica, len(n.groups))
	cfg.TLS = n.cfg.TLS
	for number, g := range n.groups {
		replicas[number] = detectorHost{g}
	}
	if n.detector, err = detector.New(n.cfg.ID, cfg, replicas, n.log); err != nil {
		return err
	}
	for number, g := range n.groups {
		g.detector = n.detector.Group(number)
	}
	return nil
}

func (n *Node) meet(r detector.Roster) error {
	if n.detector == nil {
		return errNoDetector
	}
	n.detector.SetRoster(r)
	return nil
}

// markAll starts an audit of the whole state in those of the groups that the node leads.
func (n *Node) markAll(groups []int) error {
	if n.detector == nil {
		return errNoDetector
	}
	if err := n.checkGroups(groups...); err != nil {
		return err
	}
	return n.detector.MarkAll(groups)
}

func (n *Node) closeDetector() error {
	if n.detector == nil {
		return nil
	}
	return n.detector.Close()
}
