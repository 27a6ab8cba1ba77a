package cluster

import (
	"context"
	"slices"
	"sync"

	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// links holds the faults' rules. Its lock keeps the sets of rules in their order on the way to the agents.
type links struct {
	sync.Mutex
	rules  []relay.Rule
	idents map[*system.Host]string // the port at which each host names its diallers
}

// PeerPort reserves a port on which the node hears from its peers. It returns the address to listen on, and the one
// to dial. They differ if the trial shapes links: relays cost throughput, so other trials have none.
func (n *Node) PeerPort(ctx context.Context, route agent.Route) (listen, dial string, err error) {
	relayed := n.cluster.Uses(system.LinkFaults)
	route.ByOwner = route.ByOwner || n.cluster.Trial.TLS // a relay cannot read the caller's name through TLS
	if relayed && route.ByOwner {
		if route.Idents, err = n.cluster.identsBeside(ctx, n.Host); err != nil {
			return "", "", err
		}
	}
	return n.port(ctx, route, relayed)
}

// identsBeside returns the ident ports of the other hosts, which a relay asks about callers that are not on its own.
func (c *Cluster) identsBeside(ctx context.Context, own *system.Host) (idents []string, err error) {
	c.links.Lock()
	defer c.links.Unlock()
	if c.links.idents == nil {
		c.links.idents = map[*system.Host]string{}
	}
	for _, h := range c.distinctHosts() {
		if h == own {
			continue
		}
		if c.links.idents[h] == "" {
			if c.links.idents[h], err = h.Ident(ctx); err != nil {
				return nil, err
			}
		}
		idents = append(idents, c.links.idents[h])
	}
	return idents, nil
}

// PlainPort reserves a port that no fault or region touches.
func (n *Node) PlainPort(ctx context.Context) (string, error) {
	listen, _, err := n.port(ctx, agent.Route{}, false)
	return listen, err
}

func (n *Node) port(ctx context.Context, route agent.Route, relayed bool) (listen, dial string, err error) {
	reserved, err := n.Host.Reserve(ctx, 1)
	if err != nil {
		return "", "", err
	}
	if listen, dial = reserved[0], reserved[0]; relayed {
		route.To, route.Upstream = n.ID, listen
		dial, err = n.Host.Relay(ctx, route)
	}
	n.ports = append(n.ports, listen, dial)
	return listen, dial, err
}

// Shape implements [system.Links].
func (c *Cluster) Shape(ctx context.Context, rules []relay.Rule) error {
	c.links.Lock()
	c.links.rules = rules
	c.links.Unlock()
	return c.reshape(ctx)
}

func (c *Cluster) reshape(ctx context.Context) error {
	if !c.Uses(system.LinkFaults) {
		return nil
	}
	c.links.Lock()
	defer c.links.Unlock()
	all := append(c.distances(), c.links.rules...)
	for _, h := range c.distinctHosts() {
		if err := h.Shape(ctx, all); err != nil {
			return err
		}
	}
	return nil
}

// Traffic implements [system.Links].
func (c *Cluster) Traffic(ctx context.Context) (all []relay.Counters, err error) {
	for _, h := range c.distinctHosts() {
		counters, err := h.Links(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, counters...)
	}
	return all, nil
}

func (c *Cluster) distinctHosts() (hosts []*system.Host) {
	for _, h := range c.Hosts {
		if !slices.Contains(hosts, h) {
			hosts = append(hosts, h)
		}
	}
	return hosts
}
