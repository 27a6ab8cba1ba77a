package runner

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/generator/driver"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/internal/workloads"
)

// generators are a trial's load generators.
type generators struct {
	all       []system.Child
	origin    time.Time // of their clocks
	exclusive bool      // see system.Clients
	ranges    workloads.Ranges
	watchers  sync.WaitGroup
}

func historyFile(generator int) string { return fmt.Sprintf("history-%d.bin", generator+1) }

func callEach[Req any](ctx context.Context, children []system.Child, m control.Method[Req, struct{}], req Req) error {
	calls, ctx := errgroup.WithContext(ctx)
	for _, c := range children {
		calls.Go(func() error {
			_, err := m.Call(ctx, c.Caller(), req)
			return err
		})
	}
	return calls.Wait()
}

// callTime is enough for a call to reach every generator.
func (g *generators) callTime() time.Duration {
	d := 50 * time.Millisecond
	for _, c := range g.all {
		d += 4 * c.Host.Bound // about two round trips
	}
	return d
}

// skew is the most by which two generators' clocks can differ by now.
func (g *generators) skew() time.Duration {
	const (
		reading = 100 * time.Microsecond // each ties its clock to the machine's once
		drift   = 200e-6                 // two crystals, each within 100 ppm
	)
	if len(g.all) < 2 {
		return 0
	}
	if !slices.ContainsFunc(g.all, func(c system.Child) bool { return c.Host != g.all[0].Host }) {
		return reading // they share a clock, and any more would only hide stale reads
	}
	var bound time.Duration
	for _, c := range g.all {
		bound = max(bound, c.Host.Bound)
	}
	return 2*bound + reading + time.Duration(drift*float64(time.Since(g.origin)))
}

// measure runs the warm-up, and the window that opens at start.
func (g *generators) measure(ctx context.Context, start time.Time) (*driver.Merged, error) {
	parts := make([]driver.Measurement, len(g.all))
	calls, ctx := errgroup.WithContext(ctx)
	for i, c := range g.all {
		calls.Go(func() (err error) {
			parts[i], err = driver.CallMeasure.Call(ctx, c.Caller(), start.Sub(g.origin))
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return nil, err
	}
	merged, err := driver.Merge(parts)
	if err != nil {
		return nil, err
	}
	return merged, nil
}

// countGenerators gives each host a generator, and each region of clients the same number of them. Each needs a
// connection.
func countGenerators(hosts, regions, connections int) int {
	each := min((hosts+regions-1)/regions, connections/regions)
	return min(max(each, 1)*regions, connections)
}

func (t *trial) clientRegions() int {
	if t.Regions == nil {
		return 1
	}
	return len(t.Regions.Clients)
}

// directory returns the nodes as a generator sees them from its region.
func (t *trial) directory(generator int, nodes map[backends.NodeID]string) driver.Directory {
	if t.Regions == nil {
		return driver.Directory{Nodes: nodes}
	}
	d := driver.Directory{Nodes: map[backends.NodeID]string{}, RoundTrips: map[backends.NodeID]time.Duration{}}
	for id := range nodes {
		d.Nodes[id], d.RoundTrips[id] = t.system.(system.Regional).FromRegion(generator%t.clientRegions(), id)
	}
	return d
}

// tellGenerators gives them the nodes that there are now.
func (t *trial) tellGenerators(ctx context.Context, nodes map[backends.NodeID]string) error {
	calls, ctx := errgroup.WithContext(ctx)
	for i, c := range t.generators.all {
		calls.Go(func() error {
			_, err := driver.CallSetNodes.Call(ctx, c.Caller(), t.directory(i, nodes))
			return err
		})
	}
	return calls.Wait()
}

func (t *trial) startGenerators(ctx context.Context) (err error) {
	g, clients, hosts := t.generators, t.system.Clients(), t.hostsOf(t.runner.Machines.Drivers)
	if g.ranges, err = t.Workload.Ranges(t.Groups); err != nil {
		return err
	}
	count := countGenerators(len(hosts), t.clientRegions(), t.Connections)
	if g.origin, g.exclusive = time.Now(), clients.Exclusive; g.exclusive {
		count = 1
	}
	for i := range count {
		h := hosts[i%len(hosts)]
		c := system.Child{Host: h, Name: fmt.Sprintf("generator-%d", i+1)}
		if err := h.Start(ctx, c.Name, driver.Role, nil); err != nil {
			return err
		}
		g.all = append(g.all, c)
		g.watchers.Go(func() {
			process, err := h.Wait(ctx, c.Name)
			if err == nil {
				err = c.Died(ctx, process.Exit)
			}
			t.fail(err)
		})
		if err := t.openGenerator(ctx, c, clients, driver.Share{Part: i, Of: count}); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) driverLoad() driver.Load {
	return driver.Load{Ranges: t.generators.ranges, Seed: t.Seed, Pace: t.Pace, Speed: t.Speed, Clients: t.Clients, Connections: t.Connections,
		Duration: t.Duration, Operations: t.Operations, Warmup: t.Warmup, Timeout: t.Timeout}
}

func (t *trial) openGenerator(ctx context.Context, c system.Child, clients system.Clients, share driver.Share) (err error) {
	d := t.directory(share.Part, clients.Addresses)
	cfg := driver.Config{Load: t.driverLoad(), Origin: t.generators.origin.Add(c.Host.Offset), RetryAfter: t.RetryAfter,
		Nodes: d.Nodes, RoundTrips: d.RoundTrips, Token: clients.Token, TLS: clients.TLS, ReadsAny: t.ReadsAny,
		System: clients.Backend, Options: clients.Options, Demand: t.demand()}
	if t.Regions != nil {
		cfg.Load.Region = t.Regions.Clients[share.Part%t.clientRegions()]
	}
	if cfg.Load.Share = share; t.Check {
		cfg.History = path.Join(c.Host.Dir, historyFile(share.Part))
	}
	if cfg.Load.Workload, err = t.workloadOn(ctx, c); err != nil {
		return err
	}
	found, err := driver.CallOpen.Call(ctx, c.Caller(), cfg)
	if found.Nodes > 0 {
		t.seen.Result.Implementation, t.seen.Result.Nodes = found.Description, found.Nodes
	}
	// raftbench's client does its work on one goroutine at a time. A product's own uses every core.
	if t.seen.GeneratorCores = 1; clients.Backend != "" {
		t.seen.GeneratorCores = float64(t.runner.Machines.Host(c.Host.Agent).Cores)
	}
	return err
}

// workloadOn returns the workload as a generator can read it on its host.
func (t *trial) workloadOn(ctx context.Context, c system.Child) (_ *workloads.Spec, err error) {
	if t.Workload.Trace == nil {
		return t.Workload, nil
	}
	spec, trace := *t.Workload, *t.Workload.Trace
	spec.Trace = &trace
	if !t.runner.Placement.Remote() {
		trace.Path, err = filepath.Abs(trace.Path)
		return &spec, err
	}
	f, err := os.Open(trace.Path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	name := "trace-" + filepath.Base(trace.Path)
	trace.Path = path.Join(c.Host.Dir, name)
	if first := slices.IndexFunc(t.generators.all, func(g system.Child) bool { return g.Host == c.Host }); t.generators.all[first] != c {
		return &spec, nil // an earlier generator brought it there
	}
	return &spec, c.Host.Put(ctx, name, f)
}

// demand is the least that the trial writes. A closed loop with a duration may write any amount more.
func (t *trial) demand() backends.Demand {
	d := t.Workload.Describe()
	ops := float64(t.Operations)
	if t.Duration > 0 {
		ops = 0
	}
	if t.Pace != nil {
		if t.Duration > 0 {
			ops = t.Pace.Expected(t.Duration)
		}
		if t.Operations > 0 {
			ops = min(ops, float64(t.Operations))
		}
		ops += t.Pace.StartRate() * t.Warmup.Seconds()
	}
	writes := ops * (1 - d.Mix[workloads.Read.String()] - d.Mix[workloads.Scan.String()])
	return backends.Demand{Spent: new(backends.Spending(t.runner.spent)), Writes: d.Records + int64(writes), Bytes: d.LoadBytes + int64(writes*(d.MeanKeySize+d.MeanValueSize))}
}
