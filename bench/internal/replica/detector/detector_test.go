package detector

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/bft"
)

// replica is a node whose log the test writes. It knows no members, so it proposes no markers itself.
type replica struct {
	sync.Mutex
	detector   *Group
	store      *kv.Store
	leads      atomic.Bool
	yieldedTo  atomic.Uint64
	snapshots  atomic.Int64
	proposed   int
	outcomes   chan bft.Outcome
	recoveries chan Recovery
}

func (r *replica) Store() *kv.Store        { return r.store }
func (r *replica) Swap(s *kv.Store)        { r.store = s }
func (r *replica) Leads() bool             { return r.leads.Load() }
func (r *replica) Judged(out bft.Outcome)  { r.outcomes <- out }
func (r *replica) Recovered(done Recovery) { r.recoveries <- done }

func (r *replica) Snapshot(context.Context) (uint64, error) {
	r.snapshots.Add(1)
	return 1 << 60, nil
}

type backend struct {
	backends.Backend
	of      *replica
	members []backends.Member
}

func (b backend) Status() backends.Status { return backends.Status{Members: b.members} }

func (b backend) Propose(cmds [][]byte) (int, error) {
	b.of.proposed += len(cmds)
	return len(cmds), nil
}

func (b backend) TransferLeader(_ context.Context, to backends.NodeID) error {
	b.of.leads.Store(false)
	b.of.yieldedTo.Store(uint64(to))
	return nil
}

// group is the one that the tests audit. It is not the first, so that a frame which loses its number goes astray.
const group = 1

// trio is three detectors on real sockets.
type trio struct {
	*testing.T
	nodes [4]*replica // by id
	index uint64
	quiet bool // no writes follow a marker
}

func newTrio(t *testing.T) *trio {
	t.Parallel()
	c, roster := &trio{T: t}, Roster{newRing(), map[uint64]string{}}
	for _, id := range ids {
		r := &replica{store: kv.New(), outcomes: make(chan bft.Outcome, 99), recoveries: make(chan Recovery, 99)}
		cfg := Config{Interval: time.Hour, Recover: true, Listen: "127.0.0.1:0", Key: keyOf(id), Roster: Roster{Ring: bft.Keyring{Run: 7}}}
		d, err := New(backends.NodeID(id), cfg, []Replica{&replica{store: kv.New()}, r}, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		r.detector = d.Group(group)
		r.detector.exchange.auditor = bft.NewAuditor(bft.Config{Limit: time.Hour}) // the test closes the rounds
		t.Cleanup(func() { _ = d.Close() })
		c.nodes[id], roster.Addresses[id] = r, d.links.Addr()
	}
	for _, r := range c.nodes[1:] {
		r.detector.node.SetRoster(roster)
		r.detector.node.Start([]backends.Backend{nil, backend{of: r}})
	}
	c.index++ // as a library's own first entry would; the index of an audit chooses the donor
	c.write(10, 30)
	return c
}

func (c *trio) commit(data []byte) {
	c.index++
	cmds, err := wire.Unpack(nil, data)
	if err != nil {
		c.Fatal(err)
	}
	for _, r := range c.nodes[1:] {
		r.Lock()
		r.detector.Record([]backends.Entry{{Index: c.index, Data: data}})
		for _, cmd := range cmds {
			var req wire.Request
			if err := req.Decode(cmd); err != nil {
				c.Error(err)
			} else if req.Op != wire.Mark {
				r.store.Apply(c.index, &req, new(wire.Reply))
			} else if err := r.detector.Marked(c.index, req.Value); err != nil {
				c.Error(err)
			}
		}
		r.Unlock()
	}
}

func (c *trio) write(count, size int) {
	for range count {
		frame := wire.AppendRequest(nil, &backends.Request{Op: backends.Put, ID: c.index, Key: fmt.Append(nil, c.index%20), Value: make([]byte, size)})
		wire.Stamp(frame, 1, 0)
		c.commit(frame[4:])
	}
}

func (c *trio) await(what string, done func() bool) {
	c.Helper()
	for began := time.Now(); !done(); time.Sleep(time.Millisecond) {
		if time.Since(began) > time.Minute {
			c.Fatalf("waited in vain for %s", what)
		}
	}
}

// audit runs a cycle and the recoveries that follow, and checks every node's verdicts.
func (c *trio) audit(want ...bft.Verdict) bft.Outcome {
	c.Helper()
	c.commit(encodeMarker(0, 1, []backends.Member{{ID: 1}, {ID: 2}, {ID: 3}}))
	marked := c.index
	if !c.quiet {
		c.write(3, 30)
	}
	for _, r := range c.nodes[1:] {
		a := r.detector
		c.await("all statements", func() bool {
			a.mu.Lock()
			defer a.mu.Unlock()
			if len(a.exchange.open) == 0 || !a.exchange.open[0].Complete() {
				return false
			}
			a.exchange.open[0].closes = time.Time{}
			a.judging.wake()
			return true
		})
		c.await("the verdict", func() bool { s := a.State(); return s.Whole == marked && !s.Recovering })
	}
	var out bft.Outcome
	for _, r := range c.nodes[1:] {
		out = <-r.outcomes
		if got := []bft.Verdict{out.Of(1).Verdict, out.Of(2).Verdict, out.Of(3).Verdict}; !slices.Equal(got, want) {
			c.Fatalf("node %d finds %v, want %v", r.detector.node.id, got, want)
		}
	}
	return out
}

func (c *trio) sound() { c.Helper(); c.audit(bft.Correct, bft.Correct, bft.Correct) }

func (c *trio) damage(id uint64) {
	r := c.nodes[id]
	r.Lock()
	defer r.Unlock()
	r.store.Damage(r.store.KeyAt(4), 0, byte(id))
}

// load gives a node the snapshot of another, or its own as after a restart.
func (c *trio) load(id, from uint64) {
	c.nodes[from].Lock()
	snapshot := save(c.nodes[from].store.Freeze(), 0)
	c.nodes[from].Unlock()
	store, _, err := kv.Load(bytes.NewReader(snapshot.state))
	if err != nil {
		c.Fatal(err)
	}
	r := c.nodes[id]
	r.Lock()
	defer r.Unlock()
	r.store, store.Unattested = store, id != from
	r.detector.Restored()
}

func (c *trio) recovery(id uint64) Recovery {
	c.Helper()
	if len(c.nodes[id].recoveries) != 1 {
		c.Fatalf("node %d has tried to recover %d times", id, len(c.nodes[id].recoveries))
	}
	return <-c.nodes[id].recoveries
}

func TestAConvictedLeaderYieldsRollsBackAndIsCondemnedTheSecondTime(t *testing.T) {
	c := newTrio(t)
	leader, checkpoint := c.nodes[1], c.index+1
	c.sound()
	c.write(40, 30<<10) // several chunks
	leader.leads.Store(true)
	c.damage(1)
	out := c.audit(bft.Diverged, bft.Correct, bft.Correct)
	if node, _, err := newRing().Group(group).Verify(out.Of(1).Proof); node != 1 || err != nil {
		t.Errorf("the proof convicts node %d: %v", node, err)
	}
	if _, _, err := newRing().Verify(out.Of(1).Proof); err == nil {
		t.Error("the proof holds in another group")
	}
	if got := c.recovery(1); got != (Recovery{From: checkpoint}) || !leader.detector.Isolated() {
		t.Errorf("%+v, isolated %t", got, leader.detector.Isolated())
	}
	c.await("the selected node to lead", func() bool { return leader.yieldedTo.Load() == out.Selected })
	c.await("a new snapshot", func() bool { c.write(1, 1); return leader.snapshots.Load() > 0 })
	if c.sound(); leader.detector.Isolated() {
		t.Error("a sweep that matched did not end the isolation")
	}
	c.damage(1)
	if f := c.audit(bft.Diverged, bft.Correct, bft.Correct).Of(1); f.Action != bft.Replace {
		t.Errorf("%+v", f)
	}
}

func TestARollBackReplaysEveryCommandOfAPackedEntry(t *testing.T) {
	c := newTrio(t)
	checkpoint := c.index + 1
	c.sound()
	var cmds [][]byte
	for id := uint64(100); id < 150; id++ {
		frame := wire.AppendRequest(nil, &backends.Request{Op: backends.Put, ID: id, Key: fmt.Append(nil, id%30), Value: fmt.Append(nil, id)})
		wire.Stamp(frame, 1, 0)
		cmds = append(cmds, frame[4:])
	}
	c.commit(new(wire.Packer).Pack(cmds)[0])
	c.damage(1)
	c.audit(bft.Diverged, bft.Correct, bft.Correct)
	if got := c.recovery(1); got != (Recovery{From: checkpoint}) {
		t.Errorf("%+v", got)
	}
	c.sound()
}

func TestTwoOfThreeRecoverFromDifferentDamage(t *testing.T) {
	c := newTrio(t)
	c.damage(2)
	c.damage(3)
	c.audit(bft.Unattributable, bft.Unattributable, bft.Unattributable)
	c.sound()
	if len(c.nodes[1].recoveries) != 1 || c.recovery(2) != (Recovery{}) {
		t.Error("all should have gone back to the empty state")
	}
}

func TestWithoutACheckpointANodeTakesAnAttestedOnesState(t *testing.T) {
	c := newTrio(t)
	c.sound()
	c.write(1, 30)
	c.load(3, 3)
	c.damage(3)
	checkpoint := c.index + 1
	c.audit(bft.Correct, bft.Correct, bft.Diverged)
	if got := c.recovery(3); got.Error != "" || got.Donor == 0 || got.From != checkpoint {
		t.Errorf("%+v, want the donor's checkpoint at %d", got, checkpoint)
	}
	c.sound()
}

func TestAfterAnOverflowANodeTakesThePresentStateAndIsUnattested(t *testing.T) {
	c := newTrio(t)
	c.sound()
	c.nodes[1].detector.input.limit = 2 * chunkSize
	c.damage(1)
	c.write(40, 30<<10)
	if size := c.nodes[1].detector.input.size; size > 2*chunkSize {
		t.Errorf("the input buffer holds %d bytes", size)
	}
	c.audit(bft.Diverged, bft.Correct, bft.Correct) // node 1 judges first, so the donor's checkpoint is too old
	if got := c.recovery(1); got.Error != "" || got.Donor == 0 {
		t.Errorf("%+v", got)
	}
	c.audit(bft.Unattested, bft.Correct, bft.Correct)
	c.sound()
}

func TestADamagedSnapshotNeitherOutvotesNorConvicts(t *testing.T) {
	c := newTrio(t)
	c.sound()
	c.damage(1)
	c.load(2, 1)
	c.audit(bft.Unattributable, bft.Unattributable, bft.Unattributable)
	if got := c.recovery(2); !strings.Contains(got.Error, "no node is attested") {
		t.Errorf("%+v", got)
	}
	c.audit(bft.Correct, bft.Unattested, bft.Correct)
	if got := c.recovery(2); got.Error != "" {
		t.Errorf("%+v", got)
	}
	c.write(1, 30)
	c.load(3, 1)
	c.audit(bft.Correct, bft.Correct, bft.Unattested)
	c.sound()
}

func TestAGroupWithNoNewWriteSinceASoundAuditIsLeftIdle(t *testing.T) {
	c := newTrio(t)
	leader := c.nodes[1]
	g := leader.detector
	g.backend = backend{of: leader, members: []backends.Member{{ID: 1}, {ID: 2}, {ID: 3}}}
	g.node.startedAt = time.Time{}
	marks := func() bool {
		leader.Lock()
		g.proposed, g.markedAt, leader.proposed = time.Time{}, time.Time{}, 0
		leader.Unlock()
		leader.leads.Store(true)
		defer leader.leads.Store(false)
		g.markIfDue()
		return leader.proposed > 0
	}
	if c.sound(); !marks() {
		t.Error("writes came after the marker, and no audit follows")
	}
	c.quiet = true
	if c.sound(); marks() {
		t.Error("nothing has changed, and yet an audit follows")
	}
	c.damage(2)
	if c.audit(bft.Correct, bft.Diverged, bft.Correct); !marks() {
		t.Error("no audit follows a conviction, so it would never be lifted")
	}
}

func TestAuditsComeLessOftenAmongManyGroups(t *testing.T) {
	for groups, want := range map[int]time.Duration{1: time.Second, 32: time.Second, 64: 2 * time.Second, 4096: 128 * time.Second} {
		if got := Period(time.Second, groups); got != want {
			t.Errorf("%d groups: every %s, want %s", groups, got, want)
		}
	}
}
