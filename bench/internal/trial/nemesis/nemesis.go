// Package nemesis plays a schedule of faults on a running system, and records what each did.
package nemesis

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// Config is what a nemesis is started with.
type Config struct {
	System system.System
	Faults []fault.Fault // in order of time, and all supported
	Seed   uint64
	Start  time.Time     // of the window
	Window time.Duration // 0 if the load decides when it closes

	ElectionTimeout time.Duration
	// ReplaceConvicted replaces the nodes that the detector has found to be beyond recovery.
	ReplaceConvicted bool
	// Fail ends the trial when a fault cannot be played.
	Fail func(error)
}

// Nemesis is a schedule being played.
type Nemesis struct {
	Config
	load    context.Context // ends when the load has: what is still in force then heals
	endLoad context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	actions []*fault.Action
	effects map[*fault.Action]fault.Effect
	same    map[*fault.Action][]backends.NodeID // what the target "same" means to each
	setting map[backends.NodeID]*sync.Mutex     // keeps a node's conditions in order
	shaping sync.Mutex                          // and the sets of link rules

	changing chan struct{} // held by the one membership change that may run
	changes  []results.Change
	replaced []backends.NodeID // convicted nodes whose replacement has been tried
}

// Start begins to play. Finish must follow.
func Start(ctx context.Context, cfg Config) *Nemesis {
	n := &Nemesis{Config: cfg, changing: make(chan struct{}, 1), effects: map[*fault.Action]fault.Effect{},
		same: map[*fault.Action][]backends.NodeID{}, setting: map[backends.NodeID]*sync.Mutex{}}
	n.load, n.endLoad = context.WithCancel(ctx)
	n.running.Go(func() { n.play(ctx) })
	if cfg.ReplaceConvicted {
		n.running.Go(func() {
			for system.Sleep(n.load, 50*time.Millisecond) {
				n.replaceConvicted(ctx)
			}
		})
	}
	return n
}

// Finish heals what is still in force, waits for a membership change that is under way, and returns the records.
func (n *Nemesis) Finish() (records []results.Fault) {
	n.endLoad()
	n.running.Wait()
	for _, a := range n.actions {
		records = append(records, a.Record)
	}
	return records
}

// Warnings returns what the faults may have left broken. Call it after Finish.
func (n *Nemesis) Warnings() (warnings []string) {
	for _, a := range n.actions {
		if a.Warning != "" {
			warnings = append(warnings, a.Warning)
		}
	}
	return warnings
}

// InForce returns the kinds of the faults that are in force now.
func (n *Nemesis) InForce() (kinds []fault.Kind) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, a := range n.actions {
		if a.Active() {
			kinds = append(kinds, a.Do)
		}
	}
	return kinds
}

// pending is a fault that has yet to fire.
type pending struct {
	fault.Fault
	again bool // it has fired before
}

// play resolves all the faults of one moment before it fires any, so that none is affected by what another does.
func (n *Nemesis) play(ctx context.Context) {
	var queue []pending
	for _, f := range n.Faults {
		queue = append(queue, pending{Fault: f})
	}
	var same []backends.NodeID
	for len(queue) > 0 {
		at := queue[0].At
		missed := !system.Sleep(n.load, time.Until(n.Start.Add(at))) || n.Window > 0 && time.Since(n.Start) >= n.Window
		var ready []*fault.Action
		for ; len(queue) > 0 && queue[0].At == at; queue = queue[1:] {
			if missed {
				n.miss(queue[0])
				continue
			}
			a := n.newAction(queue[0].Fault, same)
			if n.resolve(ctx, a) {
				ready = append(ready, a)
			}
			if len(a.Targets) > 0 {
				same = a.Targets
			}
			if next := (pending{a.Fault, true}); a.Every > 0 && (n.Window == 0 || at+a.Every < n.Window) {
				next.At += a.Every
				queue = append(queue, next)
				slices.SortStableFunc(queue, func(a, b pending) int { return cmp.Compare(a.At, b.At) })
			}
		}
		n.fire(ctx, ready)
	}
}

func (n *Nemesis) newAction(f fault.Fault, same []backends.NodeID) *fault.Action {
	n.mu.Lock()
	defer n.mu.Unlock()
	a := &fault.Action{Fault: f, ID: len(n.actions), Seed: n.Seed, System: n.System, Nemesis: n, Start: n.Start, Load: n.load,
		Record: results.Fault{Do: string(f.Do), Group: f.Group, Targets: []uint64{}, AtMillis: units.InMillis(f.At), Background: f.Drawn || f.Every > 0}}
	n.actions, n.same[a] = append(n.actions, a), same
	return a
}

// miss records a fault that never fired. A repetition that the end of the load came before is no miss.
func (n *Nemesis) miss(p pending) {
	late := time.Since(n.Start.Add(p.At))
	if late <= 0 && p.again {
		return
	}
	r := &n.newAction(p.Fault, nil).Record
	if r.Evidence = "the load ended before it was due"; late > 0 {
		r.Evidence, r.LateMillis = "the window had closed before it could fire", units.InMillis(late)
	}
}

func (n *Nemesis) fire(ctx context.Context, actions []*fault.Action) {
	check := func(a *fault.Action, err error) {
		if err != nil && ctx.Err() == nil {
			n.Fail(fmt.Errorf("fault %s at %s: %w", a.Do, a.At, err))
		}
	}
	for _, a := range actions {
		if prepare := a.Do.Definition().Prepare; prepare != nil {
			check(a, prepare(ctx, a))
		}
	}
	for _, a := range actions {
		n.running.Go(func() { check(a, a.Run(ctx)) })
	}
}

// leader asks for the leader, or while there is none the last one. A slow node must not hold up the schedule.
func leader(ctx context.Context, ask func(context.Context) (backends.NodeID, error)) backends.NodeID {
	ctx, cancel := context.WithTimeout(ctx, 150*time.Millisecond)
	defer cancel()
	id, _ := ask(ctx)
	return id
}

// resolve turns roles into nodes. If the cluster has no such node just now, the record says so.
func (n *Nemesis) resolve(ctx context.Context, a *fault.Action) bool {
	now := fault.Cluster{Leader: leader(ctx, a.Leader), Voters: system.Voters(n.System.Members()), Seed: n.Seed, Index: a.ID}
	if g, ok := system.HasGroups(n.System); ok && a.Group == 0 {
		a.Leads = g.Leads()
		now.Leads = a.Leads
	}
	n.mu.Lock()
	now.Same = n.same[a]
	n.mu.Unlock()
	if r, ok := n.System.(system.Reconfigurer); ok {
		newest := slices.Max(now.Voters)
		switch {
		case slices.Contains(now.Voters, now.Leader):
		case now.Leader > newest && !slices.Contains(a.Needs(), system.Changes):
			now.Voters = append(now.Voters, now.Leader) // promoted by a change that has not ended
		default:
			now.Leader = now.Voters[0] // it has been removed, and its successor is not known yet
		}
		for id := newest + 1; id < r.NextID()+fault.MaxNodes; id++ {
			if id != now.Leader {
				now.Joining = append(now.Joining, id)
			}
		}
	}
	var err error
	if a.Selection, err = a.Resolve(now); err != nil {
		a.Record.Evidence = err.Error()
		return false
	}
	a.Record.Targets = system.Numbers(a.Targets)
	return true
}
