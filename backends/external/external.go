// Package external is the backend for a Raft library in any language. Each node starts a program that runs one
// replica, and speaks the protocol of docs/external-protocol.md to it.
package external

import (
	"cmp"
	"errors"
	"log/slog"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/external/internal/frame"
)

const (
	optCommand = "command"
	optArgs    = "args"
	optHang    = "hang_seconds"
)

// overhead repeats the figures of docs/performance.md, where their method is.
const overhead = "The library runs in a process of its own, behind a bridge that linked libraries do not pay for. " +
	"On a two-core machine, the bridge took 22% off the custom Raft's 16 B throughput on one connection, " +
	"and added 97 µs to one client's median."

// Factory returns the backend named "external". What it can do is known only once Resolve has asked the program.
func Factory() backends.Factory {
	return backends.Factory{
		Name:    "external",
		Summary: "A Raft library in any language, run by a program that you name",
		Options: []backends.Option{
			{Name: optCommand, Command: true, Path: true, Help: "the program that runs one replica: a path, or a name on PATH"},
			{Name: optArgs, Command: true, Help: "its arguments, separated by spaces; paths among them must be absolute"},
			{Name: optHang, Kind: backends.IntOption, Default: "10", Min: 2, Max: 3600, Help: "how long the program may be silent before it counts as hung"},
		},
		Capabilities: backends.Capabilities{Replicated: true, Snapshots: true},
		Spawns:       true,
		Resolve:      resolve,
		Open:         open,
	}
}

// resolve starts the program just to read its declaration.
func resolve(o backends.Options) (backends.Factory, error) {
	if o[optCommand] == "" {
		return backends.Factory{}, errors.New("name the program with --option external.command=PATH")
	}
	p, d, err := start(o, slog.New(slog.DiscardHandler))
	if err != nil {
		return backends.Factory{}, err
	}
	p.stop()

	f := Factory()
	f.Resolve, f.LogFiles = nil, d.LogFiles
	f.Summary = d.Name + " " + d.Version + ", run by " + o[optCommand]
	f.Options = append(f.Options, d.options()...)
	f.Capabilities = backends.Capabilities{
		Replicated: true, Volatile: !d.can(frame.CanDurable), FsyncOff: d.can(frame.CanFsyncOff) || !d.can(frame.CanDurable),
		Snapshots: d.can(frame.CanSnapshots), Transfer: d.can(frame.CanTransfer),
		Membership: d.can(frame.CanMembership), JointConsensus: d.can(frame.CanJoint),
	}
	f.Describe = func(backends.Options) backends.Description { return d.describe() }
	return f, nil
}

func (d declaration) describe() backends.Description {
	readPath := d.ReadPath
	if !d.can(frame.CanReads) {
		readPath = cmp.Or(readPath, "a log entry for each batch of reads")
	}
	return backends.Description{
		Library: d.Name, Version: d.Version, LogStore: d.LogStore, Transport: d.Transport, ReadPath: readPath,
		Compaction: d.Compaction, Caveat: d.Caveat, Overhead: overhead,
	}
}
