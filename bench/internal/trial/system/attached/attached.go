// Package attached is the kind of system that is running already. raftbench only sends it load.
package attached

import (
	"context"
	"errors"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// System implements [system.System].
type System struct {
	trial   suite.Trial
	factory backends.Factory
}

// New returns the system that the trial's options name. It is the load generator that connects.
func New(t suite.Trial, f backends.Factory) *System { return &System{t, f} }

// Describe implements [system.System].
func (s *System) Describe() system.Description {
	d := system.Description{WholeProduct: true, HidesSnapshots: true}
	if s.factory.Describe != nil {
		d.Implementation = s.factory.Describe(s.trial.Options)
	}
	return d
}

// Supports implements [system.System].
func (s *System) Supports(f system.Feature) error {
	if f == system.FollowerReads && s.factory.Capabilities.FollowerReads {
		return nil // its client spreads reads over the endpoints in any case
	}
	if f == system.Groups {
		return errors.New("a running cluster has the groups that it was set up with")
	}
	return errors.New("that needs control of the nodes, and raftbench did not start these; a script of your own can be a fault, with do: command")
}

// Start implements [system.System].
func (*System) Start(context.Context, system.Environment) error { return nil }

// Clients implements [system.System].
func (s *System) Clients() system.Clients {
	return system.Clients{Backend: s.trial.Backend, Options: s.trial.Options, Exclusive: true}
}

// Leader implements [system.System].
func (*System) Leader(context.Context) (backends.NodeID, error) { return 0, system.ErrNoLeader }

// Members implements [system.System].
func (*System) Members() []backends.Member { return nil }

// Events implements [system.System].
func (*System) Events() []system.Event { return nil }

// Stop implements [system.System].
func (*System) Stop() {}
