package driver

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/gcpace"
)

// Observed is what a generator has learnt about a running system.
type Observed struct {
	Leaders []backends.LeaderChange // on the generator's clock; nil if the system does not tell
	Spent   map[string]int64        // after CallClose, for the next trial's Demand
}

// dialProduct connects to servers that raftbench started.
func (p *process) dialProduct(ctx context.Context, product backends.Product, cfg Config) (err error) {
	load := backends.Load{Endpoints: endpoints(cfg.Nodes), Connections: cfg.Demand.Connections, Unchecked: cfg.Demand.Unchecked, TLS: cfg.TLS}
	if p.product, err = product.Dial(ctx, load); err == nil {
		p.use(backends.NewClientTarget(p.product, p.generator.deliver))
		if cfg.ReadsAny {
			p.nearest, _ = p.product.(backends.NearestReader)
		}
		p.tellDistances(Directory{Nodes: cfg.Nodes, RoundTrips: cfg.RoundTrips})
	}
	return err
}

// tellDistances lets a product's client read at the nearest server, if the trial asks for that.
func (p *process) tellDistances(d Directory) {
	if p.nearest == nil {
		return
	}
	roundTrips := map[string]time.Duration{}
	for id, address := range d.Nodes {
		roundTrips[address] = d.RoundTrips[id]
	}
	p.nearest.SetRoundTrips(roundTrips)
}

// attach connects to a system that is running already.
func (p *process) attach(ctx context.Context, f backends.Factory, cfg Config) (found Found, err error) {
	system, err := f.Connect(ctx, cfg.Options, cfg.Demand)
	if err != nil {
		return found, err
	}
	p.system = system
	halted, halt := context.WithCancelCause(p.halted)
	p.halted = halted
	go func() { halt(<-system.Halt()) }()
	found.Description, found.Nodes = system.Describe()
	target, err := system.Dial(p.generator.deliver)
	if err == nil {
		p.use(target)
	}
	return found, err
}

// use gives the engine a target that is not raftbench's own client.
func (p *process) use(target backends.Target) {
	go gcpace.Run(p.halted) // a client library allocates for each request, which raftbench's own does not
	e := &p.generator.engine
	e.target = target
	if _, stamps := target.(*backends.ClientTarget); stamps {
		e.stampSize = backends.StampSize
	}
}

func endpoints(nodes map[backends.NodeID]string) (addresses []string) {
	for _, id := range slices.Sorted(maps.Keys(nodes)) {
		addresses = append(addresses, nodes[id])
	}
	return addresses
}

func (p *process) setNodes(_ context.Context, d Directory) (struct{}, error) {
	if p.product != nil {
		p.tellDistances(d)
		return struct{}{}, p.product.SetEndpoints(endpoints(d.Nodes))
	}
	p.client.SetNodes(d.Nodes, d.RoundTrips)
	return struct{}{}, nil
}

func (p *process) observed(context.Context, struct{}) (o Observed, _ error) {
	if watcher, ok := p.system.(backends.LeaderWatcher); ok {
		o.Leaders = watcher.Leaders()
	}
	if meter, ok := p.system.(backends.SpaceMeter); ok {
		service, bytes := meter.Spent()
		o.Spent = map[string]int64{service: bytes}
	}
	return o, nil
}
