package node

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/eventloop"
	"github.com/raftbench/raftbench/internal/wake"
)

// machine is the backend's view of the store. It answers the clients whose writes it applies.
type machine struct {
	node     *Node
	progress chan struct{} // poked after every Apply

	mu         sync.Mutex
	store      *kv.Store
	trigger    *trigger
	corruption corruption

	// Commands are staged and then applied together, so that the store can warm its cache for all of them.
	staged  int
	reqs    [kv.WarmBatch]wire.Request
	origins [kv.WarmBatch]origin
	cmds    [][]byte

	route   wire.Route
	to      *conn  // waits for the replies of route; nil if nobody does here
	out     []byte // replies for it
	replies eventloop.Batch
}

// origin says where a command is in the log, and who sent it.
type origin struct {
	index uint64
	route wire.Route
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
		m.node.detector.Group(0).Record(entries)
	}
	m.route = 0
	if err := m.apply(entries); err != nil {
		m.node.fail(fmt.Errorf("applying the entries from %d on: %w", entries[0].Index, err))
	}
	m.flush()
	m.replies.Send()
	wake.Signal(m.progress)
}

func (m *machine) apply(entries []backends.Entry) (err error) {
	m.staged = 0
	for i := range entries {
		e, size := &entries[i], 0
		if m.cmds, err = wire.Unpack(m.cmds[:0], e.Data); err != nil {
			return err
		}
		for _, cmd := range m.cmds {
			if err := m.reqs[m.staged].Decode(cmd); err != nil {
				return err
			}
			m.origins[m.staged], size = origin{e.Index, wire.RouteOf(cmd)}, size+len(cmd)
			if m.staged++; m.staged == len(m.reqs) {
				if err := m.applyStaged(); err != nil {
					return err
				}
			}
		}
		m.trigger.add(len(m.cmds), size)
	}
	return m.applyStaged()
}

func (m *machine) applyStaged() error {
	reqs := m.reqs[:m.staged]
	m.staged = 0
	m.store.Warm(reqs)
	var reply wire.Reply
	for i := range reqs {
		req, from := &reqs[i], m.origins[i]
		if req.Op == wire.Mark {
			if m.node.detector == nil {
				return errNoDetector
			}
			if err := m.node.detector.Group(0).Marked(from.index, req.Value); err != nil {
				return err
			}
			continue
		}
		m.store.Apply(from.index, req, &reply)
		if m.corruption.misapply {
			m.misapplied(req)
		}
		if from.route != m.route || len(m.out) >= flushAt {
			m.flush()
			m.route, m.to = from.route, m.node.server.route(from.route)
		}
		if m.to != nil {
			m.out = wire.AppendReply(m.out, &reply)
		}
	}
	return nil
}

func (m *machine) flush() {
	if len(m.out) > 0 {
		m.replies.Add(m.to.socket, m.out)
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
		m.node.detector.Group(0).Restored()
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
