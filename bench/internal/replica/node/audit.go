package node

import (
	"context"
	"errors"

	"github.com/raftbench/raftbench/bench/internal/replica/detector"
	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bft"
)

var errNoAudit = errors.New("the node is not audited")

// audited is the node as its audit sees it.
type audited struct{ node *Node }

func (a audited) Lock()            { a.node.machine.mu.Lock() }
func (a audited) Unlock()          { a.node.machine.mu.Unlock() }
func (a audited) Store() *kv.Store { return a.node.machine.store }
func (a audited) Swap(s *kv.Store) { a.node.machine.store = s }
func (a audited) Leads() bool      { return a.node.leads.Load() }

func (a audited) Snapshot(ctx context.Context) (uint64, error) { return a.node.Snapshot(ctx) }

func (a audited) Judged(out bft.Outcome) {
	e := Event{Kind: Judged, Index: out.Index}
	for _, f := range out.Findings {
		if !f.Convicted && f.Action != bft.Replace {
			f.Proof = nil // it has been reported
		}
		e.Findings = append(e.Findings, f)
	}
	a.node.journal.add(e)
}

func (a audited) Recovered(r detector.Recovery) {
	a.node.journal.add(Event{Kind: Recovered, Recovery: &r})
}

// serves reports whether the node takes clients' requests.
func (n *Node) serves() bool { return n.leads.Load() && (n.audit == nil || !n.audit.Isolated()) }

func (n *Node) meet(r detector.Roster) error {
	if n.audit == nil {
		return errNoAudit
	}
	n.audit.Meet(r)
	return nil
}

func (n *Node) auditAll() error {
	if n.audit == nil {
		return errNoAudit
	}
	return n.audit.MarkAll()
}

func (n *Node) closeAudit() error {
	if n.audit == nil {
		return nil
	}
	return n.audit.Close()
}
