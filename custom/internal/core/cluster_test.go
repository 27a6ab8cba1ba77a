package core

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"
)

const (
	beat    = 10 * time.Millisecond
	timeout = 100 * time.Millisecond
)

// cluster runs servers in lock step. Only those that a test ticks ever time out.
type cluster struct {
	t       testing.TB
	now     time.Duration
	tune    func(*Config)
	servers []*server // by id; servers[0] is unused
	drop    func(*Message) bool
	sent    []Message // all that was sent, dropped or not
}

type server struct {
	*Node
	stalled  bool // its disk finishes nothing
	state    State
	stored   []EntryBatch
	commands []string // applied
	restored []uint64
}

func voters(ids ...ID) Membership {
	var m Membership
	for _, id := range ids {
		m = append(m, Member{ID: id, Address: fmt.Sprint("host", id), Voter: true})
	}
	return m
}

// newCluster makes servers 1 to total, of which the first `initialMembers` form the configuration.
func newCluster(t testing.TB, initialMembers, total int, tune func(*Config)) *cluster {
	c := &cluster{t: t, tune: tune, servers: make([]*server, total+1)}
	for id := 1; id <= total; id++ {
		cfg := Config{ID: ID(id), Heartbeat: beat, ElectionMin: timeout, ElectionMax: 2 * timeout, PreVote: true, CheckQuorum: true}
		if id <= initialMembers {
			cfg.InitialMembers = voters(1, 2, 3, 4, 5)[:initialMembers]
		}
		if tune != nil {
			tune(&cfg)
		}
		c.servers[id] = &server{}
		c.boot(cfg)
	}
	return c
}

// led returns a cluster in which server 1 leads and has committed its no-op.
func led(t testing.TB, initialMembers, total int, tune func(*Config)) (*cluster, *server) {
	c := newCluster(t, initialMembers, total, tune)
	return c, c.elect(1)
}

func (c *cluster) boot(cfg Config) {
	s := c.servers[cfg.ID]
	cfg.ReadStored = func(index uint64) (EntryBatch, error) {
		for _, r := range slices.Backward(s.stored) {
			if r.First <= index {
				return r, nil
			}
		}
		return EntryBatch{}, fmt.Errorf("entry %d is not stored", index)
	}
	var err error
	if s.Node, err = New(cfg, Snapshot{}); err != nil {
		c.t.Fatal(err)
	}
	for _, r := range s.stored {
		s.Replay(r)
	}
	s.commands, s.stalled = nil, false
	c.must(s.Start(c.now, s.state))
}

func (c *cluster) restart(id ID) { c.boot(c.servers[id].cfg) }

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// stabilize runs until nothing more happens without the passing of time.
func (c *cluster) stabilize() {
	c.t.Helper()
	for busy := true; busy; {
		busy = false
		for _, s := range c.servers[1:] {
			busy = c.serve(s) || busy
			c.must(s.Err())
		}
	}
}

func (c *cluster) serve(s *server) (busy bool) {
	if !s.stalled && s.WantsWrite() {
		s.persist(s.NextWrite())
		s.Saved(c.now)
		busy = true
	}
	for s.WantsApply() {
		s.take(s.NextApply())
		s.Applied()
	}
	for _, m := range c.outbox(s) {
		c.sent, busy = append(c.sent, m), true
		if c.drop == nil || !c.drop(&m) {
			c.servers[m.To].Step(c.now, &m)
		}
	}
	return busy
}

// outbox takes a server's messages by way of the codec.
func (c *cluster) outbox(s *server) (out []Message) {
	for _, m := range s.Messages(c.now) {
		var decoded Message
		c.must(Decode(bytes.Join(new(Encoder).Encode(&m), nil), &decoded))
		out = append(out, decoded)
	}
	return out
}

func (s *server) persist(w *Write) {
	if w.StateChanged {
		s.state = w.State
	}
	if w.Reset != 0 {
		s.stored = nil
	}
	for _, r := range w.Entries {
		r.Data = bytes.Clone(r.Data)
		s.stored = append(s.stored, r)
	}
}

func (s *server) take(a *Apply) {
	if a.Restore.Index != 0 {
		s.restored = append(s.restored, a.Restore.Index)
	}
	for _, r := range a.Entries {
		for rest := r.Data; len(rest) > 0 && r.Kind == KindCommand; {
			var entry []byte
			entry, rest = NextEntry(rest)
			s.commands = append(s.commands, string(entry))
		}
	}
}

// expire lets every lease and timer run out, but wakes only one server.
func (c *cluster) expire(id ID) {
	c.now += 2 * timeout
	c.servers[id].Tick(c.now)
	c.stabilize()
}

func (c *cluster) elect(id ID) *server {
	c.t.Helper()
	c.expire(id)
	if s := c.servers[id]; s.role != Leader {
		c.t.Fatalf("server %d was not elected: %+v", id, s.Status())
	}
	return c.servers[id]
}

// beats lets a leader send n heartbeats.
func (c *cluster) beats(s *server, n int) {
	for range n {
		c.now += beat
		s.Tick(c.now)
		c.stabilize()
	}
}

// isolate cuts the given servers off from the rest, in place of any earlier cut.
func (c *cluster) isolate(ids ...ID) {
	c.drop = func(m *Message) bool { return slices.Contains(ids, m.From) != slices.Contains(ids, m.To) }
}

func (c *cluster) propose(s *server, cmds ...string) {
	c.t.Helper()
	for _, cmd := range cmds {
		_, err := s.Propose([][]byte{[]byte(cmd)})
		c.must(err)
	}
	c.stabilize()
}

func (c *cluster) snapshot(s *server, keep uint64) Snapshot {
	c.t.Helper()
	snap, ok := s.SnapshotAt()
	if !ok {
		c.t.Fatal("nothing to snapshot")
	}
	s.SnapshotSaved(snap, keep)
	c.stabilize()
	return snap
}

// sentSince returns the messages of one type after the first `mark` of all.
func (c *cluster) sentSince(mark int, kind Type, to ID) []Message {
	return slices.DeleteFunc(slices.Clone(c.sent[mark:]), func(m Message) bool { return m.Type != kind || m.To != to })
}

func (c *cluster) wantApplied(id ID, cmds ...string) {
	c.t.Helper()
	if got := c.servers[id].commands; !slices.Equal(got, cmds) {
		c.t.Fatalf("server %d applied %q, want %q", id, got, cmds)
	}
}

func want[T comparable](t testing.TB, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Fatalf("%s is %v, want %v", what, got, wanted)
	}
}

func commands(first, term uint64, cmds ...string) EntryBatch {
	r := EntryBatch{First: first, Count: uint64(len(cmds)), Term: term, Kind: KindCommand}
	for _, cmd := range cmds {
		r.Data = AppendEntry(r.Data, []byte(cmd))
	}
	return r
}
