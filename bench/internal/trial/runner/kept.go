package runner

import (
	"context"
	"errors"

	"github.com/raftbench/raftbench/bench/internal/analysis/check"
	"github.com/raftbench/raftbench/bench/internal/generator/driver"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/verdict"
	"github.com/raftbench/raftbench/results"
)

// Trials with KeepCluster follow each other on one cluster, which is loaded once and ages as one in production does.
// Their operations are one history. It is checked when the cluster stops, and stays in the last trial's folder with
// the nodes' logs.

// follow gives the trial the running cluster of the one before.
func (t *trial) follow(before *trial) {
	t.system, t.hosts, t.generators, t.live, t.fail = before.system, before.hosts, before.generators, before.live, before.fail
	t.followed, t.afterClosedLoop = before.followed+1, before.Pace == nil
	s, was := &t.seen, before.seen
	s.RoundTrip, s.DiskHosts, s.Mounted, s.Caveat, s.GeneratorCores = was.RoundTrip, was.DiskHosts, was.Mounted, was.Caveat, was.GeneratorCores
}

// renew gives the generators this trial's load. What a closed loop left to delete is cleared first, as after loading: it
// is more than this trial's rate would cause.
func (t *trial) renew(ctx context.Context) error {
	if q, ok := t.system.(system.Quiescer); ok && (t.afterClosedLoop || t.StartsQuiet) {
		if err := q.Quiesce(ctx); err != nil {
			return err
		}
	}
	return callEach(ctx, t.generators.all, driver.CallRenew, t.driverLoad())
}

// keepable returns the result so far, and whether the next trial would find the cluster as this one did.
func (t *trial) keepable() (results.Trial, bool) {
	if !t.KeepCluster || t.live.Err() != nil || t.describeWindow() != nil {
		return results.Trial{}, false
	}
	t.noteServers()
	r := verdict.Judge(t.Trial, t.seen)
	return r, r.Status == results.OK && (r.Elections == nil || *r.Elections == 0)
}

// Release stops the cluster that the last trial kept, and returns that trial as it is finally judged. It returns nil if
// no cluster was kept.
func (r *Runner) Release(ctx context.Context) (*results.Trial, error) {
	run := r.kept
	if run == nil {
		return nil, nil
	}
	r.kept, r.Summary.Trials = nil, r.Summary.Trials[:len(r.Summary.Trials)-1]
	result, err := r.conclude(ctx, run, nil)
	return &result, errors.Join(err, results.Write(r.Dir, r.Summary))
}

// shareCheck gives a history that passed to the trials that it also covers. A violation stays with the last one.
func shareCheck(last results.Trial, before []results.Trial) {
	if last.Linearizable == check.No || last.LostWrites != nil && *last.LostWrites > 0 {
		return
	}
	for i := range before {
		before[i].Linearizable, before[i].LostWrites = last.Linearizable, last.LostWrites
	}
}
