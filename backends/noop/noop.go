// Package noop is a backend with one node and no log, which shows the ceiling of the harness itself. With max_rate it
// is a server of known capacity, for testing the harness against known answers.
package noop

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// Factory returns the backend "noop".
func Factory() backends.Factory {
	return backends.Factory{
		Name:    "noop",
		Summary: "One node with no log that replies at once: the harness's own ceiling",
		Options: []backends.Option{
			{Name: "max_rate", Kind: backends.IntOption, Default: "0", Max: 1e9, Help: "most operations served a second; 0 is no limit"},
		},
		Capabilities: backends.Capabilities{FsyncOff: true},
		Describe: func(backends.Options) backends.Description {
			return backends.Description{Library: "none", LogStore: "none", ReadPath: "local"}
		},
		Open: open,
	}
}

type backend struct {
	cfg backends.Config

	mu      sync.Mutex
	index   uint64
	entries []backends.Entry
}

func open(cfg backends.Config) (backends.Backend, error) {
	b := &backend{cfg: cfg}
	cfg.LeaderChanged(cfg.ID, 1)
	if rate := cfg.Options.Int("max_rate"); rate > 0 {
		return &limited{backend: b, rate: float64(rate), start: time.Now()}, nil
	}
	return b, nil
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

func (*backend) Snapshot(context.Context, uint64) (uint64, error) { return 0, errors.ErrUnsupported }

func (b *backend) Status() backends.Status {
	return backends.Status{Leader: b.cfg.ID, Term: 1, Members: b.cfg.Members}
}

func (*backend) Close() error { return nil }

// limited serves one operation each 1/rate seconds, first come first served. It makes the caller wait its turn, so
// the queue is the client's connection.
type limited struct {
	*backend
	rate  float64
	start time.Time

	turn sync.Mutex
	used float64 // slots since start, served or gone by
}

// slack is how much unused capacity is kept, to make up for sleeps that overrun.
const slack = 10 * time.Millisecond

// Admit waits until at least one of n operations may be served, and returns how many.
func (l *limited) Admit(n int) int {
	l.turn.Lock()
	defer l.turn.Unlock()
	slots := func() float64 { return time.Since(l.start).Seconds() * l.rate }
	l.used = max(l.used, slots()-max(1, slack.Seconds()*l.rate))
	time.Sleep(time.Duration((l.used + 1 - slots()) / l.rate * float64(time.Second)))
	n = min(n, max(1, int(slots()-l.used)))
	l.used += float64(n)
	return n
}
