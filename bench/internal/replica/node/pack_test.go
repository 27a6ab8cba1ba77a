package node

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// Each write replaces the one before it on a single key. So the replies form one chain only if every write took effect
// exactly once, and their positions must be in the chain's order.
func TestWritesOfManyConnectionsTakeEffectOnceAndInOrderThroughAFailover(t *testing.T) {
	const connections, inFlight, waves = 40, 120, 6
	for i, f := range append(libraries, libraries[0]) {
		pack := i < len(libraries)
		t.Run(fmt.Sprint(f.Name, " pack=", pack), func(t *testing.T) {
			t.Parallel()
			c := newTrio(t, f, SnapshotPolicy{Every: 200, Keep: 50, KeepBytes: 1 << 20}, pack)
			arrived := make(chan backends.Reply, inFlight)
			cl := c.client(connections, inFlight, func(replies []backends.Reply) {
				for _, r := range replies {
					arrived <- r
				}
			})
			must(t, cl.AwaitOpen(t.Context(), waitLimit))
			var replies []backends.Reply
			var stopped int
			for wave := range waves {
				reqs := make([]backends.Request, inFlight)
				for i := range reqs {
					reqs[i] = put(wire.FirstID(1)+uint64(wave*inFlight+i), "k", "v")
				}
				if cl.Send(reqs); wave == 2 {
					stopped = c.leader()
					c.stop(stopped)
				}
				c.await("the replies", func() bool { return len(arrived) == inFlight })
				for range reqs {
					replies = append(replies, <-arrived)
				}
			}
			checkChain(t, replies)
			if entries := c.nodes[c.leader()].Digests()[0].Index; entries < waves*inFlight != pack {
				t.Errorf("%d writes took %d entries", len(replies), entries)
			}
			c.start(stopped)
			c.digest()
		})
	}
}

func checkChain(t *testing.T, replies []backends.Reply) {
	t.Helper()
	slices.SortFunc(replies, func(a, b backends.Reply) int { return int(a.Position) - int(b.Position) })
	var last backends.Reply
	for _, r := range replies {
		if r.Outcome != backends.OK || r.Seen != last.ID || r.Position == last.Position {
			t.Fatalf("%+v follows %+v", r, last)
		}
		last = r
	}
}

// scripted is a leader whose proposals and barriers the test takes.
type scripted struct {
	backends.Backend
	cfg       backends.Config
	proposals chan [][]byte
	accept    chan int
	barriers  chan func(error)
}

func (b *scripted) Propose(entries [][]byte) (int, error) {
	var kept [][]byte
	for _, e := range entries {
		kept = append(kept, bytes.Clone(e))
	}
	b.proposals <- kept
	if n := <-b.accept; n < len(entries) {
		return n, backends.ErrNotLeader
	}
	return len(entries), nil
}

func (b *scripted) ReadBarrier(done func(error)) { b.barriers <- done }

func (*scripted) Close() error { return nil }

// gathering is a node with one event loop, and connections whose sessions are numbered from 1.
type gathering struct {
	*scripted
	t       *testing.T
	node    *Node
	address string
	sockets []net.Conn
}

func newGathering(t *testing.T, pack bool, connections int) *gathering {
	b := &scripted{proposals: make(chan [][]byte, 1), accept: make(chan int), barriers: make(chan func(error), connections)}
	factory := backends.Factory{Open: func(cfg backends.Config) (backends.Backend, error) {
		b.cfg = cfg
		cfg.LeaderChanged(1, 1)
		return b, nil
	}}
	g := connectTo(t, Config{Pack: pack}, factory, connections)
	g.scripted = b
	return g
}

func (g *gathering) send(connection int, req backends.Request) {
	_, err := g.sockets[connection].Write(frame(uint32(connection+1), req.ID, req))
	must(g.t, err)
}

func (g *gathering) expect(connection int, status wire.Status, id uint64) wire.Reply {
	g.t.Helper()
	reply, err := readReply(g.sockets[connection])
	if err != nil || reply.Status != status || reply.ID != id {
		g.t.Fatalf("connection %d got %+v (%v), want status %d for request %d", connection, reply, err, status, id)
	}
	return reply
}

// together sends a request on every connection while the node is busy with an earlier write, so that they wait together.
func (g *gathering) together(request func(id uint64) backends.Request) {
	g.send(0, put(1, "earlier", "v"))
	<-g.proposals
	for i := range g.sockets {
		g.send(i, request(100+uint64(i)))
	}
	g.accept <- 1
}

func write(id uint64) backends.Request { return put(id, "k", "v") }

func TestRequestsThatWaitOnManyConnectionsShareOneProposalOrBarrier(t *testing.T) {
	for _, pack := range []bool{false, true} {
		g := newGathering(t, pack, 20)
		g.together(write)
		var entries []backends.Entry
		for i, data := range <-g.proposals {
			entries = append(entries, backends.Entry{Index: uint64(50 + i), Data: data})
		}
		if g.accept <- len(entries); len(entries) != map[bool]int{false: 20, true: 1}[pack] {
			t.Fatalf("pack=%v: %d entries in the proposal", pack, len(entries))
		}
		before := g.node.trigger.total
		if g.cfg.Machine.Apply(entries); g.node.trigger.total != before+20 {
			t.Errorf("pack=%v: the snapshot policy counted %d of 20 commands", pack, g.node.trigger.total-before)
		}
		var last wire.Reply
		for i := range g.sockets {
			if reply := g.expect(i, wire.Done, 100+uint64(i)); reply.Position > last.Position {
				last = reply
			}
		}
		g.together(func(id uint64) backends.Request { return backends.Request{ID: id, Op: backends.Get, Key: []byte("k")} })
		(<-g.barriers)(nil)
		for i := range g.sockets {
			if reply := g.expect(i, wire.Done, 100+uint64(i)); reply.Seen != last.ID || reply.Position != last.Position {
				t.Errorf("pack=%v: read %+v after %+v", pack, reply, last)
			}
		}
	}
}

func TestEveryCommandOfADroppedOrRefusedPackIsAnsweredOnItsOwnConnection(t *testing.T) {
	g := newGathering(t, true, 20)
	for _, status := range []wire.Status{wire.Busy, wire.Lost, wire.NotLeader} {
		g.together(write)
		if entries := <-g.proposals; status == wire.NotLeader {
			g.accept <- 0
		} else {
			g.accept <- 1
			g.cfg.Dropped(entries[0], status == wire.Busy)
		}
		for i := range g.sockets {
			g.expect(i, status, 100+uint64(i))
		}
	}
}

func TestADeposedLeaderSaysSoAndAnswersNoMoreWrites(t *testing.T) {
	g := newGathering(t, false, 1)
	g.send(0, write(7))
	entries := <-g.proposals
	g.accept <- 1
	g.cfg.LeaderChanged(2, 2)
	g.expect(0, wire.Deposed, 0)
	g.cfg.Machine.Apply([]backends.Entry{{Index: 9, Data: entries[0]}})
	g.send(0, write(8))
	g.expect(0, wire.NotLeader, 8)
}
