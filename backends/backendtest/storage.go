package backendtest

import (
	"context"
	"errors"

	"github.com/raftbench/raftbench/backends"
)

// snapshot has a node snapshot, and checks that the index covers what it had applied.
func (c *cluster) snapshot(n *node, keep uint64) {
	c.t.Helper()
	state := n.machine.records()
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	var index uint64
	c.await("a snapshot", func() bool {
		index, c.lastErr = n.backend.Snapshot(ctx, keep)
		return !errors.Is(c.lastErr, backends.ErrBusy)
	})
	if c.lastErr != nil {
		c.t.Fatalf("snapshot of node %d: %v", n.id, c.lastErr)
	}
	if len(state) > 0 && index < state[len(state)-1].Index {
		c.t.Fatalf("node %d had applied index %d, but its snapshot is at %d", n.id, state[len(state)-1].Index, index)
	}
}

// compact makes sure that no running node still has the start of the log.
func (c *cluster) compact() {
	c.t.Helper()
	c.write(300)
	c.converge()
	for _, n := range c.running() {
		c.snapshot(n, 5)
	}
	c.converge()
}

func testSnapshot(c *cluster) {
	c.bootstrap()
	c.write(100)
	c.converge()
	c.snapshotUnderLoad(c.leader())
	for _, n := range c.nodes {
		c.snapshot(n, 0)
	}
	c.snapshot(c.nodes[0], 0) // with nothing new
	c.write(100)
	c.restart(c.nodes...)
	c.converge()
	for _, n := range c.nodes {
		if n.machine.restores.Load() == 0 && !c.factory.Capabilities.Volatile {
			c.t.Errorf("node %d restarted without restoring its snapshot", n.id)
		}
	}
}

// snapshotUnderLoad holds a snapshot in the middle of being written, and demands that the node goes on applying.
func (c *cluster) snapshotUnderLoad(n *node) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	writing, backend := &n.machine.writing, n.backend
	writing.shut()
	before := writing.arrivals.Load()
	done := make(chan error, 1)
	go func() {
		_, err := backend.Snapshot(ctx, 10)
		done <- err
	}()
	c.await("the view to be written", func() bool { return writing.arrivals.Load() > before || len(done) > 0 })
	if len(done) > 0 {
		c.t.Fatalf("Snapshot returned %v before the view was written", <-done)
	}
	for _, g := range c.groups {
		g.write(10)
		g.await("applies to go on during a snapshot", func() bool { return len(g.node(n.id).machine.records()) == g.ledger.length() })
	}
	writing.open()
	c.await("Snapshot to return", func() bool { return len(done) > 0 })
	c.must(<-done)
}

func testSnapshotCatchUp(c *cluster) {
	c.bootstrap()
	c.converge()
	behind := c.running(c.leader())[0]
	c.stop(behind)
	c.catchUpBySnapshot(behind)
}

// catchUpBySnapshot starts a node that is down, once the others have deleted the log that it needs.
func (c *cluster) catchUpBySnapshot(behind *node) {
	c.t.Helper()
	c.compact()
	c.start(behind)
	c.converge()
	if behind.machine.restores.Load() == 0 {
		c.t.Fatalf("node %d caught up without a snapshot, so the others did not delete their logs", behind.id)
	}
	c.write(20)
	c.restart(behind) // what it was sent must be on its disk, and fit the log that follows
	c.converge()
}

// testSlowSync stalls the syncs of each kind of majority: both followers, then the leader and one of them.
func testSlowSync(c *cluster) {
	c.hookSyncs = true
	c.bootstrap()
	for _, withLeader := range []bool{false, true} {
		c.converge()
		leader := c.leader()
		stalled := c.running(leader)
		if withLeader {
			stalled[0] = leader
		}
		for _, n := range stalled {
			n.syncing.shut()
		}
		c.expectNoCommit(leader, "BeforeSync had not returned on a majority")
		for _, n := range stalled {
			n.syncing.open()
		}
	}
	c.converge()
}

// testFailingSync breaks the disk of a node that the majority needs.
func testFailingSync(c *cluster) {
	c.hookSyncs = true
	c.bootstrap()
	c.converge()
	spare := c.running(c.leader())[0]
	c.stop(spare)
	c.converge()
	leader := c.leader()
	broken := c.running(leader)[0]
	broken.badDisk.Store(true)
	c.expectNoCommit(leader, "its sync failed on a node that the majority needs")
	c.await("Config.Failed to report the failed sync", broken.failed.Load)
	c.stop(broken)
	c.start(broken, spare)
	c.converge()
}
