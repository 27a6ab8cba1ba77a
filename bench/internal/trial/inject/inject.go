// Package inject plays a schedule of faults on a running cluster, and records what each did.
package inject

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/generator/driver"
	"github.com/raftbench/raftbench/bench/internal/trial/cluster"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/results"
)

// Run is a schedule being played.
type Run struct {
	cluster *cluster.Cluster
	start   time.Time       // of the window
	load    context.Context // ends when the load has drained: what is still in force then heals
	drained context.CancelFunc
	running sync.WaitGroup
	records []results.Fault // one for each fault, written by its own goroutine

	changing  chan struct{} // held by the one membership change that may run
	changes   []results.Change
	condemned []backends.NodeID // whose replacement has been tried
}

// Start plays the trial's faults, timed from start. An error in doing so goes to the cluster's Fail.
func Start(ctx context.Context, c *cluster.Cluster, start time.Time) *Run {
	r := &Run{cluster: c, start: start, changing: make(chan struct{}, 1)}
	r.load, r.drained = context.WithCancel(ctx)
	for _, f := range c.Trial.Faults {
		r.records = append(r.records, results.Fault{
			Do: string(f.Do), Targets: []uint64{}, AtMillis: driver.Millis(f.At), Evidence: "the load ended before it was due",
		})
	}
	r.running.Go(func() { r.play(ctx) })
	if c.Trial.BFT.Recover {
		r.running.Go(func() { r.mend(ctx) })
	}
	return r
}

// Finish heals what is still in force, waits for a membership change that is under way, and returns the records.
func (r *Run) Finish() ([]results.Fault, []results.Change) {
	r.drained()
	r.running.Wait()
	return r.records, r.changes
}

// play aims all the faults of one moment before it fires any, so that none waits on a node that another has stopped.
func (r *Run) play(ctx context.Context) {
	var same []backends.NodeID
	var volley []*shot
	faults := r.cluster.Trial.Faults
	for i, f := range faults {
		if !cluster.Sleep(r.load, time.Until(r.start.Add(f.At))) {
			return
		}
		s := &shot{Fault: f, run: r, index: i, same: same, record: &r.records[i]}
		if s.takeAim(ctx) {
			s.arm(ctx)
			volley = append(volley, s)
		}
		if len(s.aim.Targets) > 0 {
			same = s.aim.Targets
		}
		if i+1 < len(faults) && faults[i+1].At == f.At {
			continue
		}
		for _, s := range volley {
			r.running.Go(func() {
				if err := s.fire(ctx); err != nil && ctx.Err() == nil {
					r.cluster.Fail(fmt.Errorf("fault %s at %s: %w", s.Do, s.At, err))
				}
			})
		}
		volley = nil
	}
}

func (r *Run) now() float64 { return driver.Millis(time.Since(r.start)) }

// shot is one fault as it is carried out.
type shot struct {
	fault.Fault
	run    *Run
	index  int
	same   []backends.NodeID
	aim    fault.Aim
	began  time.Time
	record *results.Fault
}

// takeAim resolves roles to nodes. If the cluster has no such node just now, the record says so.
func (s *shot) takeAim(ctx context.Context) bool {
	c := s.run.cluster
	now := fault.Cluster{Leader: c.LatestLeader(ctx), Voters: cluster.Voters(c.Members()), Same: s.same, Seed: c.Trial.Seed, Index: s.index}
	if !slices.Contains(now.Voters, now.Leader) && !s.Do.ChangesMembers() && c.Node(now.Leader).Answers() {
		now.Voters = append(now.Voters, now.Leader) // promoted by a change that has not ended
	} else if !slices.Contains(now.Voters, now.Leader) {
		now.Leader = now.Voters[0]
	}
	now.Joining = c.Joining()
	var err error
	if s.aim, err = s.Aim(now); err != nil {
		s.record.Evidence = err.Error()
		return false
	}
	s.record.Targets = cluster.Numbers(s.aim.Targets)
	return true
}

func (s *shot) fire(ctx context.Context) error {
	switch {
	case s.Do == fault.Kill:
		return s.kill(ctx)
	case s.Do == fault.DiskError:
		return s.diskError(ctx)
	case s.Do == fault.Pause:
		return s.pause(ctx)
	case s.Do == fault.Transfer:
		s.transfer(ctx)
	case s.Do == fault.Snapshot:
		s.snapshot(ctx)
	case s.Do.ShapesLinks():
		return s.shape(ctx)
	case s.Do.ChangesMembers():
		return s.changeMembers(ctx)
	default:
		return s.inside(ctx)
	}
	return nil
}

// begin notes that the fault is now in force.
func (s *shot) begin() {
	s.began, s.record.AtMillis = time.Now(), s.run.now()
}

// last waits until the fault is due to heal. If the load drains first, it is on record as never healed.
func (s *shot) last() {
	if s.For == 0 {
		<-s.run.load.Done()
	} else if cluster.Sleep(s.run.load, time.Until(s.began.Add(s.For))) {
		s.healed()
	}
}

func (s *shot) healed() { s.record.HealedMillis = new(s.run.now()) }

func (s *shot) saw(tookEffect bool, evidence string) {
	s.record.TookEffect, s.record.Evidence = tookEffect, evidence
}

// each acts on all targets at once, and returns those for which act said true.
func (s *shot) each(act func(*cluster.Node) (bool, error)) (hit []backends.NodeID, err error) {
	var mu sync.Mutex
	var acts sync.WaitGroup
	for _, id := range s.aim.Targets {
		acts.Go(func() {
			ok, actErr := act(s.run.cluster.Node(id))
			mu.Lock()
			defer mu.Unlock()
			if ok {
				hit = append(hit, id)
			}
			if err == nil {
				err = actErr
			}
		})
	}
	acts.Wait()
	slices.Sort(hit)
	return hit, err
}
