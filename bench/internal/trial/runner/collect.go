package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/raftbench/raftbench/bench/internal/analysis/check"
	"github.com/raftbench/raftbench/bench/internal/generator/driver"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/profile"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/timeline"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/internal/uncached"
	"github.com/raftbench/raftbench/results"
)

// collect stops everything, brings the trial's files into its folder, and reads the observations off them. It takes
// the error that ended the trial, if any, and returns the one that best explains it.
func (t *trial) collect(ctx context.Context, err error) error {
	// What was started is put away even after Ctrl-C.
	tidy, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Minute)
	defer cancel()
	if tidyErr := t.tidyUp(tidy, ctx.Err() == nil); err == nil {
		err = tidyErr
	}
	if err == nil || exhausted(err.Error()) == "" {
		var names []string
		for _, c := range t.children() {
			names = append(names, c.Name)
		}
		err = errors.Join(exhaustedInLogs(t.dir, names), err)
	}
	if err == nil {
		err = t.checkHistory(ctx)
	} else if ctx.Err() == nil && !t.start.IsZero() {
		_ = t.checkHistory(ctx) // a trial that broke may well have broken safety, but its history may be cut short
	}
	if t.load != nil {
		err = errors.Join(err, t.describeWindow())
	}
	return err
}

func (t *trial) tidyUp(ctx context.Context, histories bool) error {
	t.system.Stop()
	t.generators.watchers.Wait()
	t.noteServers()
	var errs []error
	for _, g := range t.generators.all {
		notes, err := driver.CallClose.Call(ctx, g.Caller(), struct{}{})
		if err != nil && t.generators.exclusive {
			notes = append(notes, fmt.Sprintf("Cleaning up failed, so keys may be left behind: %v.", err))
		}
		t.seen.Notes, errs = append(t.seen.Notes, notes...), append(errs, err)
		t.takeObserved(ctx, g)
	}
	children := t.children()
	for _, c := range children { // first, so that the nodes do not compete with the copying
		if err := c.Host.Kill(ctx, c.Name); !errors.Is(err, control.ErrGone) { // it may never have started
			errs = append(errs, err)
		}
	}
	for _, c := range children {
		for _, suffix := range []string{".log", profile.CPUSuffix, profile.HeapSuffix} {
			errs = append(errs, t.fetch(ctx, c.Host, c.Name+suffix))
		}
	}
	for i, g := range t.generators.all {
		if histories && t.Check {
			errs = append(errs, t.fetch(ctx, g.Host, historyFile(i)))
		}
	}
	for _, h := range t.hosts {
		errs = append(errs, h.End(ctx))
	}
	return errors.Join(errs...)
}

func (t *trial) noteServers() {
	if d := t.system.Describe(); d.Servers != nil {
		t.seen.Result.Implementation, t.seen.Result.Servers = d.Implementation, d.Servers
	}
}

// takeObserved keeps what a generator has learnt of a system that only it can reach.
func (t *trial) takeObserved(ctx context.Context, g system.Child) {
	observed, _ := driver.CallObserved.Call(ctx, g.Caller(), struct{}{}) // one that has died has failed the trial already
	maps.Copy(t.runner.spent, observed.Spent)
	for _, change := range observed.Leaders {
		t.watched = append(t.watched, system.Event{At: change.At.Add(-g.Host.Offset), Kind: results.ElectionEvent, Node: change.Leader,
			Text: fmt.Sprintf("node %d (%s) leads", change.Leader, change.Name)})
	}
}

// fetch copies a file from a scratch folder, if it is there and not empty.
func (t *trial) fetch(ctx context.Context, from *system.Host, name string) error {
	f, err := os.Create(filepath.Join(t.dir, name))
	if err != nil {
		return err
	}
	if err = from.Get(ctx, name, uncached.Wrap(f)); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if info, statErr := f.Stat(); statErr == nil && info.Size() == 0 {
		err = errors.Join(err, os.Remove(f.Name()))
	}
	return errors.Join(err, f.Close())
}

func (t *trial) checkHistory(ctx context.Context) error {
	r := &t.seen.Result
	if !t.Check {
		r.Linearizable = "skipped"
		return nil
	}
	found, err := check.Trial(ctx, t.dir, check.Options{Skew: t.generators.skew(), Budget: check.DefaultBudget})
	if err != nil {
		return fmt.Errorf("checking the history: %w", err)
	}
	if r.Linearizable, t.seen.Nonlinear = found.Linearizable, found.Reason; found.ReadBack {
		r.LostWrites = &found.LostWrites
	}
	return nil
}

// settleHistory deletes the history, unless keep_history wants it for a trial that ended so. One that stays is synced
// now, or the kernel would write it during a later trial.
func (t *trial) settleHistory(r results.Trial) {
	drop := t.KeepHistory == "never" || t.KeepHistory == "failed" && r.Status == results.OK && r.Linearizable != check.No
	for i := range t.generators.all { // they have none if the check is off
		path := filepath.Join(t.dir, historyFile(i))
		if drop {
			_ = os.Remove(path)
		} else if f, err := os.Open(path); err == nil {
			_, _ = f.Sync(), f.Close()
		}
	}
	if drop {
		_ = os.Remove(filepath.Join(t.dir, "clock-skew.json"))
	}
}

// describeWindow fills in the metrics, and stores the histograms and the timeline.
func (t *trial) describeWindow() error {
	r, load, events := &t.seen.Result, t.load, append(t.system.Events(), t.watched...)
	load.Fill(r)
	t.series.FillTotals(r, load.Window, load.Replies())
	t.seen.Machines = t.series.Machines(load.Window, t.hosts, func(h *system.Host) string {
		return cmp.Or(t.runner.Machines.Host(h.Agent).Machine, h.Name())
	})
	if r.Members != nil || len(t.watched) > 0 {
		timeline.Count(r, events, t.start)
	}
	if g, ok := system.HasGroups(t.system); ok {
		elections := g.Elections(t.start)
		for i, stats := range r.PerGroup {
			r.PerGroup[i].Elections = &elections[stats.Group-1]
		}
	}
	if t.system.Describe().HidesSnapshots {
		r.Snapshots = nil
	}
	if t.system.Supports(system.Audits) == nil {
		r.BFT = t.system.(system.Detector).Findings(t.start)
	}
	steps := timeline.Load{Series: load.Series, StepMillis: units.InMillis(load.Step), ClosedLoop: t.Pace == nil && t.Speed == 0, Latency: load.Steps}
	if err := steps.AroundFaults(r.Faults); err != nil {
		return err
	}
	f, err := os.Create(filepath.Join(t.dir, results.LatencyFile))
	if err != nil {
		return err
	}
	return errors.Join(load.WriteLog(f, t.start), f.Close(),
		results.WriteTimeline(t.dir, &results.Timeline{StepMillis: steps.StepMillis, Series: load.Series,
			Nodes: t.series.Steps(len(load.Series), load.Step), Events: timeline.Events(r, events, t.start)}))
}
