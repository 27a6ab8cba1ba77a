package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/generator/client"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/openfiles"
	"github.com/raftbench/raftbench/bench/internal/machine/profile"
)

// Role is the argument of the child command that makes a process a generator.
const Role = "generator"

// Config is what a generator's process is told first.
type Config struct {
	Load    Load
	Origin  time.Time             // on this machine's clock; all other times count from it
	History string                // the file to record in, if any
	TLS     *backends.Credentials // nil for none

	// Either a cluster of our nodes,
	Nodes      map[backends.NodeID]string
	RoundTrips map[backends.NodeID]time.Duration // to each of them; nil without regions
	Token      string
	RetryAfter time.Duration
	ReadsAny   bool
	// or a backend with a client of its own: a product that was started at Nodes, or a system that is running already.
	System  string
	Options backends.Options
	Demand  backends.Demand
}

// Directory is the nodes as one generator sees them.
type Directory struct {
	Nodes      map[backends.NodeID]string
	RoundTrips map[backends.NodeID]time.Duration // nil without regions
}

// Found describes a system that a generator reached.
type Found struct {
	Description backends.Description
	Nodes       int
}

// The controller's calls, in their order.
var (
	CallOpen     = control.Method[Config, Found]{Name: "driver.open"}
	CallLoad     = control.Method[struct{}, struct{}]{Name: "driver.load"}
	CallMeasure  = control.Method[time.Duration, Measurement]{Name: "driver.measure"} // takes the window's start
	CallRenew    = control.Method[Load, struct{}]{Name: "driver.renew"}               // before a further window; takes its seed, pace and times
	CallProgress = control.Method[struct{}, Progress]{Name: "driver.progress"}
	CallSetNodes = control.Method[Directory, struct{}]{Name: "driver.nodes"}
	CallObserved = control.Method[struct{}, Observed]{Name: "driver.observed"}
	CallReadBack = control.Method[struct{}, struct{}]{Name: "driver.readback"}
	CallClose    = control.Method[struct{}, []string]{Name: "driver.close"} // returns a system's notes
)

// process is a generator and what it is connected to.
type process struct {
	factories []backends.Factory
	working   sync.Mutex // held by the calls that must not overlap
	generator *generator
	client    *client.Client
	product   backends.Client
	nearest   backends.NearestReader // the product, under reads: any
	system    backends.System
	halted    context.Context
}

// Serve is the main function of a generator's process. It returns when the agent is gone.
func Serve(ctx context.Context, factories []backends.Factory) error {
	s, p := control.NewServer(), &process{factories: factories, halted: ctx}
	control.Handle(s, CallOpen, p.open)
	control.Handle(s, CallLoad, func(ctx context.Context, _ struct{}) (struct{}, error) {
		return struct{}{}, p.work(ctx, p.load)
	})
	control.Handle(s, CallMeasure, p.measure)
	control.Handle(s, CallRenew, func(ctx context.Context, next Load) (struct{}, error) {
		return struct{}{}, p.work(ctx, func(context.Context) error { p.generator.renew(next); return nil })
	})
	control.Handle(s, CallProgress, func(context.Context, struct{}) (Progress, error) { return p.generator.progress(), nil })
	control.Handle(s, CallSetNodes, p.setNodes)
	control.Handle(s, CallObserved, p.observed)
	control.Handle(s, CallReadBack, func(ctx context.Context, _ struct{}) (struct{}, error) {
		return struct{}{}, p.work(ctx, p.readBack)
	})
	control.Handle(s, CallClose, p.close)
	profile.Handle(s)
	return s.ServeParent(ctx)
}

func (p *process) open(ctx context.Context, cfg Config) (found Found, err error) {
	p.working.Lock()
	defer p.working.Unlock()
	sockets := openfiles.Sockets(len(cfg.Nodes), cfg.Load.Ranges.Groups(), cfg.ReadsAny)
	if err := openfiles.Check(cfg.Load.Share.count(cfg.Load.Connections), sockets*openfiles.Direct); err != nil {
		return found, err
	}
	g, err := newGenerator(cfg.Load, cfg.Origin, cfg.History)
	if err != nil {
		return found, err
	}
	p.generator = g
	if cfg.System == "" {
		return found, p.connect(cfg)
	}
	i := slices.IndexFunc(p.factories, func(f backends.Factory) bool { return f.Name == cfg.System })
	if i < 0 {
		return found, fmt.Errorf("this build has no backend %q", cfg.System)
	}
	cfg.Demand.Connections, cfg.Demand.Unchecked = cfg.Load.Share.count(cfg.Load.Connections), cfg.History == ""
	if f := p.factories[i]; !f.Attaches(cfg.Options) {
		return found, p.dialProduct(ctx, f.Product(cfg.Options), cfg)
	}
	return p.attach(ctx, p.factories[i], cfg)
}

// connect makes the generator's target a cluster of our nodes.
func (p *process) connect(cfg Config) (err error) {
	g, share := p.generator, cfg.Load.Share
	p.client, err = client.New(client.Config{
		Number: share.client(), Token: cfg.Token, Nodes: cfg.Nodes, RetryAfter: cfg.RetryAfter, Seed: cfg.Load.Seed,
		Connections: share.count(cfg.Load.Connections), InFlight: share.count(cfg.Load.Clients),
		Groups: cfg.Load.Ranges.Groups(), TLS: cfg.TLS, ReadsAny: cfg.ReadsAny, RoundTrips: cfg.RoundTrips,
	}, g.deliver)
	if err == nil {
		g.engine.target, g.engine.staleReads.send = p.client, p.client.ProbeGroup
	}
	return err
}

// load writes the records, and returns with every connection open, so that the warm-up opens none.
func (p *process) load(ctx context.Context) error {
	if p.client == nil {
		return p.generator.preload(ctx)
	}
	p.client.SetBulk(true)
	defer p.client.SetBulk(false)
	if err := p.generator.preload(ctx); err != nil {
		return err
	}
	return p.client.AwaitOpen(ctx, setupTimeout)
}

// readBack asks the leaders, whose state is the one that counts for lost writes.
func (p *process) readBack(ctx context.Context) error {
	if p.client != nil {
		p.client.SetBulk(true)
		defer p.client.SetBulk(false)
	}
	return p.generator.readBack(ctx)
}

// work runs a phase, and stops it if the system asks for that.
func (p *process) work(ctx context.Context, phase func(context.Context) error) error {
	p.working.Lock()
	defer p.working.Unlock()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	halted := p.halted
	defer context.AfterFunc(halted, func() { stop(context.Cause(halted)) })()
	return phase(ctx)
}

func (p *process) measure(ctx context.Context, start time.Duration) (m Measurement, err error) {
	if p.client != nil {
		retries := countFrom(start-p.generator.engine.clock(), p.client.Retries) // those of the warm-up are left out
		defer func() { m.Retries = retries() }()
	}
	err = p.work(ctx, func(ctx context.Context) (err error) {
		m, err = p.generator.measure(ctx, start)
		m.Region = p.generator.load.Region
		return err
	})
	return m, err
}

func (p *process) close(ctx context.Context, _ struct{}) (notes []string, err error) {
	p.working.Lock()
	defer p.working.Unlock()
	if p.generator != nil {
		err = p.generator.close()
	}
	if p.system == nil {
		return nil, err
	}
	notes, systemErr := p.system.Close(ctx)
	return notes, errors.Join(err, systemErr)
}
