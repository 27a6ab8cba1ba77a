package node

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/detector"
	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// group is the node's replica of one Raft group. It has no goroutine, timer or buffer of its own, so that an idle one
// costs almost nothing.
type group struct {
	node     *Node
	number   int
	backend  backends.Backend
	detector *detector.Group // nil if it is off
	leads    atomic.Bool
	losing   atomic.Bool // under the fault lose-writes
	busy     atomic.Bool // it has writes in the node's backlog

	snapshotTurn sync.Mutex // keeps the policy from starting a snapshot during its last one
	machine
}

func newGroup(n *Node, number int) *group {
	g := &group{node: n, number: number}
	g.store, g.kept = kv.New(), n.cfg.Snapshot.scaled(1/float64(n.cfg.Groups))
	g.store.Unaudited = n.cfg.Detector == nil
	return g
}

// serves reports whether the replica takes clients' writes.
func (g *group) serves() bool { return g.leads.Load() && !g.isolated() }

// servesReads reports whether the replica answers reads, once they have passed a barrier.
func (g *group) servesReads() bool { return (g.leads.Load() || g.node.cfg.ReadsAny) && !g.isolated() }

func (g *group) isolated() bool { return g.detector != nil && g.detector.Isolated() }

func (g *group) note(e Event) {
	e.Group = g.number
	g.node.journal.add(e)
}

// log names the group, if there are several.
func (g *group) log() *slog.Logger {
	if len(g.node.groups) == 1 {
		return g.node.log
	}
	return g.node.log.With("group", g.number+1)
}

func (g *group) leaderChanged(leader backends.NodeID, term uint64) {
	g.announce(leader, term)
	if g.detector != nil && leader == g.node.cfg.ID {
		g.detector.Elected()
	}
	if len(g.node.groups) == 1 { // thousands of lines at each election would hide all others
		g.node.log.Info("leader changed", "leader", leader, "term", term)
	}
	if leader != 0 {
		g.note(Event{Kind: Elected, Node: leader, Term: term})
	}
}

// dropped tells the client of each command in an entry that the backend gave up on.
func (g *group) dropped(entry []byte, certain bool) {
	status := wire.Lost
	if certain {
		status = wire.Busy
	}
	g.refuse([][]byte{entry}, status)
}

// refuse gives the same answer to every write in entries that this node made.
func (g *group) refuse(entries [][]byte, status wire.Status) {
	w, refusal := workspaces.Get().(*workspace), g.refusal(status)
	defer workspaces.Put(w)
	var req wire.Request
	for _, entry := range entries {
		w.cmds, _ = wire.Unpack(w.cmds[:0], entry)
		for _, cmd := range w.cmds {
			if req.Decode(cmd) == nil && req.Op != wire.Mark {
				refusal.ID = req.ID
				w.outbox.add(req.Session, &refusal)
			}
		}
	}
	w.outbox.send(g.node)
}

func (g *group) refusal(status wire.Status) wire.Reply {
	return wire.Reply{Status: status, Position: uint64(g.number), Seen: uint64(g.node.server.knownLeader(g.number))}
}

// openHost opens the library's replica of every group.
func (n *Node) openHost(factory backends.Factory) (backends.Host, error) {
	cfg := backends.HostConfig{Config: backends.Config{
		ID: n.cfg.ID, Dir: n.cfg.Dir, Listen: n.cfg.Listen, Address: n.cfg.Address, Members: n.cfg.Members,
		Heartbeat: n.cfg.Heartbeat, ElectionTimeout: n.cfg.ElectionTimeout, RoundTrip: n.cfg.RoundTrip, Fsync: n.cfg.Fsync,
		TLS: n.cfg.TLS, FollowerReads: n.cfg.ReadsAny,
		Options: n.cfg.Options, Description: n.cfg.Description, Log: n.log, Failed: n.fail,
	}}
	if n.cfg.DiskFaults {
		cfg.BeforeSync = n.faults.beforeSync(n.ctx, n.log)
	}
	for _, g := range n.groups {
		cfg.Groups = append(cfg.Groups, backends.GroupConfig{Machine: g, LeaderChanged: g.leaderChanged, Dropped: g.dropped})
	}
	switch {
	case len(n.groups) == 1:
		backend, err := factory.Open(cfg.Group(0))
		return oneGroup{backend}, err
	case factory.OpenGroups == nil:
		return nil, fmt.Errorf("%d groups: %w", len(n.groups), errors.ErrUnsupported)
	}
	return factory.OpenGroups(cfg)
}

// oneGroup makes a Host of a lone Backend.
type oneGroup struct{ backend backends.Backend }

func (h oneGroup) Group(int) backends.Backend { return h.backend }

func (h oneGroup) Propose(proposals []backends.Proposal) {
	p := &proposals[0]
	p.Accepted, p.Err = h.backend.Propose(p.Commands)
}

func (h oneGroup) Close() error { return h.backend.Close() }
