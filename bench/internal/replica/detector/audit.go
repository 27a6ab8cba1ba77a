// Package detector runs the live Byzantine-failure detector in one replica: it puts markers in the log, digests the state
// at each, exchanges signed statements with the peers, and recovers a state that was found wrong. The verdicts are
// package bft's.
package detector

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bft"
	"github.com/raftbench/raftbench/internal/transport"
	"github.com/raftbench/raftbench/internal/wake"
)

// Config is one replica's part in the audit.
type Config struct {
	Interval        time.Duration
	Recover         bool
	Listen, Address string // for the peers' audits
	Key             ed25519.PrivateKey
	Roster          Roster
}

// Roster is every node that the cluster has had.
type Roster struct {
	Ring      bft.Keyring
	Addresses map[uint64]string
}

// Limit is how long after a marker a statement is in time, before any backing off.
func Limit(interval time.Duration) time.Duration {
	return min(max(interval/2, 100*time.Millisecond), 500*time.Millisecond)
}

// Replica is the node that is audited. Nothing is applied while it is locked.
type Replica interface {
	sync.Locker
	Store() *kv.Store // needs the lock
	Swap(*kv.Store)   // needs the lock
	Leads() bool
	Snapshot(context.Context) (index uint64, err error)
	Judged(bft.Outcome)
	Recovered(Recovery)
}

// State is how the audit stands on one replica.
type State struct {
	Marked uint64 // the last marker that it applied
	Whole  uint64 // the last that it judged of those that covered all of the state,
	Heard  bool   // in which every voter was heard,
	Clean  bool   // and after which nobody had anything to recover from
	// Recovering is set from a verdict that calls for a new state until that is in place, or given up.
	Recovering bool
}

// Audit is safe for concurrent use.
type Audit struct {
	// Faults alters what the replica tells its peers. Nothing that judges reads it.
	Faults Faults

	id      uint64
	cfg     Config
	replica Replica
	backend backends.Backend
	log     *slog.Logger
	links   *transport.Transport
	signer  *bft.Signer

	jobs                   chan job
	elected, stir, shunned chan struct{}
	isolated               atomic.Bool
	ctx                    context.Context
	stop                   context.CancelFunc
	workers                sync.WaitGroup

	// Guarded by the replica's lock.
	lineage    uint64 // counts how often the store was replaced
	recovered  bool   // after a conviction
	markedAt   time.Time
	input      input
	candidate  checkpoint // from the start of the sweep that is under way
	checkpoint checkpoint

	mu       sync.Mutex // taken after the replica's lock, if both are
	exchange exchange
	state    State
	selected uint64
	awaited  *awaited
}

// New listens for the peers. The replica may apply entries from now on, and calls Start once its backend is open.
func New(id backends.NodeID, cfg Config, replica Replica, log *slog.Logger) (*Audit, error) {
	a := &Audit{
		id: uint64(id), cfg: cfg, replica: replica, log: log, signer: bft.NewSigner(cfg.Roster.Ring.Run, uint64(id), cfg.Key),
		jobs: make(chan job, 8), elected: make(chan struct{}, 1), stir: make(chan struct{}, 1), shunned: make(chan struct{}, 1),
		input: input{limit: inputLimit},
	}
	a.ctx, a.stop = context.WithCancel(context.Background())
	a.exchange = exchange{auditor: bft.NewAuditor(bft.Config{Limit: Limit(cfg.Interval)}), relay: a.broadcast}
	if cfg.Recover {
		empty := kv.New().Freeze() // where every log starts, so it needs no audit
		a.checkpoint = save(empty, 0)
	}
	a.mu.Lock() // a peer may call before Listen returns
	defer a.mu.Unlock()
	var err error
	a.links, err = transport.Listen(transport.Config{
		ID: a.id, Listen: cfg.Listen, Address: cfg.Address, Receive: a.receive, Stream: a.receiveState, Log: log,
	})
	if err != nil {
		a.stop()
		return nil, fmt.Errorf("starting the audit: %w", err)
	}
	a.meet(cfg.Roster)
	return a, nil
}

// Start begins to audit.
func (a *Audit) Start(backend backends.Backend) {
	a.backend = backend
	a.workers.Go(a.markWhenDue)
	a.workers.Go(a.attestAll)
	a.workers.Go(a.judgeWhenDue)
	a.workers.Go(a.yieldWhenIsolated)
}

// Close ends the audit.
func (a *Audit) Close() error {
	a.stop()
	err := a.links.Close()
	a.workers.Wait()
	return err
}

// Meet takes a roster with nodes that were added.
func (a *Audit) Meet(r Roster) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.meet(r)
}

func (a *Audit) meet(r Roster) {
	if len(r.Ring.Keys) < len(a.exchange.ring.Keys) {
		return // overtaken by a later one
	}
	for id, address := range r.Addresses {
		if a.exchange.ring.Keys[id] == nil {
			a.links.SetPeer(id, address)
		}
	}
	a.exchange.ring = r.Ring
}

// State returns how the audit stands.
func (a *Audit) State() State {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state
}

// Isolated reports whether the replica must serve no client.
func (a *Audit) Isolated() bool { return a.isolated.Load() }

// Elected says that the replica now leads. It does not block.
func (a *Audit) Elected() {
	wake.Signal(a.elected)
	wake.Signal(a.shunned)
}

// wait returns after d or when woken, and reports whether the audit goes on.
func (a *Audit) wait(d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-a.ctx.Done():
	case <-wake:
	case <-time.After(d):
	}
	return a.ctx.Err() == nil
}

// idle is a wait that only a wake-up is meant to end.
const idle = time.Hour

// The first byte of a frame between audits.
const (
	frameStatement = iota + 1
	frameRequest
)

func (a *Audit) receive(from uint64, frames [][]byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, frame := range frames {
		switch {
		case len(frame) == 0:
		case frame[0] == frameStatement:
			if err := a.exchange.hear(frame[1:], time.Now()); err != nil {
				a.log.Debug("dropped a statement", "via", from, "error", err)
			}
		case frame[0] == frameRequest && a.cfg.Recover:
			a.grant(from, frame[1:])
		}
	}
	wake.Signal(a.stir)
}

func (a *Audit) send(to uint64, s bft.Statement) {
	if to != a.id {
		a.links.Send(to, []byte{frameStatement}, s.Bytes()) // one that is lost may come by relay
	}
}

func (a *Audit) broadcast(to []uint64, s bft.Statement) {
	for _, peer := range to {
		a.send(peer, s)
	}
}
