package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/machine/crashfs"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Disks says how a system uses the file system that can lose power. A system sets it before Bootstrap.
type Disks struct {
	// Faults means that disk faults come from the file system, and not from the program.
	Faults bool
	// FaultFiles, if set, limits them to files whose base name matches this pattern.
	FaultFiles string
	// Product means that the nodes are not held to the contract of a backend. What one writes until it first serves
	// is made durable, and one that runs on after a failed sync is restarted when the fault heals.
	Product bool
}

// SetMountCheck implements [system.Mounter].
func (c *Cluster) SetMountCheck(check func() error) { c.mountCheck = check }

// CanMount returns nil if every host can mount the file system, or else what to do about it.
func (c *Cluster) CanMount() error {
	if c.mountCheck == nil {
		return errors.New("its hosts have not been checked for FUSE")
	}
	return c.mountCheck()
}

// Mounted implements [system.Mounter].
func (c *Cluster) Mounted() bool { return c.Uses(system.PowerLosses) || c.faultsFromDisk() }

func (c *Cluster) faultsFromDisk() bool { return c.Disks.Faults && c.Uses(system.DiskFaults) }

// SyncDisks makes all that the nodes have written durable.
func (c *Cluster) SyncDisks(ctx context.Context) (err error) {
	for _, n := range c.Nodes() {
		err = errors.Join(err, n.syncDisk(ctx))
	}
	return err
}

// finishSetUp makes what a product wrote until it first served durable. An operator would have installed it long
// before any power loss, and the kernel would have written that back.
func (n *Node) finishSetUp(ctx context.Context) error {
	if !n.cluster.Disks.Product || n.served.Swap(true) {
		return nil
	}
	return n.syncDisk(ctx)
}

func (n *Node) syncDisk(ctx context.Context) (err error) {
	if n.cluster.Mounted() {
		_, err = crashfs.CallSyncAll.Call(ctx, n.disk().Caller(), struct{}{})
	}
	return err
}

// disk is the process that serves the node's folder.
func (n *Node) disk() system.Child { return system.Child{Host: n.Host, Name: agent.DiskOf(n.Name)} }

// mount puts the node's folder on the file system, in a trial that needs it.
func (n *Node) mount(ctx context.Context) error {
	c := n.cluster
	if !c.Mounted() {
		return nil
	}
	if err := agent.Mount(ctx, n.Host, n.Name); err != nil {
		return fmt.Errorf("mounting the folder of %s: %w", n.Name, err)
	}
	c.watchers.Go(func() { // or the node would be blamed for the errors that follow
		if end, err := n.Host.Wait(c.ctx, n.disk().Name); err == nil && !end.Killed {
			c.Fail(n.disk().Died(c.ctx, end.Exit))
		}
	})
	return nil
}

// cutPower carries out the cuts that are new in the node's condition. A node that is down already loses what its
// last process left unsynced.
func (n *Node) cutPower(ctx context.Context) error {
	var due []system.PowerCut
	n.change(func() {
		losses := map[int]crashfs.Loss{}
		for _, cut := range n.condition.PowerCuts {
			if loss, done := n.losses[cut.ID]; done {
				losses[cut.ID] = loss
			} else if !n.removed {
				due = append(due, cut)
			}
		}
		if n.losses = losses; due != nil && n.process.live() {
			n.noteKill(n.process)
		}
	})
	for _, cut := range due {
		seed := cut.Seed ^ uint64(cut.ID)<<32 ^ uint64(n.ID)<<16
		loss, err := n.Host.PowerLoss(ctx, n.Name, crashfs.Cut{Torn: cut.Torn, Seed: seed})
		if err != nil {
			return err
		}
		n.change(func() { n.losses[cut.ID] = loss })
	}
	return nil
}

// diskFaults gives one process its disk faults through the file system, as its own hook would.
type diskFaults struct {
	node   *Node
	before crashfs.Counts // of the processes before it

	mu     sync.Mutex
	counts system.Counts
}

// newDiskFaults gives a process that is about to start a healthy disk. It returns nil if the trial has no such faults.
func (n *Node) newDiskFaults(ctx context.Context) (*diskFaults, error) {
	if !n.cluster.faultsFromDisk() {
		return nil, nil
	}
	before, err := crashfs.CallSetFaults.Call(ctx, n.disk().Caller(), crashfs.Faults{})
	return &diskFaults{node: n, before: before, counts: system.Counts{}}, err
}

// refresh applies the disk faults of a condition, and returns the rest of it.
func (d *diskFaults) refresh(ctx context.Context, c system.Condition) (system.Condition, error) {
	if d == nil {
		return c, nil
	}
	n, disks := d.node, d.node.cluster.Disks
	now, err := crashfs.CallSetFaults.Call(ctx, n.disk().Caller(), crashfs.Faults{Delay: c.SyncDelay, Fail: c.SyncFails, Files: disks.FaultFiles})
	if err != nil {
		return c, err
	}
	failed := now.Failed - d.before.Failed
	restart := disks.Product && failed > 0 && !c.SyncFails
	d.mu.Lock()
	d.counts[system.SlowSyncs], d.counts[system.FailedSyncs] = now.Delayed-d.before.Delayed, failed
	if restart {
		d.counts[system.ForcedStops] = 1
	}
	d.mu.Unlock()
	if restart { // its watcher takes that for the end that the fault allows
		return c, n.Host.Kill(ctx, n.Name)
	}
	c.SyncDelay, c.SyncFails = 0, false
	return c, nil
}

func (d *diskFaults) addCounts(to system.Counts) {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, count := range d.counts {
		to[name] += count
	}
}
