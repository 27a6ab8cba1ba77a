package custom

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/custom/internal/replica"
)

// group drives a Node of a Host. It only queues the Node's work, which the Host's goroutines do for many groups at a time.
type group struct {
	*Node
	host   *Host
	number int
	alarm  alarm // guarded by the Host's timers

	// These are guarded by the Node's lock.
	writeQueued, applyQueued, reportQueued bool
	fetching                               *replica.Fetch
	jobs                                   int // writes, applies, fetches and reports that Close must wait for
	jobsEnded                              sync.Cond
}

func (h *Host) recoverGroup(own GroupConfig, coreConfig core.Config, now time.Duration) (g *group, err error) {
	number, cfg := own.Number, h.cfg
	cfg.Members, cfg.Machine, cfg.LeaderChanged = own.Members, own.Machine, own.LeaderChanged
	cfg.Log = cfg.Log.With("group", number)
	cfg.Failed = func(err error) { h.fail(fmt.Errorf("group %d: %w", number, err)) }
	coreConfig.Group, coreConfig.Seed = number, rand.Uint64()
	if coreConfig.InitialMembers, err = cfg.initialMembers(); err != nil {
		return nil, fmt.Errorf("raft configuration of group %d: %w", number, err)
	}
	raft, err := h.log.Open(uint64(number), coreConfig, now)
	if err != nil {
		return nil, err
	}
	g = &group{host: h, number: number}
	if g.Node, err = newNode(cfg, raft); err != nil {
		return nil, fmt.Errorf("group %d: %w", number, err)
	}
	g.driver, g.jobsEnded.L = g, &g.mu
	return g, nil
}

// collect queues all that the core asks for after an input, but wakes nobody to do it. The caller holds the lock, and
// starts the work once it has been through all its groups.
func (g *group) collect(now time.Duration) {
	g.flush(now)
	g.queueWrite()
	g.queueApply()
}

func (g *group) queueWrite() {
	if !g.writeQueued && g.err == nil && g.raft.WantsWrite() {
		g.writeQueued = true
		g.host.writes.push(g)
	}
}

func (g *group) queueApply() {
	if !g.applyQueued && g.hasApplyWork() {
		g.applyQueued = true
		g.host.applies.push(g)
	}
}

func (g *group) propose(now time.Duration, cmds [][]byte) (accepted int, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.err != nil {
		return 0, g.err
	}
	if accepted, err = g.raft.Propose(cmds); accepted > 0 {
		g.collect(now)
	}
	return accepted, err
}

func (g *group) send(m *core.Message) { g.host.outbox.addMessage(g.number, m) }

func (g *group) setTimer(deadline, now time.Duration) { g.host.timers.set(g, deadline, now) }

func (g *group) startFetch(f *replica.Fetch) {
	g.fetching = f
	g.jobs++
	g.host.fetches.push(g)
	g.host.fetches.signal()
}

func (g *group) startReport() {
	if !g.reportQueued {
		g.reportQueued = true
		g.jobs++
		g.host.reports.push(g)
		g.host.reports.signal()
	}
}

// startWork leaves even the sending to another goroutine. A caller that goes through many groups then causes one
// write to each peer, and not one for each group.
func (g *group) startWork() {
	g.queueWrite()
	g.queueApply()
	g.host.startWork()
}

func (g *group) stopped() {
	g.host.coreConfig.Heartbeats.Remove(g.number)
	if len(g.applier.reads) > 0 {
		g.running.Go(g.failReads)
	}
}

func (g *group) openStream(ctx context.Context, to uint64) (io.WriteCloser, error) {
	return g.host.openStream(ctx, to, g.number)
}

// endJob needs the lock.
func (g *group) endJob() {
	if g.jobs--; g.err != nil {
		g.jobsEnded.Broadcast()
	}
}

func (g *group) shutDown() error {
	g.running.Wait()
	g.mu.Lock()
	for g.jobs > 0 {
		g.jobsEnded.Wait()
	}
	g.mu.Unlock()
	g.host.remove(g)
	return nil
}
