package managed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/observer"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// largestSize bounds how many members the trial's faults need at once.
func (s *System) largestSize() int {
	size, largest := s.Trial.Nodes, s.Trial.Nodes
	for _, f := range s.Trial.Faults {
		switch f.Do {
		case fault.Add:
			size += f.Count
		case fault.Remove:
			size -= f.Count
		case fault.Replace:
			largest = max(largest, size+1)
		}
		largest = max(largest, size)
	}
	return largest
}

// Join implements [system.Reconfigurer]. It only places the node: a product's server can start only once the cluster
// expects it.
func (s *System) Join(ctx context.Context, replaces backends.NodeID) (backends.NodeID, error) {
	n, err := s.Place(ctx, replaces)
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.programs[n.ID] = s.programs[replaces]
	return n.ID, nil
}

// Reconfigure implements [system.Reconfigurer]. It changes one server at a time, as the products' manuals say, and
// adds each new one before it removes the one that it replaces.
func (s *System) Reconfigure(ctx context.Context, add, remove []backends.NodeID) (string, []results.Phase, error) {
	c := change{System: s, leaving: remove}
	var err error
	for i := 0; i < max(len(add), len(remove)) && err == nil; i++ {
		if i < len(add) {
			err = c.add(ctx, add[i])
		}
		if i < len(remove) && err == nil {
			err = c.remove(ctx, remove[i])
		}
	}
	return "single-step", c.phases, err
}

// change is one call of Reconfigure.
type change struct {
	*System
	leaving []backends.NodeID
	phases  []results.Phase
}

// phase times a step. The steps of one name add up.
func (c *change) phase(name string, step func() error) error {
	began := time.Now()
	err := step()
	i := slices.IndexFunc(c.phases, func(p results.Phase) bool { return p.Name == name })
	if i < 0 {
		i, c.phases = len(c.phases), append(c.phases, results.Phase{Name: name})
	}
	if c.phases[i].TookMillis += units.InMillis(time.Since(began)); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// askLeader repeats a call about a server on whichever node leads.
func (c *change) askLeader(ctx context.Context, m control.Method[observer.Request, struct{}], id backends.NodeID) error {
	return retry(ctx, func(ctx context.Context) error {
		leader, err := c.Leader(ctx)
		if err != nil {
			return err
		}
		return c.call(ctx, m, leader, id)
	})
}

// setMember puts a node into the configuration, or with nil takes it out, and tells the clients.
func (c *change) setMember(ctx context.Context, id backends.NodeID, m *backends.Member) error {
	members := slices.DeleteFunc(c.Members(), func(m backends.Member) bool { return m.ID == id })
	if m != nil {
		members = append(members, *m)
	}
	c.SetMembers(members)
	return c.Moved(ctx, nil)
}

func (c *change) add(ctx context.Context, id backends.NodeID) error {
	n := c.Node(id)
	err := c.phase("join", func() error {
		if err := c.askLeader(ctx, observer.CallAdd, id); err != nil {
			return err
		}
		if err := c.setMember(ctx, id, &backends.Member{ID: id, Address: n.Address, Learner: true}); err != nil {
			return err
		}
		return n.Start(ctx)
	})
	if err == nil {
		err = c.phase("catch-up", func() error { return c.askLeader(ctx, observer.CallPromote, id) })
	}
	if err != nil { // a learner that stays would block every later change
		return errors.Join(err, c.expel(ctx, id))
	}
	return c.setMember(ctx, id, new(n.Member()))
}

func (c *change) remove(ctx context.Context, id backends.NodeID) error {
	if leader, _ := c.Leader(ctx); leader == id && c.Supports(system.Transfers) == nil {
		staying := slices.DeleteFunc(system.Voters(c.Members()), func(v backends.NodeID) bool { return slices.Contains(c.leaving, v) })
		if err := c.phase("transfer", func() error { return c.lead(ctx, staying...) }); err != nil {
			return err
		}
	}
	return c.phase("remove", func() error { return c.expel(ctx, id) })
}

// expel turns the clients away from a node, as an operator would, and then removes it.
func (c *change) expel(ctx context.Context, id backends.NodeID) error {
	c.drain(id, true)
	defer c.drain(id, false)
	if err := c.Moved(ctx, nil); err != nil {
		return err
	}
	c.Node(id).Leave()
	if err := c.askLeader(ctx, observer.CallRemove, id); err != nil {
		return err
	}
	return c.setMember(ctx, id, nil)
}

func (s *System) drain(id backends.NodeID, drained bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drained[id] = drained
}
