package backendtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// waitLimit bounds every wait for something that must happen.
const waitLimit = 45 * time.Second

// testbed is what the groups of one case share. Only the case's goroutine uses it.
type testbed struct {
	settings
	t       reporter
	dir     string
	network *network
	groups  []*cluster
	output  lockedBuffer
	lastErr error // of the latest attempt that was retried

	// A case sets these before it starts a node.
	fsyncOff      bool
	hookSyncs     bool
	followerReads bool
	credentials   func() *backends.Credentials // nil without TLS
}

// cluster is one Raft group. Starting, stopping or cutting off one of its nodes does the same in every other group.
type cluster struct {
	*testbed
	group  int
	ledger *ledger
	nodes  []*node
}

// newCluster returns the middle one of the groups, so that an adapter which takes every group for the first fails.
func newCluster(t reporter, s settings, groups int) *cluster {
	b := &testbed{settings: s, t: t, dir: t.TempDir(), fsyncOff: s.factory.Capabilities.Volatile}
	for group := range groups {
		b.groups = append(b.groups, &cluster{testbed: b, group: group, ledger: newLedger(group)})
	}
	c := b.groups[groups/2]
	b.network = newNetwork(s.factory, c.ledger)
	return c
}

// bootstrap starts three voters, or one if the backend does not replicate, and commits a first write in each group.
func (c *cluster) bootstrap() {
	c.t.Helper()
	initial := []backends.Member{c.newNode().voter()}
	if c.factory.Capabilities.Replicated {
		initial = append(initial, c.newNode().voter(), c.newNode().voter())
	}
	for _, n := range c.nodes {
		n.initial = slices.Clone(initial)
		c.start(n)
	}
	for _, g := range c.groups {
		g.write(1)
	}
}

func (c *cluster) close() {
	for _, n := range c.nodes {
		if n.replica != nil {
			c.stop(n)
		}
	}
	c.network.close()
	if err := c.takeViolation(); err != nil && !c.t.Failed() {
		c.t.Errorf("%v", err)
	}
	if c.t.Failed() {
		c.t.Logf("end of the nodes' log:\n%s", c.output.tail(8<<10))
	}
}

// takeViolation returns a violation of the contract in any group, once.
func (b *testbed) takeViolation() error {
	for _, g := range b.groups {
		if err := g.ledger.takeViolation(); err != nil {
			return fmt.Errorf("%s%w", g.prefix(), err)
		}
	}
	return nil
}

// prefix names the group at the start of a message, if there are several.
func (c *cluster) prefix() string {
	if len(c.groups) == 1 {
		return ""
	}
	return fmt.Sprintf("group %d: ", c.group+1)
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%v", err)
	}
}

func eventually(done func() bool) bool {
	for deadline := time.Now().Add(waitLimit); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// await polls until done, and ends the case at the first violation of the contract.
func (c *cluster) await(what string, done func() bool) {
	c.t.Helper()
	var violation error
	ok := eventually(func() bool {
		finished := done()
		violation = c.takeViolation()
		return finished || violation != nil || c.ctx.Err() != nil
	})
	c.must(c.ctx.Err())
	c.must(violation)
	if !ok {
		c.t.Fatalf("%sgave up waiting for %s; last error: %v%s", c.prefix(), what, c.lastErr, c.describe())
	}
}

// waitForViolation gives something that must not happen the time to happen.
func (c *cluster) waitForViolation() {
	c.t.Helper()
	time.Sleep(2 * c.election)
	c.must(c.takeViolation())
}

func (c *cluster) describe() string {
	s := fmt.Sprintf("\n%d commands are committed", c.ledger.length())
	for _, n := range c.running() {
		leader, term, _ := n.reported()
		s += fmt.Sprintf("\nnode %d: applied %d, last reported leader %d in term %d, status %+v",
			n.id, len(n.machine.records()), leader, term, n.backend.Status())
	}
	return s
}

// running returns the group's nodes that are up, but for the given ones.
func (c *cluster) running(except ...*node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool {
		return n.replica == nil || n.outside || slices.Contains(except, n)
	})
}

// leader waits for a node that is not cut off and leads by both Status and LeaderChanged.
func (c *cluster) leader() *node {
	c.t.Helper()
	var best *node
	c.await("a leader", func() bool {
		var newest uint64
		for _, n := range c.running() {
			leader, term, _ := n.reported()
			if leader == n.id && n.backend.Status().Leader == n.id && term >= newest && n.id != c.network.isolated {
				best, newest = n, term
			}
		}
		return best != nil
	})
	return best
}

// onLeader tries something on whoever leads, until it works.
func (c *cluster) onLeader(what string, try func(context.Context, *node) error) {
	c.t.Helper()
	c.await(what, func() bool {
		leader := c.leader()
		ctx, cancel := context.WithTimeout(context.Background(), 20*c.election)
		defer cancel()
		c.lastErr = try(ctx, leader)
		return c.lastErr == nil
	})
}

// propose offers new commands to a node, and returns those that it took.
func (c *cluster) propose(n *node, count int) []command {
	c.t.Helper()
	cmds, p := c.newProposal(count)
	p.Accepted, p.Err = n.backend.Propose(p.Commands)
	return c.accepted(n, cmds, p)
}

func (c *cluster) newProposal(count int) ([]command, backends.Proposal) {
	cmds, data := make([]command, count), make([][]byte, count)
	for i := range cmds {
		cmds[i] = c.ledger.issue()
		data[i] = cmds[i].encode()
	}
	return cmds, backends.Proposal{Group: c.group, Commands: data}
}

// accepted checks a node's answer to a proposal, and returns the commands that it took.
func (c *cluster) accepted(n *node, cmds []command, p backends.Proposal) []command {
	c.t.Helper()
	if p.Accepted < 0 || p.Accepted > len(cmds) || (p.Accepted == len(cmds)) != (p.Err == nil) {
		c.t.Fatalf("%sPropose of %d commands on node %d returned %d, %v", c.prefix(), len(cmds), n.id, p.Accepted, p.Err)
	}
	for _, data := range p.Commands {
		clear(data) // an adapter that kept the bytes will apply these
	}
	clear(p.Commands)
	for _, cmd := range cmds[p.Accepted:] {
		c.ledger.drop(cmd, true)
	}
	c.lastErr = p.Err
	return cmds[:p.Accepted]
}

// awaitOutcomes waits for commands that a leader took after `before` changes of leader, and counts those applied.
func (c *cluster) awaitOutcomes(n *node, before int, cmds []command) (applied int) {
	c.t.Helper()
	c.await("accepted commands to be applied or dropped", func() bool {
		var open int
		applied, open = c.ledger.outcomes(cmds)
		_, _, changes := n.reported()
		return open == 0 || changes != before
	})
	return applied
}

// write commits at least count new commands.
func (c *cluster) write(count int) {
	c.t.Helper()
	c.await("writes to commit", func() bool {
		n := c.leader()
		leader, _, before := n.reported()
		if leader != n.id {
			return false
		}
		var cmds []command
		for left := count; left > 0; left -= 500 {
			cmds = append(cmds, c.propose(n, min(left, 500))...)
		}
		count -= c.awaitOutcomes(n, before, cmds)
		return count <= 0
	})
}

// converge waits until every running node has applied all that any node ever did, and knows the one leader.
func (c *cluster) converge() {
	c.t.Helper()
	c.write(1)
	c.await("all nodes to apply every command and to agree on the leader", func() bool {
		leader := c.leader()
		return !slices.ContainsFunc(c.running(), func(n *node) bool {
			known, term, _ := n.reported()
			status := n.backend.Status()
			return len(n.machine.records()) != c.ledger.length() ||
				known != leader.id || status.Leader != known || status.Term != term
		})
	})
}

// barrier is the outcome of one ReadBarrier.
type barrier struct{ answered, passed atomic.Bool }

// read starts a read barrier. If it passes, the node must have applied all that any node had when it began.
func (c *cluster) read(n *node) *barrier {
	b, r, committed := new(barrier), n.replica, c.ledger.length()
	r.barriers.Add(1)
	r.backend.ReadBarrier(func(err error) {
		if has := len(r.machine.records()); err == nil && has < committed {
			c.ledger.failf("stale read: a barrier passed on node %d with %d of %d commands applied", n.id, has, committed)
		}
		b.passed.Store(err == nil)
		if b.answered.Swap(true) {
			c.ledger.failf("node %d answered a read barrier twice", n.id)
		}
		r.barriers.Add(-1)
	})
	return b
}

// awaitRead waits until a barrier passes on the leader.
func (c *cluster) awaitRead() {
	c.t.Helper()
	c.onLeader("a read barrier to pass", func(_ context.Context, n *node) error {
		b := c.read(n)
		c.await("a read barrier to be answered", b.answered.Load)
		if !b.passed.Load() {
			return errors.New("the barrier failed")
		}
		return nil
	})
}

// cutOff breaks the connections of nodes, and returns the function that undoes it. It takes a leader's
// majority away at once, whereas closing the followers can take so long that the leader notices.
func (c *cluster) cutOff(nodes []*node) (undo func()) {
	for _, n := range nodes {
		c.network.route(n.id, "")
	}
	return func() {
		for _, n := range nodes {
			c.network.route(n.id, n.listen)
		}
	}
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) tail(n int) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.buf.Bytes()[max(0, b.buf.Len()-n):])
}
