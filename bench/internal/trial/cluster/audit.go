package cluster

import (
	"context"
	"crypto/ed25519"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/replica/detector"
	"github.com/raftbench/raftbench/bench/internal/replica/node"
	"github.com/raftbench/raftbench/bft"
)

// Audited reports whether the nodes run the detector. One node has nobody to be compared with.
func (c *Cluster) Audited() bool { return c.Trial.BFT.Enabled && c.Trial.Nodes > 1 }

func newRoster() detector.Roster {
	return detector.Roster{Ring: bft.Keyring{Run: rand.Uint64(), Keys: map[uint64]ed25519.PublicKey{}}, Addresses: map[uint64]string{}}
}

// Roster returns the public key and audit address of every node so far.
func (c *Cluster) Roster() detector.Roster {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.roster
	r.Ring.Keys, r.Addresses = maps.Clone(r.Ring.Keys), maps.Clone(r.Addresses)
	return r
}

// enrol gives a node its key and a port for audits, which link faults hit like the backend's.
func (c *Cluster) enrol(ctx context.Context, n *Node) error {
	ports, err := n.Host.Reserve(ctx, 1)
	if err != nil {
		return err
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	cfg := &detector.Config{Interval: c.Trial.BFT.Interval, Recover: c.Trial.BFT.Recover, Listen: ports[0], Address: ports[0], Key: private}
	if Relayed(c.Trial) {
		if cfg.Address, err = n.Host.Relay(ctx, agent.Route{To: n.ID, Upstream: ports[0], Transport: true}); err != nil {
			return err
		}
	}
	n.config.Detector = cfg
	c.mu.Lock()
	defer c.mu.Unlock()
	c.roster.Ring.Keys[uint64(n.ID)], c.roster.Addresses[uint64(n.ID)] = public, cfg.Address
	return nil
}

// introduce tells the node of those that were added since it last heard.
func (n *Node) introduce(ctx context.Context) error {
	r := n.cluster.Roster()
	if int64(len(r.Addresses)) <= n.knows.Load() {
		return nil
	}
	_, err := node.CallMeet.Call(ctx, n.Caller(), r)
	if err == nil {
		n.knows.Store(int64(len(r.Addresses)))
	}
	return err
}

// Conviction is a verdict whose proof the controller has checked.
type Conviction struct {
	Node    backends.NodeID
	Verdict bft.Verdict
	At      time.Time
	Proof   []string
	Replace bool // it equivocated, or diverged again after it had recovered
}

// weigh keeps the convictions of an event that are news. It takes no node's word: only the proof counts. It needs c.mu.
func (c *Cluster) weigh(e node.Event) {
	for _, f := range e.Findings {
		v := Conviction{backends.NodeID(f.Node), f.Verdict, e.At, f.Proof, f.Action == bft.Replace}
		if f.Proof == nil {
			continue
		}
		i := slices.IndexFunc(c.convictions, func(o Conviction) bool { return o.Node == v.Node && o.Verdict == v.Verdict })
		if i >= 0 && !v.At.Before(c.convictions[i].At) && (c.convictions[i].Replace || !v.Replace) {
			continue
		}
		if accused, verdict, err := c.roster.Ring.Verify(f.Proof); err != nil || accused != f.Node || verdict != f.Verdict {
			continue
		}
		if i < 0 {
			c.convictions = append(c.convictions, v)
			continue
		}
		first := &c.convictions[i]
		if first.Replace = first.Replace || v.Replace; v.At.Before(first.At) {
			first.At, first.Proof = v.At, v.Proof
		}
	}
}

// Convictions returns the first of each verdict against each node, in order of time.
func (c *Cluster) Convictions() []Conviction {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedStableFunc(slices.Values(c.convictions), func(a, b Conviction) int { return a.At.Compare(b.At) })
}

// AuditAll has the whole state audited at once, and waits for the verdict and for the recoveries that follow. It
// reports whether another audit would add nothing.
func (c *Cluster) AuditAll(ctx context.Context) (final bool) {
	ctx, cancel := context.WithTimeout(ctx, c.patience())
	defer cancel()
	var asked backends.NodeID
	var before uint64
	for ; ctx.Err() == nil; Sleep(ctx, 20*time.Millisecond) {
		leader, err := c.Leader(ctx)
		reports := c.Reports(ctx)
		lead, ok := reports[leader]
		if err != nil || !ok {
			continue
		}
		if leader != asked {
			if _, err := node.CallMarkAll.Call(ctx, c.Node(leader).Caller(), struct{}{}); err == nil {
				asked, before = leader, lead.Detector.Marked
			}
			continue
		}
		judged, final := true, true
		for _, m := range lead.Members {
			s := reports[m.ID].Detector
			judged = judged && s.Whole > before && !s.Recovering
			final = final && s.Heard && (s.Clean || !c.Trial.BFT.Recover)
		}
		if judged {
			return final
		}
	}
	return true // a cluster that cannot be audited is left to Settle
}
