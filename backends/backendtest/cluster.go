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

// cluster is the nodes of one case. Only the case's goroutine calls its methods.
type cluster struct {
	settings
	t       reporter
	dir     string
	ledger  *ledger
	network *network
	nodes   []*node
	output  lockedBuffer
	lastErr error // of the latest attempt that was retried

	fsyncOff  bool
	hookSyncs bool
}

func newCluster(t reporter, s settings) *cluster {
	l := newLedger()
	return &cluster{settings: s, t: t, dir: t.TempDir(), ledger: l, network: newNetwork(s.factory, l), fsyncOff: s.factory.Capabilities.Volatile}
}

// bootstrap starts three voters, or one if the backend does not replicate, and commits a first write.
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
	c.write(1)
}

func (c *cluster) close() {
	c.stop(c.running()...)
	c.network.close()
	if err := c.ledger.takeViolation(); err != nil && !c.t.Failed() {
		c.t.Errorf("%v", err)
	}
	if c.t.Failed() {
		c.t.Logf("end of the nodes' log:\n%s", c.output.tail(8<<10))
	}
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
		violation = c.ledger.takeViolation()
		return finished || violation != nil || c.ctx.Err() != nil
	})
	c.must(c.ctx.Err())
	c.must(violation)
	if !ok {
		c.t.Fatalf("gave up waiting for %s; last error: %v%s", what, c.lastErr, c.describe())
	}
}

// waitForViolation gives something that must not happen the time to happen.
func (c *cluster) waitForViolation() {
	c.t.Helper()
	time.Sleep(2 * c.election)
	c.must(c.ledger.takeViolation())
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

// running returns the nodes that are up, but for the given ones.
func (c *cluster) running(except ...*node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool {
		return n.replica == nil || slices.Contains(except, n)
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
	cmds, data := make([]command, count), make([][]byte, count)
	for i := range cmds {
		cmds[i] = c.ledger.issue()
		data[i] = cmds[i].encode()
	}
	accepted, err := n.backend.Propose(data)
	if accepted < 0 || accepted > count || (accepted == count) != (err == nil) {
		c.t.Fatalf("Propose of %d commands on node %d returned %d, %v", count, n.id, accepted, err)
	}
	for _, d := range data {
		clear(d) // an adapter that kept the bytes will apply these
	}
	clear(data)
	for _, cmd := range cmds[accepted:] {
		c.ledger.drop(cmd, true)
	}
	c.lastErr = err
	return cmds[:accepted]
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
		var applied, open int
		c.await("accepted commands to be applied or dropped", func() bool {
			applied, open = c.ledger.outcomes(cmds)
			_, _, changes := n.reported()
			return open == 0 || changes != before
		})
		count -= applied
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
