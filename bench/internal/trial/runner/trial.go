package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/generator/driver"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/profile"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/cluster"
	"github.com/raftbench/raftbench/bench/internal/trial/inject"
	"github.com/raftbench/raftbench/results"
)

// trial is one trial as it runs.
type trial struct {
	suite.Trial
	runner  *Runner
	factory backends.Factory
	dir     string
	fail    context.CancelCauseFunc
	result  results.Trial

	hosts      map[agent.Agent]*cluster.Host
	cluster    *cluster.Cluster // nil for a system that runs already
	faults     *inject.Run
	generators []*generator
	watchers   sync.WaitGroup
	origin     time.Time // of the generators' clocks
	start      time.Time // of the window
	startTerm  uint64
	merged     *driver.Merged
	// Why the checks did not pass, where they did not.
	unconverged, nonlinear string
}

func newTrial(r *Runner, t suite.Trial, f backends.Factory) *trial {
	if !f.Capabilities.Replicated {
		t.Nodes, t.Leader = 1, 1
	}
	load := t.Workload.Describe()
	result := results.Trial{
		Dir: t.Dir, Backend: t.Backend, Label: t.Label, Workload: t.WorkloadName, Scenario: t.Scenario, Nodes: t.NodesOf(f),
		Clients: t.Clients, Keys: load.Records, ValueSize: int(math.Round(load.MeanValueSize)), RepeatIndex: t.RepeatIndex,
		WholeProduct: f.Connect != nil, Options: map[string]string{}, Work: t.Work, Settings: t.Settings,
		Warnings: append([]results.Warning{}, t.Warnings...),
	}
	// Everything in flight is held in memory, by the client and by the node.
	const inFlightBytes = 192 << 20
	if most := int(inFlightBytes / max(1, load.MeanValueSize*max(1, load.MeanScanLength))); t.Clients > max(most, 1) {
		t.Clients, result.Clients = max(most, 1), max(most, 1)
		result.Warnings = append(result.Warnings, fmt.Sprintf("clients was lowered to %d, to keep the data in flight under 192 MiB.", t.Clients))
	}
	t.Connections = min(t.Connections, t.Clients)
	result.Connections = t.Connections
	if t.Pace != nil {
		result.Rate = t.Pace.Rate
	}
	if f.Describe != nil {
		result.Implementation = f.Describe(t.Options)
	}
	for _, o := range f.Options {
		if !o.Secret {
			result.Options[o.Name] = t.Options[o.Name]
		}
	}
	return &trial{Trial: t, runner: r, factory: f, dir: filepath.Join(r.Dir, t.Dir), result: result, hosts: map[agent.Agent]*cluster.Host{}}
}

func (t *trial) report(p Progress) {
	if p.Trial = t.Trial; t.runner.Progress != nil {
		t.runner.Progress(p)
	}
}

func (t *trial) warn(format string, args ...any) {
	t.result.Warnings = append(t.result.Warnings, fmt.Sprintf(format, args...))
}

// run fills in the result as far as it gets.
func (t *trial) run(ctx context.Context) error {
	if err := os.MkdirAll(t.dir, 0o755); err != nil {
		return err
	}
	live, fail := context.WithCancelCause(ctx)
	t.fail = fail
	err := t.exercise(live)
	if err != nil {
		cluster.Sleep(live, 200*time.Millisecond) // a call fails before the watcher can say that its process died
	}
	if cause := context.Cause(live); cause != nil {
		err = cause
	}
	fail(nil)

	// What was started is put away even after Ctrl-C.
	tidy, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Minute)
	defer cancel()
	if tidyErr := t.tidyUp(tidy, ctx.Err() == nil); err == nil {
		err = tidyErr
	}
	if err == nil || starved(err.Error()) == "" {
		var names []string
		for _, c := range t.children() {
			names = append(names, c.name)
		}
		err = errors.Join(starvedInLogs(t.dir, names), err)
	}
	if err == nil {
		err = t.checkHistory(ctx)
	} else if ctx.Err() == nil && !t.start.IsZero() {
		_ = t.checkHistory(ctx) // a trial that broke may well have broken safety, but its history may be cut short
	}
	if t.merged != nil {
		err = errors.Join(err, t.writeWindow())
	}
	return err
}

func (t *trial) exercise(ctx context.Context) error {
	t.report(Progress{Stage: "starting"})
	for _, a := range t.runner.Machines.Agents() {
		dir, err := a.Begin(ctx)
		if err != nil {
			return err
		}
		t.hosts[a] = &cluster.Host{Agent: a, Dir: dir}
		clock, err := a.Clock(ctx)
		if err != nil {
			return err
		}
		t.hosts[a].Offset, t.hosts[a].Bound = clock.Offset, clock.Bound
	}
	if err := t.checkDisk(ctx); err != nil {
		return err
	}
	if err := t.found(ctx); err != nil {
		return err
	}
	if err := t.startGenerators(ctx); err != nil {
		return err
	}
	t.report(Progress{Stage: "loading"})
	if err := callEach(ctx, t.generators, driver.CallLoad, struct{}{}); err != nil {
		return fmt.Errorf("loading: %w", err)
	}
	if err := t.window(ctx); err != nil {
		return err
	}
	return t.readBack(ctx)
}

func (t *trial) found(ctx context.Context) error {
	if t.factory.Connect != nil {
		return nil
	}
	cfg := cluster.Config{Trial: t.Trial, Factory: t.factory, RoundTrip: t.hostsRoundTrip(), Fail: t.fail}
	cfg.Moved = func(ctx context.Context, nodes map[backends.NodeID]string) error {
		return callEach(ctx, t.generators, driver.CallSetNodes, nodes)
	}
	for _, a := range t.runner.Machines.Nodes {
		cfg.Hosts = append(cfg.Hosts, t.hosts[a])
	}
	t.cluster = cluster.New(ctx, cfg)
	return t.cluster.Found(ctx)
}

// window runs the warm-up and the measured window with its faults, and then heals them.
func (t *trial) window(ctx context.Context) error {
	lead := 50 * time.Millisecond // for the call to reach every generator
	for _, g := range t.generators {
		lead += 4 * g.host.Bound // about two round trips
	}
	t.start = time.Now().Add(lead + t.Warmup)
	if t.cluster != nil {
		t.result.Members = &results.Members{Start: cluster.Numbers(cluster.Voters(t.cluster.Members()))}
		t.faults = inject.Start(ctx, t.cluster, t.start)
		defer func() { t.result.Faults, t.result.Members.Changes = t.faults.Finish() }()
	}
	loading, drained := context.WithCancel(ctx)
	var sampling sync.WaitGroup
	var first, last *sample
	sampling.Go(func() { first, last = t.sampleWindow(ctx, loading) })
	sampling.Go(func() { t.follow(loading) })
	parts, err := t.measure(ctx)
	drained()
	sampling.Wait()
	t.report(Progress{Stage: "checking"})
	if err == nil {
		t.merged, err = driver.Merge(parts)
	}
	if err != nil {
		t.merged = nil
		t.fail(err)
		return err
	}
	t.describeLoad()
	if first != nil && last != nil {
		t.describeUsage(first, last)
	}
	return nil
}

// readBack lets the cluster settle, and reads the store into the history.
func (t *trial) readBack(ctx context.Context) error {
	if t.cluster != nil {
		settled, changes := t.faults.Settle(ctx)
		t.result.Members.Changes = changes
		if ctx.Err() != nil {
			return ctx.Err()
		}
		t.result.Converged, t.result.Digest, t.unconverged = new(settled.Digest != ""), settled.Digest, settled.Reason
		t.result.Members.End = cluster.Numbers(settled.Voters)
		t.describeEvents()
		if settled.Voters == nil {
			return nil
		}
	}
	if !t.Check {
		return nil
	}
	return callEach(ctx, t.generators[:1], driver.CallReadBack, struct{}{})
}

// tidyUp stops everything, and brings the logs, profiles and histories into the trial's folder.
func (t *trial) tidyUp(ctx context.Context, histories bool) error {
	if t.cluster != nil {
		t.cluster.Close()
	}
	t.watchers.Wait()
	var errs []error
	for _, g := range t.generators {
		notes, err := driver.CallClose.Call(ctx, g.caller(), struct{}{})
		t.result.Warnings = append(t.result.Warnings, notes...)
		if errs = append(errs, err); err != nil && t.cluster == nil {
			t.warn("Cleaning up failed, so keys may be left behind: %v.", err)
		}
	}
	children := t.children()
	for _, c := range children { // first, so that the nodes do not compete with the copying
		errs = append(errs, c.host.Kill(ctx, c.name))
	}
	for _, c := range children {
		for _, suffix := range []string{".log", profile.CPUSuffix, profile.HeapSuffix} {
			errs = append(errs, t.fetch(ctx, c.host, c.name+suffix))
		}
	}
	for _, g := range t.generators {
		if histories && t.Check {
			errs = append(errs, t.fetch(ctx, g.host, g.history))
		}
	}
	for _, h := range t.hosts {
		errs = append(errs, h.End(ctx))
	}
	return errors.Join(errs...)
}

// fetch copies a file from a scratch folder, if it is there and not empty.
func (t *trial) fetch(ctx context.Context, from *cluster.Host, name string) error {
	f, err := os.Create(filepath.Join(t.dir, name))
	if err != nil {
		return err
	}
	if err = from.Get(ctx, name, f); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if info, statErr := f.Stat(); statErr == nil && info.Size() == 0 {
		err = errors.Join(err, os.Remove(f.Name()))
	}
	return errors.Join(err, f.Close())
}
