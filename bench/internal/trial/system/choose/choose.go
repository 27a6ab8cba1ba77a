// Package choose is the one place that knows which kinds of system there are.
package choose

import (
	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/attached"
	"github.com/raftbench/raftbench/bench/internal/trial/system/embedded"
	"github.com/raftbench/raftbench/bench/internal/trial/system/managed"
)

// System returns the trial's system under test, not yet started.
func System(t suite.Trial, f backends.Factory) system.System {
	switch {
	case f.Open != nil:
		return embedded.New(t, f)
	case f.Attaches(t.Options):
		return attached.New(t, f)
	}
	return managed.New(t, f)
}
