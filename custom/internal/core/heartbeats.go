package core

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/raftbench/raftbench/internal/varint"
)

// Heartbeats merges the heartbeats of one host's idle groups, and their replies. Each interval it makes one message
// for each peer, which lists the groups that are idle with that peer and their terms. A group that its peer stops
// listing is due a tick. So it makes no difference whether the peer crashed, restarted, was cut off or stepped down.
//
// The host's Nodes add and remove themselves. They and Heartbeats must share an origin of time.
// It is safe for concurrent use, and calls no Node.
type Heartbeats struct {
	interval time.Duration
	silence  time.Duration // after which a group is due; early enough for any election timeout to be kept exactly

	mu     sync.Mutex
	next   time.Duration
	groups []idleGroup // by number
	peers  []*peerHost // by id
}

// idleGroup has term 0 while the group is not idle.
type idleGroup struct {
	term  uint64
	since time.Duration
	links []link
}

// link is an idle server's tie to its leader, or to one of its followers.
type link struct {
	peer  ID
	heard time.Duration
	// absent marks a follower that had stopped answering. The group is due when its host is heard again.
	absent bool
}

type peerHost struct {
	id    ID
	heard time.Duration
	owed  bool // it listed a group, and gets an answer even if none is idle here
	list  []byte
}

// Beat is a merged heartbeat. Like any message it may be lost, delayed, repeated or reordered.
type Beat struct {
	To   ID
	Data []byte
}

// NewHeartbeats takes the Heartbeat and the ElectionMin of the host's groups.
func NewHeartbeats(heartbeat, electionMin time.Duration) *Heartbeats {
	return &Heartbeats{interval: heartbeat, silence: min(electionMin/2, electionMin-heartbeat)}
}

// Deadline returns when Tick is next due. Only Tick moves it.
func (h *Heartbeats) Deadline() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.next
}

// Tick returns what to send, whose bytes last until the next Tick, and the groups whose Node.Tick is due now.
func (h *Heartbeats) Tick(now time.Duration) (beats []Beat, due []int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if now < h.next {
		return nil, nil
	}
	h.next = now - now%h.interval + h.interval
	for _, p := range h.peers {
		p.list = append(p.list[:0], formatVersion)
	}
	for number := range h.groups {
		g := &h.groups[number]
		for _, l := range g.links {
			p := h.peer(l.peer)
			p.list = binary.AppendUvarint(binary.AppendUvarint(p.list, uint64(number)), g.term)
		}
		if h.needsTick(g, now) {
			due = append(due, number)
		}
	}
	for _, p := range h.peers {
		if len(p.list) > 1 || p.owed {
			beats, p.owed = append(beats, Beat{p.id, p.list}), false
		}
	}
	return beats, due
}

// Receive takes the Data of a peer's Beat, and keeps none of it.
func (h *Heartbeats) Receive(now time.Duration, from ID, data []byte) error {
	r := varint.NewReader(data)
	if r.Byte() != formatVersion {
		return ErrMalformed
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.peer(from)
	p.heard, p.owed = max(p.heard, now), p.owed || len(r.Rest()) > 0
	for len(r.Rest()) > 0 {
		number, term := r.Uvarint(), r.Uvarint()
		if r.Failed() {
			return ErrMalformed
		}
		if number >= uint64(len(h.groups)) || h.groups[number].term != term {
			continue
		}
		if l := h.groups[number].link(from); l != nil && !l.absent {
			l.heard = max(l.heard, now)
		}
	}
	return nil
}

// Remove stops the heartbeats of a group. The host calls it for a Node that it stops while others go on.
func (h *Heartbeats) Remove(group int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if group < len(h.groups) {
		h.groups[group] = idleGroup{}
	}
}

func (h *Heartbeats) add(group int, term uint64, now time.Duration, links []link) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for len(h.groups) <= group {
		h.groups = append(h.groups, idleGroup{})
	}
	h.groups[group] = idleGroup{term, now, links}
}

// heard returns when a peer last listed an idle group.
func (h *Heartbeats) heard(group int, peer ID) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if l := h.groups[group].link(peer); l != nil {
		return l.heard
	}
	return 0
}

func (h *Heartbeats) isDue(group int, now time.Duration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.needsTick(&h.groups[group], now)
}

func (h *Heartbeats) needsTick(g *idleGroup, now time.Duration) bool {
	for _, l := range g.links {
		if l.absent && h.peer(l.peer).heard > g.since || !l.absent && now-l.heard >= h.silence {
			return true
		}
	}
	return false
}

func (g *idleGroup) link(peer ID) *link {
	for i := range g.links {
		if g.links[i].peer == peer {
			return &g.links[i]
		}
	}
	return nil
}

func (h *Heartbeats) peer(id ID) *peerHost {
	i, found := slices.BinarySearchFunc(h.peers, id, func(p *peerHost, id ID) int { return cmp.Compare(p.id, id) })
	if !found {
		h.peers = slices.Insert(h.peers, i, &peerHost{id: id, list: []byte{formatVersion}})
	}
	return h.peers[i]
}
