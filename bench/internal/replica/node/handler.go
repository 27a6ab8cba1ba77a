package node

import (
	"errors"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// handler hands one connection's requests to the backend: all the writes of one read from the socket as one
// proposal, and all the reads behind one barrier.
type handler struct {
	node   *Node
	conn   *conn
	writes [][]byte
}

func (h *handler) admit(bodies [][]byte) error {
	for len(bodies) > 0 {
		n := len(bodies)
		if h.node.admitter != nil {
			n = h.node.admitter.Admit(n)
		}
		if err := h.handle(bodies[:n]); err != nil {
			return err
		}
		bodies = bodies[n:]
	}
	return nil
}

func (h *handler) handle(bodies [][]byte) error {
	var req wire.Request
	var reads *readBatch
	h.writes = h.writes[:0]
	for _, body := range bodies {
		if err := req.Decode(body); err != nil {
			return err
		}
		switch {
		case wire.IsWrite(req.Op):
			h.writes = append(h.writes, body)
		case req.Op == backends.Get || req.Op == backends.Scan:
			if reads == nil {
				reads = newReadBatch(h.node, h.conn)
			}
			reads.add(&req)
		case req.Op == wire.Ask:
			h.node.server.answer(h.conn)
		default:
			return wire.ErrMalformed
		}
	}
	h.conn.awaiting.Store(h.conn.awaiting.Load() || len(h.writes) > 0 && h.node.leads.Load())
	switch {
	case reads == nil:
	case h.node.serves():
		h.node.backend.ReadBarrier(reads.done)
	default:
		reads.done(backends.ErrNotLeader)
	}
	h.propose(h.node.loseWrites(h.conn, h.writes))
	return nil
}

// propose waits while the backend is busy, which holds the client back through its connection.
func (h *handler) propose(cmds [][]byte) {
	n := h.node
	// Some libraries forward a follower's proposals. Refusing here keeps the path the same for all.
	for len(cmds) > 0 && n.serves() && n.ctx.Err() == nil {
		h.conn.awaiting.Store(true)
		accepted, err := n.backend.Propose(cmds)
		if cmds = cmds[accepted:]; !errors.Is(err, backends.ErrBusy) {
			break
		}
		select {
		case <-n.machine.progress:
		case <-time.After(time.Millisecond):
		}
	}
	if len(cmds) == 0 {
		return
	}
	var req wire.Request
	var out []byte
	leader := uint64(n.server.knownLeader())
	for _, cmd := range cmds {
		_ = req.Decode(cmd) // it was decoded before
		out = wire.AppendReply(out, &wire.Reply{Status: wire.NotLeader, ID: req.ID, Seen: leader})
	}
	h.conn.send(out)
}

func (n *Node) dropped(cmd []byte, certain bool) {
	var req wire.Request
	if req.Decode(cmd) != nil || req.Op == wire.Mark {
		return
	}
	if c := n.server.awaiting(wire.ClientOf(req.ID)); c != nil {
		status := wire.Lost
		if certain {
			status = wire.Busy
		}
		c.reply(wire.Reply{Status: status, ID: req.ID})
	}
}

// readBatch is the reads that wait for one barrier.
type readBatch struct {
	node *Node
	conn *conn
	reqs []wire.Request
	keys []byte
	out  []byte
	done func(error)
}

var readBatches sync.Pool

func newReadBatch(n *Node, c *conn) *readBatch {
	b, ok := readBatches.Get().(*readBatch)
	if !ok {
		b = new(readBatch)
		b.done = b.answer
	}
	b.node, b.conn, b.reqs, b.keys = n, c, b.reqs[:0], b.keys[:0]
	return b
}

func (b *readBatch) add(req *wire.Request) {
	b.keys = append(b.keys, req.Key...)
	b.reqs = append(b.reqs, *req)
	kept := &b.reqs[len(b.reqs)-1]
	kept.Key, kept.Value = b.keys[len(b.keys)-len(req.Key):], nil
}

func (b *readBatch) answer(err error) {
	for rest := b.reqs; len(rest) > 0; {
		if err != nil {
			b.refuse()
			rest = nil
		} else {
			rest = b.read(rest)
		}
		b.conn.send(b.out)
		b.out = b.out[:0]
	}
	readBatches.Put(b)
}

func (b *readBatch) refuse() {
	refusal := wire.Reply{Status: wire.NotLeader, Seen: uint64(b.node.server.knownLeader())}
	if b.node.serves() {
		refusal.Status = wire.Busy
	}
	for i := range b.reqs {
		refusal.ID = b.reqs[i].ID
		b.out = wire.AppendReply(b.out, &refusal)
	}
}

// read answers some of reqs and returns the rest, so that long scans do not hold up applies.
func (b *readBatch) read(reqs []wire.Request) []wire.Request {
	m, faults := b.node.machine, &b.node.faults
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := 0; len(reqs) > 0 && len(b.out) < 4*flushAt; i, reqs = i+1, reqs[1:] {
		if i%kv.WarmBatch == 0 {
			m.store.Warm(reqs[:min(len(reqs), kv.WarmBatch)])
		}
		if faults.stale == nil {
			b.out = m.store.Read(b.out, &reqs[0])
			continue
		}
		b.out = faults.stale.Read(b.out, &reqs[0])
		if faults.stale.Index() < m.store.Index() {
			faults.staleReads.Add(1)
		}
	}
	return reqs
}
