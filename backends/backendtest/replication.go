package backendtest

import (
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/raftbench/raftbench/backends"
)

var plainName = regexp.MustCompile(`^[a-z][a-z0-9_-]*$`)

func testDescription(c *cluster) {
	f := c.factory
	if !plainName.MatchString(f.Name) || f.Summary == "" {
		c.t.Errorf("a factory needs a lower-case name and a summary; it has %q and %q", f.Name, f.Summary)
	}
	if f.Describe == nil || f.Describe(c.options).Library == "" {
		c.t.Errorf("Describe does not name the library")
	}
	for _, o := range f.Options {
		if !plainName.MatchString(o.Name) || o.Help == "" {
			c.t.Errorf("option %q needs a lower-case name and a help text", o.Name)
		}
		if len(o.Choices) > 0 && !slices.Contains(o.Choices, o.Default) {
			c.t.Errorf("the default of option %q is not one of its choices", o.Name)
		}
	}
}

func testCommit(c *cluster) {
	c.bootstrap()
	c.write(5000) // more than the queues of most libraries hold
	c.converge()
	c.awaitMembers(voters(c.nodes))
}

// testReadBarrier reads on every node while writes are in flight. A follower may refuse, but not be stale.
func testReadBarrier(c *cluster) {
	c.bootstrap()
	var barriers []*barrier
	for range 10 {
		c.write(20)
		c.propose(c.leader(), 20)
		for _, n := range c.running() {
			for range 10 {
				barriers = append(barriers, c.read(n))
			}
		}
		c.awaitRead()
	}
	for _, b := range barriers {
		c.await("every read barrier to be answered", b.answered.Load)
	}
}

func testClose(c *cluster) {
	c.bootstrap()
	n := c.leader()
	closed := *n
	c.propose(n, 100)
	c.read(n)
	c.stop(n)
	if !c.factory.Capabilities.Replicated {
		return // it has nothing to refuse with
	}
	if cmds := c.propose(&closed, 1); len(cmds) > 0 {
		c.t.Errorf("a closed node accepted a command")
	}
	b := c.read(&closed)
	c.await("a closed node to answer a read barrier", b.answered.Load)
	if b.passed.Load() {
		c.t.Errorf("a read barrier passed on a closed node")
	}
}

func testUnsupported(c *cluster) {
	c.bootstrap()
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	b, can := c.leader().backend, c.factory.Capabilities
	check := func(method string, err error) {
		if !errors.Is(err, errors.ErrUnsupported) {
			c.t.Errorf("%s, whose capability is off, returned %v instead of errors.ErrUnsupported", method, err)
		}
	}
	if !can.Membership {
		check("Reconfigure", b.Reconfigure(ctx, voters(c.nodes)))
	}
	if !can.Transfer {
		check("TransferLeader", b.TransferLeader(ctx, 1))
	}
	if !can.Snapshots {
		_, err := b.Snapshot(ctx, 0)
		check("Snapshot", err)
	}
}

// expectNoCommit proposes on a node that cannot reach a majority.
func (c *cluster) expectNoCommit(n *node, why string) {
	c.t.Helper()
	cmds := c.propose(n, 3)
	c.waitForViolation()
	if applied, _ := c.ledger.outcomes(cmds); applied > 0 {
		c.t.Fatalf("a command was applied before it was committed, so a client would have had its reply before a majority had the entry: %s", why)
	}
}

func (c *cluster) expectRefused(b *barrier, why string) {
	c.t.Helper()
	if b.passed.Load() {
		c.t.Fatalf("a read barrier passed without a majority: %s", why)
	}
}

func testNoCommitWithoutMajority(c *cluster) {
	c.bootstrap()
	leader := c.leader()
	heal := c.cutOff(c.running(leader))
	c.expectNoCommit(leader, "no follower could be reached")
	heal()
	c.converge()
}

func testNoReadWithoutMajority(c *cluster) {
	c.bootstrap()
	c.awaitRead()
	leader := c.leader()
	heal := c.cutOff(c.running(leader))
	b := c.read(leader)
	c.waitForViolation()
	c.expectRefused(b, "no follower could be reached")
	heal()
	c.awaitRead()
}

func testFailover(c *cluster) {
	c.bootstrap()
	c.write(50)
	old := c.leader()
	c.propose(old, 50)
	c.stop(old)
	c.awaitRead() // before any write of the new term
	c.write(50)
	if !c.factory.Capabilities.Volatile {
		c.start(old)
	}
	c.converge()
}

// testDeposedLeader cuts the leader off by the names that Caller gives to connections.
func testDeposedLeader(c *cluster) {
	c.bootstrap()
	old := c.leader()
	c.network.isolate(old.id)
	lost, early := c.propose(old, 10), c.read(old)
	c.write(10)
	late := c.read(old)
	c.waitForViolation()
	if applied, _ := c.ledger.outcomes(lost); applied > 0 {
		c.t.Fatalf("a command of an isolated leader was applied; does Caller name the right node?")
	}
	c.expectRefused(early, "the node was isolated")
	c.expectRefused(late, "the node was isolated and deposed")
	c.network.isolate(0)
	c.converge()
	c.await("the deposed leader to answer its read barriers", func() bool {
		return early.answered.Load() && late.answered.Load()
	})
	c.restart(old) // with a log whose end was cut off and written over
	c.converge()
}

func testRestart(c *cluster) {
	c.bootstrap()
	for range 2 {
		c.write(100)
		c.stop(c.nodes...)
		c.start(c.nodes...)
		c.awaitRead()
		c.converge()
	}
}

func testFsyncOff(c *cluster) {
	c.fsyncOff = true
	c.bootstrap()
	c.write(100)
	c.stop(c.nodes...)
	c.start(c.nodes...)
	c.converge()
}

func testTransfer(c *cluster) {
	c.bootstrap()
	for range 2 {
		c.propose(c.leader(), 50)
		c.transfer(c.running(c.leader())[0])
		c.awaitRead()
		c.converge()
	}
}

// transfer hands leadership to a node.
func (c *cluster) transfer(to *node) {
	c.t.Helper()
	c.onLeader("leadership to be transferred", func(ctx context.Context, n *node) error {
		if n == to {
			return nil
		}
		_, _, before := n.reported()
		if err := n.backend.TransferLeader(ctx, to.id); err != nil {
			return err
		}
		known := n.backend.Status().Leader
		if _, _, changes := n.reported(); known != to.id && changes == before {
			c.t.Fatalf("TransferLeader to node %d returned, but node %d still takes %d for the leader", to.id, n.id, known)
		}
		return nil
	})
}

func voters(nodes []*node) []backends.Member {
	var members []backends.Member
	for _, n := range nodes {
		members = append(members, n.voter())
	}
	return members
}
