// Package noop is a backend with one node and no log, which shows the ceiling of the harness itself. With max_rate and
// snapshot_stall_ms it is a server of known capacity, for testing the harness against known answers.
package noop

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/raftbench/raftbench/backends"
)

// Factory returns the backend "noop".
func Factory() backends.Factory {
	return backends.Factory{
		Name:    "noop",
		Summary: "One node with no log that replies at once: the harness's own ceiling",
		Options: []backends.Option{
			{Name: "max_rate", Kind: backends.IntOption, Default: "0", Max: 1e9, Help: "most operations served a second; 0 is no limit"},
			{Name: "snapshot_stall_ms", Kind: backends.IntOption, Default: "0", Max: 60_000,
				Help: "how long nothing is served after every snapshot.every writes; 0 takes no snapshots"},
		},
		Capabilities:      capabilities(false),
		CapabilitiesUnder: func(o backends.Options) backends.Capabilities { return capabilities(o.Int("snapshot_stall_ms") > 0) },
		Describe: func(backends.Options) backends.Description {
			return backends.Description{Library: "none", LogStore: "none", ReadPath: "local"}
		},
		Open:       open,
		OpenGroups: openGroups,
	}
}

// It has no peers, so TLS and reads at any replica ask nothing of it.
func capabilities(stalls bool) backends.Capabilities {
	return backends.Capabilities{FsyncOff: true, TLS: true, FollowerReads: true, Snapshots: stalls}
}

type backend struct {
	cfg  backends.Config
	gate *gate // nil with no limit and no stall

	mu      sync.Mutex
	index   uint64
	entries []backends.Entry
}

func newBackend(cfg backends.Config, g *gate) *backend {
	cfg.LeaderChanged(cfg.ID, 1)
	return &backend{cfg: cfg, gate: g}
}

func open(cfg backends.Config) (backends.Backend, error) {
	b := newBackend(cfg, newGate(cfg.Options))
	if b.gate == nil {
		return b, nil
	}
	return struct {
		*backend
		backends.Admitter
	}{b, b.gate}, nil
}

func (b *backend) Propose(cmds [][]byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.entries = b.entries[:0]
	for _, cmd := range cmds {
		b.index++
		b.entries = append(b.entries, backends.Entry{Index: b.index, Data: cmd})
	}
	b.cfg.Machine.Apply(b.entries)
	return len(cmds), nil
}

func (*backend) ReadBarrier(done func(error)) { done(nil) }

func (*backend) Reconfigure(context.Context, []backends.Member) error { return errors.ErrUnsupported }

func (*backend) TransferLeader(context.Context, backends.NodeID) error { return errors.ErrUnsupported }

// Snapshot stalls the node. The state is written to nowhere, so that the snapshot shows in the results.
func (b *backend) Snapshot(context.Context, uint64) (uint64, error) {
	if b.gate == nil || b.gate.stall == 0 {
		return 0, errors.ErrUnsupported
	}
	defer b.gate.shut()()
	b.mu.Lock()
	view, index := b.cfg.Machine.Freeze(), b.index
	b.mu.Unlock()
	defer view.Release()
	_, err := view.WriteTo(io.Discard)
	return index, err
}

func (b *backend) Status() backends.Status {
	return backends.Status{Leader: b.cfg.ID, Term: 1, Members: b.cfg.Members}
}

func (*backend) Close() error { return nil }
