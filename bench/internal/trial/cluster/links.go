package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
)

// Relayed reports whether a trial's nodes reach each other through relays. They cost throughput, so only trials that
// shape links have them.
func Relayed(t suite.Trial) bool {
	return t.Regions != nil || slices.ContainsFunc(t.Faults, func(f fault.Fault) bool { return f.Do.ShapesLinks() })
}

// SetRules puts one fault's link rules in force beside the others'. With none, it lifts them.
func (c *Cluster) SetRules(ctx context.Context, owner int, rules []relay.Rule) error {
	c.mu.Lock()
	if c.rules[owner] = rules; rules == nil {
		delete(c.rules, owner)
	}
	c.mu.Unlock()
	return c.shape(ctx)
}

// CutOff reports whether a fault keeps the leader's messages from the node.
func (c *Cluster) CutOff(id backends.NodeID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, rules := range c.rules {
		if slices.ContainsFunc(rules, func(r relay.Rule) bool { return r.From == c.leader && r.To == id && (r.Hold || r.Reset) }) {
			return true
		}
	}
	return false
}

func (c *Cluster) shape(ctx context.Context) error {
	if !Relayed(c.Trial) {
		return nil
	}
	c.shaping.Lock()
	defer c.shaping.Unlock()
	all := c.distances()
	c.mu.Lock()
	for _, rules := range c.rules {
		all = append(all, rules...)
	}
	c.mu.Unlock()
	for _, h := range c.Hosts {
		if err := h.Shape(ctx, all); err != nil {
			return err
		}
	}
	return nil
}

// distances gives each direction half the round trip between its regions.
func (c *Cluster) distances() (rules []relay.Rule) {
	regions := c.Trial.Regions
	if regions == nil {
		return nil
	}
	where := map[backends.NodeID]string{relay.Clients: regions.Clients}
	for _, n := range c.Nodes() {
		where[n.ID] = regions.Nodes[n.seat%len(regions.Nodes)]
	}
	for from, a := range where {
		for to, b := range where {
			if from != to {
				rules = append(rules, relay.Rule{From: from, To: to, Delay: regions.RoundTrip[a][b] / 2})
			}
		}
	}
	return rules
}

// longestRoundTrip is what an operator would know of the network: the hosts' own distance, and the regions'.
func (c *Cluster) longestRoundTrip() time.Duration {
	return c.RoundTrip + c.Trial.Regions.Longest()
}

// Traffic sums the relays' counters over some links.
func (c *Cluster) Traffic(ctx context.Context, edges []fault.Edge) (sum relay.Counters, err error) {
	for i, h := range c.Hosts {
		if slices.Index(c.Hosts, h) != i {
			continue
		}
		links, err := h.Links(ctx)
		if err != nil {
			return sum, err
		}
		for _, l := range links {
			if slices.Contains(edges, fault.Edge{From: l.From, To: l.To}) {
				sum.Held, sum.Resets = sum.Held+l.Held, sum.Resets+l.Resets
				sum.Delayed, sum.Throttled = sum.Delayed+l.Delayed, sum.Throttled+l.Throttled
			}
		}
	}
	return sum, nil
}
