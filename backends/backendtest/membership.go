package backendtest

import (
	"context"
	"slices"

	"github.com/raftbench/raftbench/backends"
)

// join starts a node that waits to be added to this group, and stays outside the others.
func (c *cluster) join() *node {
	c.t.Helper()
	n := c.newNode()
	for _, g := range c.groups {
		g.node(n.id).outside = g != c
	}
	c.start(n)
	return n
}

// reconfigure changes the members as the contract tells a caller to, and waits until they all know.
func (c *cluster) reconfigure(to []backends.Member) {
	c.t.Helper()
	c.onLeader("the configuration to change", func(ctx context.Context, n *node) error {
		if !c.factory.Capabilities.JointConsensus && !slices.Contains(to, n.voter()) {
			if err := n.backend.TransferLeader(ctx, to[0].ID); err != nil {
				return err
			}
			return backends.ErrNotLeader
		}
		return n.backend.Reconfigure(ctx, slices.Clone(to))
	})
	c.awaitMembers(to)
}

func (c *cluster) awaitMembers(want []backends.Member) {
	c.t.Helper()
	c.await("every member's Status to show the configuration", func() bool {
		return !slices.ContainsFunc(want, func(m backends.Member) bool {
			status := c.node(m.ID).backend.Status()
			return status.Changing || !slices.Equal(status.Members, want)
		})
	})
}

func (c *cluster) remove(n *node) {
	c.t.Helper()
	c.reconfigure(voters(c.running(n)))
	c.stop(n)
}

func testMembership(c *cluster) {
	c.bootstrap()
	c.write(50)
	initial := c.running()
	c.reconfigure(voters(initial)) // no change
	added := c.join()
	c.reconfigure(append(voters(initial), added.learner()))
	c.converge()
	c.restart(added) // it must come back as a learner
	c.converge()
	c.reconfigure(voters(c.nodes))
	c.restart(added) // and now as a voter

	c.remove(c.running(c.leader(), added)[0])
	last := c.leader()
	if last == added || !c.factory.Capabilities.Transfer && !c.factory.Capabilities.JointConsensus {
		last = c.running(c.leader(), added)[0]
	}
	c.remove(last)
	c.converge() // two of the four, so only the new configuration can commit

	left := c.running()
	c.restart(left...)
	c.converge()
	c.awaitMembers(voters(left))
}

func testLearnerHasNoVote(c *cluster) {
	c.bootstrap()
	initial := c.running()
	learner := c.join()
	c.reconfigure(append(voters(initial), learner.learner()))
	c.converge()
	leader := c.leader()
	heal := c.cutOff(c.running(leader, learner))
	b := c.read(leader)
	c.expectNoCommit(leader, "only a learner could be reached")
	c.expectRefused(b, "only a learner could be reached")
	heal()
	c.converge()
}

func testJoinAfterCompaction(c *cluster) {
	c.bootstrap()
	c.compact()
	initial := c.running()
	added := c.join()
	c.reconfigure(append(voters(initial), added.learner()))
	c.converge()
	if added.machine.restores.Load() == 0 {
		c.t.Fatalf("node %d joined without a snapshot, so the others did not delete their logs", added.id)
	}
	c.reconfigure(voters(c.nodes))
	c.compact()
	c.restart(c.nodes...) // the configuration is now in the snapshots alone
	c.converge()
	c.awaitMembers(voters(c.nodes))
}

func testJointChange(c *cluster) {
	c.bootstrap()
	c.write(50)
	old := c.running()
	fresh := []*node{c.join(), c.join(), c.join()}
	c.reconfigure(append(voters(old), fresh[0].learner(), fresh[1].learner(), fresh[2].learner()))
	c.converge()
	c.propose(c.leader(), 50)
	c.reconfigure(voters(fresh))
	c.stop(old...)
	c.awaitRead()
	c.converge()
	c.restart(fresh...)
	c.converge()
	c.awaitMembers(voters(fresh))
}
