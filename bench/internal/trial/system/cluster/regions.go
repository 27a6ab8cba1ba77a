package cluster

import (
	"context"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/relay"
)

// ClientPort is PeerPort for clients. Faults leave their links alone, but regions do not: each region of clients has a
// relay of its own in front of the port. The address to dial is that of the first.
func (n *Node) ClientPort(ctx context.Context) (listen, dial string, err error) {
	t := n.cluster.Trial
	if listen, err = n.PlainPort(ctx); err != nil || t.Regions == nil {
		return listen, listen, err
	}
	for region := range t.Regions.Clients {
		address, err := n.Host.Relay(ctx, agent.Route{To: n.ID, Upstream: listen, Connections: t.Connections, ClientRegion: region})
		if err != nil {
			return "", "", err
		}
		n.fromRegion, n.ports = append(n.fromRegion, address), append(n.ports, address)
	}
	return listen, n.fromRegion[0], nil
}

func (n *Node) region() string {
	regions := n.cluster.Trial.Regions.Nodes
	return regions[n.slot%len(regions)]
}

// FromRegion implements [system.Regional].
func (c *Cluster) FromRegion(region int, id backends.NodeID) (address string, roundTrip time.Duration) {
	n, regions := c.Node(id), c.Trial.Regions
	here, there := regions.Clients[region], n.region()
	return n.fromRegion[region], (regions.RoundTrip[here][there] + regions.RoundTrip[there][here]) / 2
}

// distances gives each direction half the round trip between its regions.
func (c *Cluster) distances() (rules []relay.Rule) {
	regions := c.Trial.Regions
	if regions == nil {
		return nil
	}
	nodes := c.Nodes()
	for _, n := range nodes {
		here := n.region()
		for _, peer := range nodes {
			if peer != n {
				rules = append(rules, relay.Rule{From: n.ID, To: peer.ID, Delay: regions.RoundTrip[here][peer.region()] / 2})
			}
		}
		for i, there := range regions.Clients {
			rules = append(rules,
				relay.Rule{From: n.ID, To: relay.ClientsIn(i), Delay: regions.RoundTrip[here][there] / 2},
				relay.Rule{From: relay.ClientsIn(i), To: n.ID, Delay: regions.RoundTrip[there][here] / 2})
		}
	}
	return rules
}
