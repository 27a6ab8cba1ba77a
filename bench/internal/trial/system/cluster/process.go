package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/results"
)

const (
	// openTimeout leaves time to load a large snapshot.
	openTimeout = 5 * time.Minute
	// stopTimeout is how long a node may run on after a sync has failed.
	stopTimeout     = 10 * time.Second
	refreshInterval = 100 * time.Millisecond
)

// process is one start of a node. The node's lock guards the fields that change.
type process struct {
	server  Server
	disk    *diskFaults     // nil unless disk faults come from the file system
	ctx     context.Context // ends with the process
	refresh chan struct{}
	again   bool // it is not the node's first

	awake      context.Context // ends when it is paused or killed
	interrupt  context.CancelFunc
	open       bool
	stopped    bool
	version    int  // of the last condition that it has taken on; -1 before the first
	mayExit    bool // it has been given a fatal condition, and has not shown that it came through
	restarting bool // it has been told to shut down
	killed     bool
	exited     bool // by itself, as its condition allowed
}

func (p *process) live() bool { return p != nil && !p.killed && !p.exited }

func (p *process) addCounts(to system.Counts) {
	if p != nil {
		for name, count := range p.server.Counts() {
			to[name] += count
		}
		p.disk.addCounts(to)
	}
}

func (p *process) hadFailedSync() bool {
	counts := system.Counts{}
	p.addCounts(counts)
	return counts[system.FailedSyncs] > 0
}

// launch starts a process, with one goroutine that sees it end and one that keeps it in its condition.
func (n *Node) launch(ctx context.Context) (*process, error) {
	c := n.cluster
	disk, err := n.newDiskFaults(ctx)
	if err != nil {
		return nil, err
	}
	server, err := c.program.Launch(ctx, n)
	if err != nil {
		return nil, err
	}
	running, ended := context.WithCancel(c.ctx)
	p := &process{server: server, disk: disk, ctx: running, refresh: make(chan struct{}, 1), version: -1}
	p.awake, p.interrupt = context.WithCancel(running)
	n.change(func() {
		n.process.addCounts(n.counts)
		p.again, n.process, p.mayExit = n.process != nil, p, n.condition.Fatal()
	})
	if p.again {
		c.Record(system.Event{At: time.Now(), Kind: results.RestartEvent, Node: n.ID, Text: fmt.Sprintf("node %d restarted", n.ID)})
	}
	run := func(task func(*process) error) {
		defer ended()
		if err := task(p); err != nil && running.Err() == nil {
			c.Fail(err)
		}
	}
	c.watchers.Go(func() { run(n.watch) })
	c.watchers.Go(func() { run(n.supervise) })
	return p, nil
}

// watch returns once the process has ended, with an error unless a fault explains that.
func (n *Node) watch(p *process) error {
	end, err := n.Host.Wait(p.ctx, n.Name)
	if err != nil {
		return err
	}
	var killed, excused, served bool
	n.change(func() { killed, excused, served = p.killed, p.mayExit || p.restarting || n.leaving, p.version >= 0 })
	switch {
	case killed:
		return nil
	case !excused && p.again && !served:
		return fmt.Errorf("%s could not start again from its own data: %w", n.Name, n.Died(p.ctx, end.Exit))
	case !excused:
		return n.Died(p.ctx, end.Exit)
	}
	return n.update(n.cluster.ctx, func() { p.exited, n.counts[system.Exits] = true, n.counts[system.Exits]+1 })
}

// supervise opens the process, and refreshes it until it ends.
func (n *Node) supervise(p *process) error {
	err := p.server.Open(p.ctx)
	var killed, excused bool
	n.change(func() { p.open, killed, excused = err == nil, p.killed, p.mayExit })
	switch {
	case err == nil:
	case killed, errors.Is(err, control.ErrGone):
		<-p.ctx.Done() // watch says why
	case excused:
		err = n.Host.Kill(p.ctx, n.Name) // refusing to start is a way of stopping
		<-p.ctx.Done()
		return err
	default:
		return fmt.Errorf("starting %s: %w", n.Name, err)
	}
	var failedAt time.Time
	for p.ctx.Err() == nil {
		if answered := n.refreshOnce(p); !answered || !p.hadFailedSync() || n.cluster.Disks.Product {
			failedAt = time.Time{}
		} else if failedAt.IsZero() {
			failedAt = time.Now()
		} else if time.Since(failedAt) > stopTimeout {
			return fmt.Errorf("%s did not stop within %s of a failed sync", n.Name, stopTimeout)
		}
		select {
		case <-p.ctx.Done():
		case <-p.refresh:
		case <-time.After(refreshInterval):
		}
	}
	return nil
}

func (n *Node) refreshOnce(p *process) (answered bool) {
	var condition system.Condition
	var version int
	n.change(func() { condition, version, p.mayExit = n.condition, n.version, p.mayExit || n.condition.Fatal() })
	refresh := func(ctx context.Context, _ Server) error {
		rest, err := p.disk.refresh(ctx, condition)
		if err == nil {
			err = p.server.Refresh(ctx, rest)
		}
		if err == nil {
			err = n.finishSetUp(ctx)
		}
		return err
	}
	if n.Ask(p.ctx, refresh) != nil {
		return false
	}
	if !p.hadFailedSync() { // otherwise it is about to end, and Await waits for the restart
		n.change(func() { p.version, p.mayExit = version, condition.Fatal() })
	}
	return true
}
