// Package detector runs the live Byzantine-failure detector in one node. For each Raft group it puts markers in the log,
// digests the state at each, exchanges signed statements with the peers, and recovers a state that was found wrong. One
// such round is an audit. The verdicts are package bft's.
package detector

import (
	"context"
	"crypto/ed25519"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bft"
	"github.com/raftbench/raftbench/internal/transport"
)

// Config sets up one node's detector.
type Config struct {
	Interval        time.Duration
	Recover         bool
	Listen, Address string // for the peers' detectors
	Key             ed25519.PrivateKey
	Roster          Roster
	TLS             *backends.Credentials // nil for none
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

// auditsPerInterval bounds what the signatures cost, whatever the number of groups.
const auditsPerInterval = 32

// Period is the time between two audits of one group.
func Period(interval time.Duration, groups int) time.Duration {
	return interval * time.Duration(max(groups, auditsPerInterval)) / auditsPerInterval
}

// Detector is safe for concurrent use.
type Detector struct {
	// Faults alters what the node tells its peers. Nothing that judges reads it.
	Faults Faults

	id     uint64
	cfg    Config
	links  *transport.Transport
	groups []*Group

	started   chan struct{}
	startedAt time.Time
	ctx       context.Context
	stop      context.CancelFunc
	workers   sync.WaitGroup

	mu   sync.Mutex // taken after a group's
	ring bft.Keyring
}

// New listens for the peers, and takes a replica for each group. They may apply entries from now on. The node calls
// Start once its backend is open.
func New(id backends.NodeID, cfg Config, replicas []Replica, log *slog.Logger) (*Detector, error) {
	d := &Detector{id: uint64(id), cfg: cfg, groups: make([]*Group, len(replicas)), started: make(chan struct{})}
	d.ctx, d.stop = context.WithCancel(context.Background())
	for number, replica := range replicas {
		d.groups[number] = newGroup(d, number, replica, log)
	}
	links := transport.Config{ID: d.id, Listen: cfg.Listen, Address: cfg.Address, Receive: d.receive, Stream: d.receiveState, Log: log}
	var err error
	if cfg.TLS != nil {
		links.TLS, err = cfg.TLS.TLSConfig()
	}
	if err == nil {
		d.links, err = transport.Listen(links) // no statement is valid before the roster is set, so nothing is relayed yet
	}
	if err != nil {
		d.stop()
		return nil, fmt.Errorf("starting the detector: %w", err)
	}
	d.SetRoster(cfg.Roster)
	return d, nil
}

// Start begins the audits, and takes the backend of each group.
func (d *Detector) Start(replicas []backends.Backend) {
	for number, backend := range replicas {
		d.groups[number].backend = backend
	}
	d.startedAt = time.Now()
	close(d.started)
}

// Group returns the detector's part in one group.
func (d *Detector) Group(number int) *Group { return d.groups[number] }

// Close stops the detector.
func (d *Detector) Close() error {
	d.mu.Lock()
	d.stop()
	d.mu.Unlock()
	err := d.links.Close()
	d.workers.Wait()
	return err
}

// spawn runs work on a goroutine that Close waits for, once the detector has started and unless it has stopped.
func (d *Detector) spawn(work func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		return
	}
	d.workers.Go(func() {
		select {
		case <-d.started:
			work()
		case <-d.ctx.Done():
		}
	})
}

// sleep reports whether the detector is still running after the pause.
func (d *Detector) sleep(pause time.Duration) bool {
	select {
	case <-d.ctx.Done():
	case <-time.After(pause):
	}
	return d.ctx.Err() == nil
}

// SetRoster takes a roster with nodes that were added.
func (d *Detector) SetRoster(r Roster) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(r.Ring.Keys) < len(d.ring.Keys) {
		return // a newer roster has already arrived
	}
	for id, address := range r.Addresses {
		if d.ring.Keys[id] == nil {
			d.links.SetPeer(id, address)
		}
	}
	d.ring = r.Ring
}

func (d *Detector) keyring() bft.Keyring {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.ring
}

// A frame between detectors begins with its group and its kind. A stream begins with its group.
const (
	groupSize = 2
	frameHead = groupSize + 1

	frameStatement = 1
	frameRequest   = 2
)

// groupOf returns the group that a frame or a stream begins with, or nil.
func (d *Detector) groupOf(head []byte) *Group {
	if number := int(binary.LittleEndian.Uint16(head)); number < len(d.groups) {
		return d.groups[number]
	}
	return nil
}

func (d *Detector) receive(from uint64, frames [][]byte) {
	ring := d.keyring()
	for _, frame := range frames {
		if len(frame) < frameHead {
			continue
		}
		switch g, kind, body := d.groupOf(frame), frame[groupSize], frame[frameHead:]; {
		case g == nil:
		case kind == frameStatement:
			g.hear(ring, from, body)
		case kind == frameRequest && d.cfg.Recover && ring.Keys[from] != nil:
			g.answerRequest(from, body)
		}
	}
}

func (d *Detector) receiveState(from uint64, r io.Reader) error {
	var head [groupSize]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return err
	}
	g := d.groupOf(head[:])
	if g == nil {
		return errors.New("there is no such group")
	}
	return g.receiveState(from, r)
}
