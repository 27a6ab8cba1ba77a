package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
)

// Experiment is one setting of the leader-election experiment in section 9.3 of
// "In Search of an Understandable Consensus Algorithm", by Ongaro and Ousterhout.
//
// Five servers have logs of different lengths. The leader sends a heartbeat to all
// and crashes at a uniform time within its heartbeat interval, which is half of
// TimeoutMin. Downtime runs from the crash until a new leader sends its first
// heartbeat. Pre-vote is off.
type Experiment struct {
	TimeoutMin, TimeoutMax time.Duration
	// RoundTrip and Sync are means, and add up to the broadcast time. Each message
	// and each sync differs from its mean by up to the fraction Jitter, uniformly.
	RoundTrip, Sync time.Duration
	Jitter          float64
	// Limit ends a trial, which then counts as that long.
	Limit  time.Duration
	Trials int
	Seed   uint64
}

// Elections returns the downtime of each trial, shortest first.
func Elections(ctx context.Context, e Experiment) ([]time.Duration, error) {
	if e.Trials < 1 || e.Limit <= 0 || e.RoundTrip <= 0 || e.Sync < 0 || !(e.Jitter >= 0 && e.Jitter <= 1) {
		return nil, errors.New("the trials, limit and round trip must be positive, the sync not negative, and the jitter from 0 to 1")
	}
	var downtimes []time.Duration
	for i := range uint64(e.Trials) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		t := &trial{clock: newClock(e.Seed, i), Experiment: e}
		downtime, err := t.run()
		if err != nil {
			return nil, fmt.Errorf("election trial: %w", err)
		}
		downtimes = append(downtimes, downtime)
	}
	slices.Sort(downtimes)
	return downtimes, nil
}

const (
	survivors = 4
	oldLeader = survivors + 1
)

// trial starts as the old leader's last heartbeat leaves. Nothing more comes from
// that server, so only the four others are run.
type trial struct {
	clock
	Experiment
	voters  [survivors]*voter
	elected bool
}

type voter struct {
	*core.Node
	tickAt time.Duration
}

func (t *trial) run() (time.Duration, error) {
	cfg := core.Config{Heartbeat: t.TimeoutMin / 2, ElectionMin: t.TimeoutMin, ElectionMax: t.TimeoutMax, MaxAppendBytes: 64}
	for id := range core.ID(oldLeader) {
		cfg.InitialMembers = append(cfg.InitialMembers, member(id+1, true))
	}
	for i := range t.voters {
		cfg.ID, cfg.Seed = core.ID(i+1), t.rng.Uint64()
		if err := t.start(cfg); err != nil {
			return 0, err
		}
	}
	crash := t.upTo(cfg.Heartbeat)
	for !t.elected && t.now < crash+t.Limit {
		t.step()
	}
	return min(t.now-crash, t.Limit), nil
}

// start gives server i a log of i entries, and sends it the last heartbeat.
func (t *trial) start(cfg core.Config) error {
	node, err := core.New(cfg, core.Snapshot{})
	if err != nil {
		return err
	}
	for index := range cfg.ID {
		node.Replay(core.EntryBatch{First: index + 1, Count: 1, Term: 1, Kind: core.KindCommand, Data: core.AppendEntry(nil, nil)})
	}
	t.voters[cfg.ID-1] = &voter{Node: node}
	t.send(core.Message{Type: core.MsgAppend, From: oldLeader, To: cfg.ID, Term: 1, Index: cfg.ID, LogTerm: 1})
	return node.Start(0, core.State{Term: 1, Vote: oldLeader})
}

func (t *trial) vary(mean time.Duration) time.Duration {
	// The inner conversion forbids a fused multiply-add, which rounds differently on arm64.
	return time.Duration(float64(mean) * (1 + float64(t.Jitter*(2*t.rng.Float64()-1))))
}

func (t *trial) send(m core.Message) {
	if m.To == oldLeader {
		return
	}
	t.after(t.vary(t.RoundTrip/2), func() {
		t.voters[m.To-1].Step(t.now, &m)
		t.drain(t.voters[m.To-1])
	})
}

func (t *trial) drain(v *voter) {
	for _, m := range v.Messages(t.now) {
		t.elected = t.elected || m.Type == core.MsgAppend
		t.send(m)
	}
	if v.NextWrite() != nil {
		t.after(t.vary(t.Sync), func() {
			v.Saved(t.now)
			t.drain(v)
		})
	}
	if due := v.Deadline(); due != v.tickAt {
		v.tickAt = due
		t.after(due-t.now, func() {
			v.Tick(t.now)
			t.drain(v)
		})
	}
}
