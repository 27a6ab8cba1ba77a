package fault

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// MaxNodes is the largest cluster.
const MaxNodes = 15

// Setting is what a schedule must fit.
type Setting struct {
	Nodes  int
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
		f, err := spec.check(s.Window)
		if err != nil {
			return nil, fmt.Errorf("fault %q: %w", spec, err)
		}
		faults := []Fault{f}
		if f.Do == Chaos {
			faults = chaos(f.At, f.At+cmp.Or(f.For, s.Window-f.At), s.Seed)
		}
		for _, f := range faults {
			all = append(all, written{f, spec})
		}
	}
	slices.SortStableFunc(all, func(a, b written) int { return cmp.Compare(a.At, b.At) })
	r := rehearsal{Setting: s}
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

// rehearsal plays a schedule on paper, to refuse a fault that cannot apply before anything starts.
type rehearsal struct {
	Setting
	ids      []backends.NodeID // that may be members by now
	size     int
	last     backends.NodeID
	same     []backends.NodeID
	changing bool
}

func (r *rehearsal) add(count int) {
	for range count {
		r.last++
		r.ids = append(r.ids, r.last)
	}
	r.size += count
}

func (r *rehearsal) play(f Fault) error {
	switch {
	case f.Do == StaleReads && !r.Reads:
		return errors.New("the workload has no reads, so nothing could be stale")
	case (f.Do == LoseWrites || f.Do == StaleReads || f.Mode == Misapply) && !r.Writes:
		return errors.New("the workload has no writes, so it could have no effect")
	case f.Mode == MidChange && !r.changing:
		return errors.New("mid-change needs an add, remove or replace before it")
	case (f.Do == Equivocate || f.Do == Late) && !r.Audit:
		return errors.New("it acts on audits, and bft.enabled is false")
	}
	// Whom a role removed is not known yet, so ids are checked against all who may be left, and roles against the size.
	byID := slices.ContainsFunc(f.names(), func(name string) bool { _, follower, ok := numbered(name); return ok && !follower })
	voters := r.ids
	if !byID {
		voters = r.ids[len(r.ids)-r.size:]
	}
	aim, err := f.Aim(Cluster{Leader: voters[0], Voters: voters, Same: r.same, Seed: r.Seed})
	if err != nil {
		return err
	}
	if len(aim.Targets) > 0 {
		r.same = aim.Targets
	}
	r.changing = r.changing || f.Do.ChangesMembers()
	switch f.Do {
	case Transfer:
		if len(aim.Targets) != 1 || slices.Equal(f.Target, Nodes{"leader"}) {
			return errors.New("its target is the one node that shall lead next")
		}
	case Add:
		r.add(f.Count)
	case Replace:
		r.add(len(aim.Targets))
	}
	if f.Do == Remove || f.Do == Replace {
		r.size -= len(aim.Targets)
		if byID {
			r.ids = without(r.ids, aim.Targets)
		}
	}
	if r.size < 1 || r.size > MaxNodes {
		return fmt.Errorf("it would leave %d nodes; a cluster has 1 to %d", r.size, MaxNodes)
	}
	return nil
}

func (f Fault) names() []string {
	names := slices.Concat(f.Target, slices.Concat(f.Groups...))
	for _, l := range f.Links {
		names = slices.Concat(names, l.From, l.To)
	}
	return names
}

// chaos draws faults that start about once a second and last up to two, so that some overlap.
func chaos(from, until time.Duration, seed uint64) []Fault {
	random := rand.New(rand.NewPCG(seed, 0xc4a05))
	between := func(lo, hi time.Duration) time.Duration {
		return (lo + time.Duration(random.Int64N(int64(hi-lo)))).Round(time.Millisecond)
	}
	menu := []Kind{Kill, Kill, Pause, Isolate, Partition, Cut, Delay, Transfer, Snapshot, Replace}
	var faults []Fault
	for at := from; at < until; at += between(500*time.Millisecond, 1800*time.Millisecond) {
		f := Fault{Do: menu[random.IntN(len(menu))], At: at, Count: 1}
		f.Target = Nodes{[]string{"leader", "random"}[random.IntN(2)]}
		f.For = min(between(300*time.Millisecond, 2*time.Second), until-at)
		switch f.Do {
		case Isolate:
			f.Mode = linkModes[random.IntN(2)]
		case Partition:
			f.Target, f.Mode = Nodes{"majority"}, linkModes[random.IntN(2)]
		case Cut:
			ends := []Nodes{{"leader"}, {"follower"}}
			i := random.IntN(2)
			f.Target, f.Mode, f.Links = nil, Hold, []Link{{From: ends[i], To: ends[1-i], OneWay: true}}
		case Delay:
			f.Delay, f.Jitter = between(5*time.Millisecond, 60*time.Millisecond), 5*time.Millisecond
		case Transfer:
			f.Target, f.For = Nodes{"follower"}, 0
		case Snapshot, Replace:
			f.For = 0
		}
		faults = append(faults, f)
	}
	return faults
}
