package fault

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// MaxNodes is the largest cluster.
const MaxNodes = 15

// Setting is what a schedule must fit.
type Setting struct {
	Nodes  int
	Groups int           // Raft groups; 0 is read as 1
	Window time.Duration // 0 if an operation count ends the run
	Seed   uint64
	Reads  bool // the workload reads
	Writes bool // the workload writes
	Audit  bool // bft.enabled
}

// Schedule checks the faults against a trial, and returns them in order of time, with chaos spelled out.
func Schedule(specs []Spec, s Setting) ([]Fault, error) {
	type written struct {
		Fault
		spec Spec
	}
	var all []written
	for _, spec := range specs {
		f, err := spec.check(s)
		faults := []Fault{f}
		if expand := f.Do.Definition().Expand; err == nil && expand != nil {
			faults, err = expand(f, s)
		}
		if err != nil {
			return nil, fmt.Errorf("fault %q: %w", spec, err)
		}
		for _, f := range faults {
			all = append(all, written{f, spec})
		}
	}
	slices.SortStableFunc(all, func(a, b written) int { return cmp.Compare(a.At, b.At) })
	r := Rehearsal{Setting: s}
	r.add(s.Nodes)
	var schedule []Fault
	for _, w := range all {
		if err := r.play(w.Fault); err != nil {
			return nil, fmt.Errorf("fault %q: %w", w.spec, err)
		}
		schedule = append(schedule, w.Fault)
	}
	return schedule, nil
}

// Rehearsal plays a schedule on paper, to refuse a fault that cannot apply before anything starts.
type Rehearsal struct {
	Setting
	ids     []NodeID // that may be members by now
	size    int
	last    NodeID
	same    []NodeID
	changed bool // the members have changed
}

func (r *Rehearsal) play(f Fault) error {
	// Whom a role removed is not known yet, so ids are checked against all who may be left, and roles against the size.
	voters := r.ids
	if !f.namesIDs() {
		voters = r.ids[len(r.ids)-r.size:]
	}
	selection, err := f.Resolve(Cluster{Leader: voters[0], Voters: voters, Same: r.same, Seed: r.Seed})
	if err != nil {
		return err
	}
	if len(selection.Targets) > 0 {
		r.same = selection.Targets
	}
	if check := f.Do.Definition().Check; check != nil {
		return check(f, selection, r)
	}
	return nil
}

func (r *Rehearsal) add(count int) {
	for range count {
		r.last++
		r.ids = append(r.ids, r.last)
	}
	r.size += count
}

// change notes that a fault adds so many nodes and removes others, each time that it fires.
func (r *Rehearsal) change(f Fault, added int, removed []NodeID) error {
	times := 1
	if f.Every > 0 {
		if f.namesIDs() || r.Window == 0 && added != len(removed) {
			return errors.New("to change the members again and again, name them by role, and give the run a duration")
		}
		times += int(max(0, r.Window-f.At-1) / f.Every)
	}
	if size := r.size + times*(added-len(removed)); size < 1 || size > MaxNodes {
		return fmt.Errorf("it would leave %d nodes; a cluster has 1 to %d", size, MaxNodes)
	}
	r.add(times * added)
	if r.size, r.changed = r.size-times*len(removed), true; f.namesIDs() {
		r.ids = without(r.ids, removed)
	}
	return nil
}

func (r *Rehearsal) needWrites() error {
	if !r.Writes {
		return errors.New("the workload has no writes, so it could have no effect")
	}
	return nil
}

func (r *Rehearsal) needDetector() error {
	if !r.Audit {
		return errors.New("it acts on audits, and bft.enabled is false")
	}
	return nil
}
