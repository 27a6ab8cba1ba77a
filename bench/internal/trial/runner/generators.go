package runner

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/generator/driver"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/trial/cluster"
	"github.com/raftbench/raftbench/internal/workloads"
)

// child is a process of the trial.
type child struct {
	host *cluster.Host
	name string
}

func (c child) caller() control.Caller { return c.host.Child(c.name) }

type generator struct {
	child
	history string
}

func (t *trial) children() (all []child) {
	for _, g := range t.generators {
		all = append(all, g.child)
	}
	for _, n := range t.nodes() {
		all = append(all, child{n.Host, n.Name})
	}
	return all
}

func (t *trial) nodes() []*cluster.Node {
	if t.cluster == nil {
		return nil
	}
	return t.cluster.Nodes()
}

func callEach[Req any](ctx context.Context, generators []*generator, m control.Method[Req, struct{}], req Req) error {
	calls, ctx := errgroup.WithContext(ctx)
	for _, g := range generators {
		calls.Go(func() error {
			_, err := m.Call(ctx, g.caller(), req)
			return err
		})
	}
	return calls.Wait()
}

func (t *trial) startGenerators(ctx context.Context) error {
	agents := t.runner.Machines.Drivers
	count := min(len(agents), t.Connections)
	if t.cluster == nil {
		count = 1 // one must own the system's keys and watch its space
	}
	t.origin = time.Now()
	for i, a := range agents[:count] {
		g := &generator{child{t.hosts[a], fmt.Sprintf("generator-%d", i+1)}, fmt.Sprintf("history-%d.bin", i+1)}
		if err := g.host.Start(ctx, g.name, driver.Role, nil); err != nil {
			return err
		}
		t.generators = append(t.generators, g)
		t.watchers.Go(func() {
			if process, err := g.host.Wait(ctx, g.name); err != nil {
				t.fail(err)
			} else {
				t.fail(cluster.Died(ctx, g.host, g.name, process.Exit))
			}
		})
		if err := t.openGenerator(ctx, g, driver.Share{Part: i, Of: count}); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) openGenerator(ctx context.Context, g *generator, share driver.Share) error {
	workload, err := t.workloadOn(ctx, g.host)
	if err != nil {
		return err
	}
	cfg := driver.Config{Origin: t.origin.Add(g.host.Offset), RetryAfter: t.RetryAfter, Load: driver.Load{
		Workload: workload, Seed: t.Seed, Share: share, Pace: t.Pace, Speed: t.Speed, Clients: t.Clients, Connections: t.Connections,
		Duration: t.Duration, Operations: t.Operations, Warmup: t.Warmup, Timeout: t.Timeout,
	}}
	if t.Check {
		cfg.History = path.Join(g.host.Dir, g.history)
	}
	if t.cluster != nil {
		cfg.Nodes, cfg.Token = t.cluster.Directory(), t.cluster.Token
	} else {
		cfg.System, cfg.Options, cfg.Demand = t.Backend, t.Options, t.demand()
	}
	found, err := driver.CallOpen.Call(ctx, g.caller(), cfg)
	if err == nil && t.cluster == nil {
		t.result.Implementation, t.result.Nodes = found.Description, found.Nodes
	}
	return err
}

// workloadOn returns the workload as a generator on the host can read it.
func (t *trial) workloadOn(ctx context.Context, h *cluster.Host) (_ *workloads.Spec, err error) {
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
	trace.Path = path.Join(h.Dir, name)
	return &spec, h.Put(ctx, name, f)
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
	return backends.Demand{Writes: d.Records + int64(writes), Bytes: d.LoadBytes + int64(writes*(d.MeanKeySize+d.MeanValueSize))}
}

func (t *trial) measure(ctx context.Context) ([]driver.Measurement, error) {
	parts := make([]driver.Measurement, len(t.generators))
	calls, ctx := errgroup.WithContext(ctx)
	for i, g := range t.generators {
		calls.Go(func() (err error) {
			parts[i], err = driver.CallMeasure.Call(ctx, g.caller(), t.start.Sub(t.origin))
			return err
		})
	}
	return parts, calls.Wait()
}

// follow reports progress until ctx ends.
func (t *trial) follow(ctx context.Context) {
	t.report(Progress{Stage: "warming up"})
	cluster.Sleep(ctx, time.Until(t.start))
	var before int64
	for at := time.Now(); t.runner.Progress != nil && cluster.Sleep(ctx, 500*time.Millisecond); {
		p := Progress{Stage: Measuring}
		var arrived int64
		for _, g := range t.generators {
			seen, err := driver.CallProgress.Call(ctx, g.caller(), struct{}{})
			if err != nil {
				return
			}
			arrived, p.P99 = arrived+seen.Arrived, max(p.P99, seen.P99)
		}
		p.Rate = float64(max(arrived-before, 0)) / time.Since(at).Seconds()
		before, at = arrived, time.Now()
		if t.Duration > 0 {
			if p.Left = time.Until(t.start.Add(t.Duration)); p.Left <= 0 {
				p = Progress{Stage: "waiting for replies"}
			}
		}
		t.report(p)
	}
}
