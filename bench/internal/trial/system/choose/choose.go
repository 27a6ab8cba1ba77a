// Package choose is the one place that knows which kinds of system there are.
package choose

import (
	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/attached"
	"github.com/raftbench/raftbench/bench/internal/trial/system/embedded"
)

// System returns the trial's system under test, not yet started.
func System(t suite.Trial, f backends.Factory) system.System {
	if f.Open != nil {
		return embedded.New(t, f)
	}
	return attached.New(t, f)
}
