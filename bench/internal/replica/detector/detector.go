// Package detector runs the live Byzantine-failure detector in one replica: it puts markers in the log, digests the state
// at each, exchanges signed statements with the peers, and recovers a state that was found wrong. One such round is
// an audit. The verdicts are package bft's.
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

// Config sets up one replica's detector.
type Config struct {
	Interval        time.Duration
	Recover         bool
	Listen, Address string // for the peers' detectors
	Key             ed25519.PrivateKey
	Roster          Roster
}

// Roster is every node that the cluster has had.
type Roster struct {
	Ring      bft.Keyring
	Addresses map[uint64]string
}

// Limit is how long after a marker a statement may arrive before it is late. It doubles while all nodes miss it.
func Limit(interval time.Duration) time.Duration {
	return min(max(interval/2, 100*time.Millisecond), 500*time.Millisecond)
}

// Replica is the node that the detector runs in. Nothing is applied while it is locked.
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

// Detector is safe for concurrent use.
type Detector struct {
	// Faults alters what the replica tells its peers. Nothing that judges reads it.
	Faults Faults

	id      uint64
	cfg     Config
	replica Replica
	backend backends.Backend
	log     *slog.Logger
	links   *transport.Transport
	signer  *bft.Signer

	jobs                          chan job
	elected, judgeWake, yieldWake chan struct{}
	isolated                      atomic.Bool
	ctx                           context.Context
	stop                          context.CancelFunc
	workers                       sync.WaitGroup

	// Guarded by the replica's lock.
	generation uint64 // counts how often the store was replaced
	recovered  bool   // after a conviction
	markedAt   time.Time
	input      input
	candidate  checkpoint // from the start of the sweep that is under way
	checkpoint checkpoint

	mu           sync.Mutex // taken after the replica's lock, if both are
	exchange     exchange
	state        State
	selected     uint64
	stateRequest *stateRequest
}

// New listens for the peers. The replica may apply entries from now on, and calls Start once its backend is open.
func New(id backends.NodeID, cfg Config, replica Replica, log *slog.Logger) (*Detector, error) {
	d := &Detector{
		id: uint64(id), cfg: cfg, replica: replica, log: log, signer: bft.NewSigner(cfg.Roster.Ring.Run, uint64(id), cfg.Key),
		jobs: make(chan job, 8), elected: make(chan struct{}, 1), judgeWake: make(chan struct{}, 1), yieldWake: make(chan struct{}, 1),
		input: input{limit: inputLimit},
	}
	d.ctx, d.stop = context.WithCancel(context.Background())
	d.exchange = exchange{auditor: bft.NewAuditor(bft.Config{Limit: Limit(cfg.Interval)}), relay: d.broadcast}
	if cfg.Recover {
		empty := kv.New().Freeze() // where every log starts, so it needs no audit
		d.checkpoint = save(empty, 0)
	}
	d.mu.Lock() // a peer may call before Listen returns
	defer d.mu.Unlock()
	var err error
	d.links, err = transport.Listen(transport.Config{
		ID: d.id, Listen: cfg.Listen, Address: cfg.Address, Receive: d.receive, Stream: d.receiveState, Log: log,
	})
	if err != nil {
		d.stop()
		return nil, fmt.Errorf("starting the detector: %w", err)
	}
	d.setRoster(cfg.Roster)
	return d, nil
}

// Start begins the audits.
func (d *Detector) Start(backend backends.Backend) {
	d.backend = backend
	d.workers.Go(d.markWhenDue)
	d.workers.Go(d.attestAll)
	d.workers.Go(d.judgeWhenDue)
	d.workers.Go(d.yieldWhenIsolated)
}

// Close stops the detector.
func (d *Detector) Close() error {
	d.stop()
	err := d.links.Close()
	d.workers.Wait()
	return err
}

// SetRoster takes a roster with nodes that were added.
func (d *Detector) SetRoster(r Roster) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.setRoster(r)
}

func (d *Detector) setRoster(r Roster) {
	if len(r.Ring.Keys) < len(d.exchange.ring.Keys) {
		return // a newer roster has already arrived
	}
	for id, address := range r.Addresses {
		if d.exchange.ring.Keys[id] == nil {
			d.links.SetPeer(id, address)
		}
	}
	d.exchange.ring = r.Ring
}

// State returns the detector's progress.
func (d *Detector) State() State {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.state
}

// Isolated reports whether the replica must serve no client.
func (d *Detector) Isolated() bool { return d.isolated.Load() }

// Elected says that the replica now leads. It does not block.
func (d *Detector) Elected() {
	wake.Signal(d.elected)
	wake.Signal(d.yieldWake)
}

// wait returns after the pause or when woken, and reports whether the detector is still running.
func (d *Detector) wait(pause time.Duration, wake <-chan struct{}) bool {
	select {
	case <-d.ctx.Done():
	case <-wake:
	case <-time.After(pause):
	}
	return d.ctx.Err() == nil
}

// untilWoken is a wait that only a wake-up is meant to end.
const untilWoken = time.Hour

// The first byte of a frame between detectors.
const (
	frameStatement = iota + 1
	frameRequest
)

func (d *Detector) receive(from uint64, frames [][]byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, frame := range frames {
		switch {
		case len(frame) == 0:
		case frame[0] == frameStatement:
			if err := d.exchange.receive(frame[1:], time.Now()); err != nil {
				d.log.Debug("dropped a statement", "via", from, "error", err)
			}
		case frame[0] == frameRequest && d.cfg.Recover:
			d.answerRequest(from, frame[1:])
		}
	}
	wake.Signal(d.judgeWake)
}

func (d *Detector) send(to uint64, s bft.Statement) {
	if to != d.id {
		d.links.Send(to, []byte{frameStatement}, s.Bytes()) // one that is lost may come by relay
	}
}

func (d *Detector) broadcast(to []uint64, s bft.Statement) {
	for _, peer := range to {
		d.send(peer, s)
	}
}
