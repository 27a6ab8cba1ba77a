package detector

import (
	"context"
	"encoding/binary"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bft"
)

// Replica is the node's replica of one group. Nothing is applied to it while it is locked.
type Replica interface {
	sync.Locker
	Store() *kv.Store // needs the lock
	Swap(*kv.Store)   // needs the lock
	Leads() bool
	Snapshot(context.Context) (index uint64, err error)
	Judged(bft.Outcome)
	Recovered(Recovery)
}

// State is the detector's progress on one replica.
type State struct {
	Marked uint64 // the last marker that it applied
	Whole  uint64 // the last judged audit that covered the whole state
	Heard  bool   // every voter answered in that audit
	Clean  bool   // that audit left no node isolated or in need of recovery
	// Recovering is set from a verdict that calls for a new state until that is in place, or given up.
	Recovering bool
}

// Group audits one Raft group. It is safe for concurrent use.
type Group struct {
	node    *Detector
	number  int
	replica Replica
	backend backends.Backend
	log     *slog.Logger

	marking, attesting, judging, yielding task
	isolated                              atomic.Bool

	proposed time.Time // marking's own

	// Attesting's own.
	signer *bft.Signer
	signed uint64 // the generation of the last statement

	// Guarded by the replica's lock.
	generation uint64 // counts how often the store was replaced
	recovered  bool   // after a conviction
	markedAt   time.Time
	sweptFrom  uint64 // the store's last command when the latest sweep began
	settled    bool   // that sweep is over, and found every node correct
	input      input
	candidate  checkpoint // from the start of the sweep that is under way
	checkpoint checkpoint

	mu           sync.Mutex // taken after the replica's lock, if both are
	jobs         []job
	exchange     exchange
	state        State
	selected     uint64
	stateRequest *stateRequest
}

func newGroup(d *Detector, number int, replica Replica, log *slog.Logger) *Group {
	g := &Group{
		node: d, number: number, replica: replica, log: log,
		signer: bft.NewSigner(d.cfg.Roster.Ring.Group(number).Run, d.id, d.cfg.Key),
		input:  input{limit: max(inputLimit/len(d.groups), chunkSize)},
	}
	if len(d.groups) > 1 {
		g.log = log.With("group", number+1)
	}
	g.marking, g.attesting = task{detector: d, step: g.markIfDue}, task{detector: d, step: g.attestAll}
	g.judging, g.yielding = task{detector: d, step: g.judgeAllDue}, task{detector: d, step: g.yieldIfIsolated}
	g.exchange = exchange{auditor: bft.NewAuditor(bft.Config{Limit: Limit(d.cfg.Interval)}), relay: g.broadcast}
	if d.cfg.Recover {
		g.checkpoint = checkpoint{state: emptyState()}
	}
	return g
}

// emptyState is where every log starts, so it needs no audit.
var emptyState = sync.OnceValue(func() []byte { return save(kv.New().Freeze(), 0).state })

// State returns the detector's progress.
func (g *Group) State() State {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.state
}

// Isolated reports whether the replica must serve no client.
func (g *Group) Isolated() bool { return g.isolated.Load() }

// Elected says that the replica now leads. It does not block.
func (g *Group) Elected() {
	g.marking.wake()
	if g.Isolated() {
		g.yielding.wake()
	}
}

func (g *Group) hear(ring bft.Keyring, from uint64, statement []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.exchange.ring = ring.Group(g.number)
	if err := g.exchange.receive(statement, time.Now()); err != nil {
		g.log.Debug("dropped a statement", "via", from, "error", err)
	}
	g.judging.wake()
}

// head returns the start of a frame or a stream of this group.
func (g *Group) head(kind byte) []byte {
	return append(binary.LittleEndian.AppendUint16(nil, uint16(g.number)), kind)
}

func (g *Group) send(to uint64, s bft.Statement) {
	if to != g.node.id {
		g.node.links.Send(to, g.head(frameStatement), s.Bytes()) // one that is lost may come by relay
	}
}

func (g *Group) broadcast(to []uint64, s bft.Statement) {
	for _, peer := range to {
		g.send(peer, s)
	}
}
