package node

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/wake"
)

// machine is the backend's view of the store. It answers the clients whose writes it applies.
type machine struct {
	node     *Node
	progress chan struct{} // poked after every Apply

	mu         sync.Mutex
	store      *kv.Store
	trigger    *trigger
	reqs       [kv.WarmBatch]wire.Request
	out        []byte // replies for `to`, the connection of `client`
	to         *conn
	client     int
	corruption corruption
}

func newMachine(n *Node) *machine {
	return &machine{node: n, store: kv.New(), progress: make(chan struct{}, 1), trigger: newTrigger(n.cfg.Snapshot, n.cfg.ID)}
}

// flushAt lets a client start on the replies to a large batch while the rest is applied.
const flushAt = 64 << 10

func (m *machine) Apply(entries []backends.Entry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.node.detector != nil {
		m.node.detector.Record(entries)
	}
	m.client = -1
	for some := range slices.Chunk(entries, kv.WarmBatch) {
		if err := m.applySome(some); err != nil {
			m.node.fail(fmt.Errorf("an entry from %d on: %w", some[0].Index, err))
			return
		}
	}
	m.flush()
	wake.Signal(m.progress)
}

func (m *machine) applySome(entries []backends.Entry) error {
	reqs := m.reqs[:len(entries)]
	for i := range entries {
		if err := reqs[i].Decode(entries[i].Data); err != nil {
			return err
		}
	}
	m.store.Warm(reqs)
	var reply wire.Reply
	for i := range reqs {
		e, req := &entries[i], &reqs[i]
		if m.trigger.add(1, len(e.Data)); req.Op == wire.Mark {
			if m.node.detector == nil {
				return errNoDetector
			}
			if err := m.node.detector.Marked(e.Index, req.Value); err != nil {
				return err
			}
			continue
		}
		m.store.Apply(e.Index, req, &reply)
		if m.corruption.misapply {
			m.misapplied(req)
		}
		if c := int(wire.ClientOf(req.ID)); c != m.client || len(m.out) >= flushAt {
			m.flush()
			m.client, m.to = c, m.node.server.awaiting(uint16(c))
		}
		if m.to != nil {
			m.out = wire.AppendReply(m.out, &reply)
		}
	}
	return nil
}

func (m *machine) flush() {
	if len(m.out) > 0 {
		m.to.send(m.out)
		m.out = m.out[:0]
	}
}

func (m *machine) freeze() *kv.View {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.store.Freeze()
}

func (m *machine) applied() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.store.Index()
}

func (m *machine) Freeze() backends.View { return view{m.freeze(), m.node} }

func (m *machine) Restore(r io.Reader) error {
	began := time.Now()
	store, loaded, err := kv.Load(r)
	if err != nil {
		return err
	}
	origin := backends.NodeID(loaded.Origin)
	store.Unattested = store.Unattested || origin != m.node.cfg.ID
	m.mu.Lock()
	m.store = store
	m.trigger.restart(origin)
	index := store.Index()
	if m.node.detector != nil {
		m.node.detector.Restored()
	}
	m.mu.Unlock()
	if origin != m.node.cfg.ID {
		m.node.journal.add(Event{Kind: Installed, Node: origin, Index: index, Bytes: loaded.Bytes, Took: time.Since(began)})
	}
	return nil
}

// view writes a snapshot in the shared format, and notes its size and time.
type view struct {
	*kv.View
	node *Node
}

func (v view) WriteTo(w io.Writer) (int64, error) {
	began := time.Now()
	size, err := v.Save(w, uint64(v.node.cfg.ID))
	if err == nil {
		v.node.journal.add(Event{Kind: Saved, Index: v.Index(), Bytes: size, Took: time.Since(began)})
	}
	return size, err
}
