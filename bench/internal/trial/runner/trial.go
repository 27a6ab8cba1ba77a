package runner

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/generator/driver"
	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/profile"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/nemesis"
	"github.com/raftbench/raftbench/bench/internal/trial/sampler"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/verdict"
	"github.com/raftbench/raftbench/results"
)

// trial is one trial as it runs. It observes, and leaves judging to package verdict.
type trial struct {
	suite.Trial
	runner *Runner
	system system.System
	dir    string
	live   context.Context // ends with the cluster
	fail   context.CancelCauseFunc
	seen   verdict.Observations

	hosts           []*system.Host // in the order of the run's agents
	generators      *generators
	followed        int       // trials that ran on this cluster before
	afterClosedLoop bool      // the last of those was one
	start           time.Time // of the window
	load            *driver.Merged
	series          *sampler.Series
	watched         []system.Event      // elections that a generator saw
	end             *system.Convergence // nil if the replicas were not compared
}

func newTrial(r *Runner, t suite.Trial, f backends.Factory, s system.System) *trial {
	load, d := t.Workload.Describe(), s.Describe()
	result := results.Trial{
		Dir: t.Dir, Backend: t.Backend, Label: t.Label, Workload: t.WorkloadName, Scenario: t.Scenario, Nodes: d.Nodes,
		Groups: max(1, t.Groups), Clients: t.Clients, Connections: t.Connections, Keys: load.Records, ValueSize: int(math.Round(load.MeanValueSize)),
		RepeatIndex: t.RepeatIndex, Swept: t.Swept, Implementation: d.Implementation, WholeProduct: d.WholeProduct,
		Options: map[string]string{}, TLS: t.TLS, Work: t.Work, Settings: t.Settings, Warnings: append([]results.Warning{}, t.Warnings...),
	}
	t.Connections = min(t.Connections, t.Clients)
	result.Connections = t.Connections
	if t.Pace != nil {
		result.Rate = t.Pace.Rate
	}
	for _, o := range f.Options {
		if !o.Secret {
			result.Options[o.Name] = t.Options[o.Name]
		}
	}
	return &trial{Trial: t, runner: r, system: s, generators: &generators{}, dir: filepath.Join(r.Dir, t.Dir), seen: verdict.Observations{Result: result}}
}

// needs returns the features that the trial uses.
func (t *trial) needs() (needs []system.Feature) {
	if t.Regions != nil {
		needs = append(needs, system.LinkFaults)
	}
	if t.Groups > 1 {
		needs = append(needs, system.Groups)
	}
	if t.ReadsAny {
		needs = append(needs, system.FollowerReads)
	}
	if !t.Raft.Fsync {
		needs = append(needs, system.FsyncOff)
	}
	for _, f := range t.Faults {
		needs = append(needs, f.Needs()...)
	}
	return slices.Compact(slices.Sorted(slices.Values(needs)))
}

// checkSupport says what the trial needs that the system lacks. Nothing is imitated.
func (t *trial) checkSupport() (err error) {
	if err := t.system.Describe().Unsupported; err != nil {
		return err
	}
	if !t.Raft.Fsync { // the user has said that writes need not survive a power loss
		t.Faults = fault.KillForPowerLoss(t.Faults)
	}
	if t.Faults, t.seen.LeftOut, err = fault.Supported(t.Faults, t.system); err != nil {
		return err
	}
	for _, feature := range t.needs() {
		if err := t.system.Supports(feature); err != nil {
			return fmt.Errorf("it does not support %s: %w", feature, err)
		}
	}
	return nil
}

func (t *trial) report(p Progress) {
	if p.Trial = t.Trial; t.runner.Progress != nil {
		t.runner.Progress(p)
	}
}

// run goes as far as the end of the window, and leaves the cluster running. finish must follow.
func (t *trial) run(ctx context.Context) error {
	prepare := t.renew
	if t.live == nil {
		t.live, t.fail = context.WithCancelCause(ctx)
		prepare = t.prepare
	}
	if err := os.MkdirAll(t.dir, 0o755); err != nil {
		return halt{err}
	}
	if err := prepare(t.live); err != nil {
		return err
	}
	return t.measure(t.live)
}

// finish takes the error of run, observes as much as it still can, and leaves nothing running.
func (t *trial) finish(ctx context.Context, err error) error {
	if err == nil {
		err = t.readBack(t.live)
	}
	if err != nil {
		system.Sleep(t.live, 200*time.Millisecond) // a call fails before the watcher can say that its process died
	}
	if cause := context.Cause(t.live); cause != nil {
		err = cause
	}
	t.fail(nil)
	return t.collect(ctx, err)
}

// prepare starts the cluster and the generators, and loads the data.
func (t *trial) prepare(ctx context.Context) error {
	t.report(Progress{Stage: "starting"})
	if err := t.beginHosts(ctx); err != nil {
		return err
	}
	if err := t.checkDisk(ctx); err != nil {
		return err
	}
	env := system.Environment{Hosts: t.hostsOf(t.runner.Machines.Nodes), RoundTrip: t.seen.RoundTrip, Needs: t.needs(), Fail: t.fail}
	env.Moved = t.tellGenerators
	if err := t.system.Start(ctx, env); err != nil {
		return err
	}
	if m, ok := t.system.(system.Mounter); ok {
		t.seen.Mounted = m.Mounted()
	}
	t.seen.Caveat = t.system.Describe().Caveat
	if err := t.startGenerators(ctx); err != nil {
		return err
	}
	t.report(Progress{Stage: "loading"})
	err := callEach(ctx, t.generators.all, driver.CallLoad, struct{}{})
	if q, ok := t.system.(system.Quiescer); ok && err == nil {
		err = q.Quiesce(ctx) // or a snapshot that the loading set off would run on into the window
	}
	if err != nil {
		return fmt.Errorf("loading: %w", err)
	}
	return nil
}

func (t *trial) beginHosts(ctx context.Context) error {
	machines := t.runner.Machines
	for _, a := range machines.Agents() {
		dir, err := a.Begin(ctx)
		if err != nil {
			return err
		}
		clock, err := a.Clock(ctx)
		if t.hosts = append(t.hosts, &system.Host{Agent: a, Dir: dir, Offset: clock.Offset, Bound: clock.Bound}); err != nil {
			return err
		}
	}
	for _, a := range machines.Nodes {
		for _, us := range machines.Host(a).RoundTripMicros {
			t.seen.RoundTrip = max(t.seen.RoundTrip, time.Duration(us*1000))
		}
	}
	disks := t.diskHosts()
	for _, h := range disks[:min(len(disks), len(machines.Nodes))] {
		t.seen.DiskHosts = append(t.seen.DiskHosts, machines.Host(h.Agent))
	}
	return nil
}

func (t *trial) hostsOf(agents []agent.Agent) (hosts []*system.Host) {
	for _, a := range agents {
		hosts = append(hosts, t.hosts[slices.Index(t.runner.Machines.Agents(), a)])
	}
	return hosts
}

// diskHosts returns the host of each initial node that keeps data.
func (t *trial) diskHosts() (hosts []*system.Host) {
	all, d := t.hostsOf(t.runner.Machines.Nodes), t.system.Describe()
	for i := 0; i < d.Nodes && d.DiskBytes > 0; i++ {
		hosts = append(hosts, all[i%len(all)])
	}
	return hosts
}

// measure runs the warm-up and the window with its faults, heals them, and compares the replicas.
func (t *trial) measure(ctx context.Context) error {
	r := &t.seen.Result
	t.start = time.Now().Add(t.generators.callTime() + t.Warmup)
	if g, ok := t.system.(system.Grouped); ok {
		g.OpenWindow(t.start)
	}
	if members := t.system.Members(); members != nil {
		r.Members = &results.Members{Start: system.Numbers(system.Voters(members))}
	}
	faults := nemesis.Start(ctx, nemesis.Config{System: t.system, Faults: t.Faults, Seed: t.Seed, Start: t.start, Window: t.Duration,
		ElectionTimeout: t.Raft.ElectionTimeout, ReplaceConvicted: t.BFT.Recover, Fail: t.fail})
	if err := t.window(ctx, faults); err != nil {
		t.fail(err)
	}
	r.Faults = faults.Finish()
	t.seen.Notes = append(t.seen.Notes, faults.Warnings()...)
	compared := ctx.Err() == nil && t.system.Supports(system.Comparison) == nil
	var end system.Convergence
	if compared {
		end = faults.Converge(ctx)
	}
	if r.Members != nil {
		r.Members.Changes, r.Members.End = faults.Changes(), system.Numbers(end.Voters)
		t.seen.Voters = system.Numbers(system.Voters(t.system.Members()))
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if compared {
		r.Converged, r.Digest, t.seen.Unconverged = new(end.Digest != ""), end.Digest, end.Reason
		t.seen.UnconvergedGroups, t.end = end.Reasons, &end
	}
	return nil
}

// readBack reads what the system ended with, for the history check.
func (t *trial) readBack(ctx context.Context) error {
	if !t.Check || t.end != nil && t.end.Voters == nil { // with no leader, nothing can be read
		return nil
	}
	err := callEach(ctx, t.generators.all[:1], driver.CallReadBack, struct{}{})
	if t.end != nil && t.end.Digest == "" && t.Expect.Converged != "any" && ctx.Err() == nil {
		return nil // the trial fails anyway, and why the members disagree says more than a read that got no answer
	}
	return err
}

// window runs the load, with the sampler and the profiler beside it.
func (t *trial) window(ctx context.Context, faults *nemesis.Nemesis) error {
	t.report(Progress{Stage: "warming up"})
	load, loadEnded := context.WithCancel(ctx)
	cfg := sampler.Config{System: t.system, Hosts: t.hosts, Generators: t.generators.all, InForce: faults.InForce,
		Start: t.start, Window: t.Duration, Step: t.driverLoad().StepLength()}
	if t.runner.Progress != nil {
		cfg.Live = func(now sampler.Live) { t.report(Progress{Stage: Measuring, Live: now}) }
	}
	var beside sync.WaitGroup
	beside.Go(func() { t.series = sampler.Run(ctx, load, cfg) })
	if t.runner.Profile {
		beside.Go(func() {
			system.Sleep(load, time.Until(t.start)-20*time.Millisecond)
			t.profile(ctx, profile.Start)
			system.Sleep(load, cmp.Or(t.Duration, math.MaxInt64))
			t.profile(ctx, profile.Stop)
		})
	}
	merged, err := t.generators.measure(ctx, t.start)
	loadEnded()
	beside.Wait()
	t.report(Progress{Stage: "checking"})
	t.load = merged
	return err
}

// profile reaches the processes that answer just now. One that was killed leaves no profile.
func (t *trial) profile(ctx context.Context, m control.Method[string, struct{}]) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var calls sync.WaitGroup
	for _, c := range t.children() {
		calls.Go(func() { _, _ = m.Call(ctx, c.Caller(), path.Join(c.Host.Dir, c.Name)) })
	}
	calls.Wait()
}

func (t *trial) children() []system.Child {
	return slices.Concat(t.generators.all, system.ChildrenOf(t.system))
}
