package backendtest

import (
	"slices"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// groupsInACase lets each of three nodes lead a group.
const groupsInACase = 3

func (b *testbed) convergeAll() {
	b.t.Helper()
	for _, g := range b.groups {
		g.converge()
	}
}

// writeAll commits another number of commands in each group, so that their logs differ in length.
func (b *testbed) writeAll() {
	b.t.Helper()
	for _, g := range b.groups {
		g.write(20 + 30*g.group)
	}
}

func (b *testbed) awaitReadAll() {
	b.t.Helper()
	for _, g := range b.groups {
		g.awaitRead()
	}
}

// writeTogether commits commands in every group through Host.Propose. Each node is offered commands of all groups,
// so one call may have to take some and refuse others.
func (c *cluster) writeTogether() {
	c.t.Helper()
	applied := make([]int, len(c.groups))
	c.await("Host.Propose to commit in every group", func() bool {
		for _, n := range c.running() {
			var (
				proposals []backends.Proposal
				cmds      [][]command
				leaders   []backends.NodeID
				changes   []int
			)
			for _, g := range slices.Backward(c.groups) { // a proposal's place is not its group
				leader, _, before := g.node(n.id).reported()
				own, p := g.newProposal(10 + g.group)
				proposals, cmds = append(proposals, p), append(cmds, own)
				leaders, changes = append(leaders, leader), append(changes, before)
			}
			n.host.Propose(proposals)
			for i, p := range proposals {
				cmds[i] = c.groups[p.Group].accepted(n, cmds[i], p)
			}
			for i, p := range proposals {
				if g := c.groups[p.Group]; leaders[i] == n.id {
					applied[p.Group] += g.awaitOutcomes(g.node(n.id), changes[i], cmds[i])
				}
			}
		}
		return !slices.Contains(applied, 0)
	})
}

func testGroupsCommit(c *cluster) {
	c.bootstrap()
	for range 3 {
		c.writeAll()
		c.writeTogether()
		for _, g := range c.groups {
			g.propose(g.leader(), 200)
			for _, n := range g.running() {
				g.read(n)
			}
		}
		c.awaitReadAll()
	}
	for _, g := range c.groups {
		g.awaitMembers(voters(g.nodes))
	}
}

func testGroupsLeaders(c *cluster) {
	c.bootstrap()
	for shift := range 2 {
		chosen := func(g *cluster) *node { return g.nodes[(g.group+shift)%len(g.nodes)] }
		c.await("each group to have its leader on another node", func() bool {
			for _, g := range c.groups {
				g.transfer(chosen(g))
			}
			return !slices.ContainsFunc(c.groups, func(g *cluster) bool { return g.leader() != chosen(g) })
		})
		c.writeTogether()
		c.awaitReadAll()
		c.convergeAll()
	}
}

func testGroupsIdleFailover(c *cluster) {
	c.bootstrap()
	c.convergeAll()
	time.Sleep(4 * c.election) // a host may stop the timers of a group that has been idle for a while
	old := c.leader()
	c.stop(old)
	for _, g := range c.groups {
		g.leader()
	}
	c.awaitReadAll()
	if !c.factory.Capabilities.Volatile {
		c.start(old)
	}
}

func testGroupsRestart(c *cluster) {
	c.bootstrap()
	for range 2 {
		c.writeAll()
		c.restart(c.nodes...)
		c.awaitReadAll()
	}
}

// testGroupsQuiet leaves one node without the quiet group's last writes. It needs them from the others after they
// have compacted every other group and restarted.
func testGroupsQuiet(c *cluster) {
	c.bootstrap()
	behind := c.running(c.leader())[0]
	c.stop(behind)
	c.write(50)
	for _, g := range c.groups {
		if g != c {
			g.write(2000)
			g.compact()
		}
	}
	c.restart(c.running()...)
	c.start(behind)
	c.awaitReadAll()
}

func testGroupsSnapshotCatchUp(c *cluster) {
	c.bootstrap()
	c.convergeAll()
	c.snapshotUnderLoad(c.leader())
	behind := c.running(c.leader())[0]
	c.stop(behind)
	c.writeAll()
	c.catchUpBySnapshot(behind)
}

func testGroupsMembership(c *cluster) {
	c.bootstrap()
	c.writeAll()
	initial := c.running()
	added := c.join()
	c.reconfigure(append(voters(initial), added.learner()))
	c.converge()
	c.reconfigure(voters(c.nodes))
	removed := c.running(c.leader(), added)[0]
	c.reconfigure(voters(c.running(removed)))
	removed.outside = true // it goes on serving the other groups

	check := func() {
		c.convergeAll()
		for _, g := range c.groups {
			g.awaitMembers(voters(g.running()))
			if g != c && len(g.node(added.id).machine.records()) > 0 {
				c.t.Fatalf("%snode %d applied commands, although only group %d added it", g.prefix(), added.id, c.group+1)
			}
		}
	}
	check()
	c.restart(c.nodes...)
	check()
}
