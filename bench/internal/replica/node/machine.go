package node

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/wake"
)

// machine is the part of a group that applying changes. The group is the backend's StateMachine, and answers the
// clients whose writes it applies.
type machine struct {
	mu    sync.Mutex
	store *kv.Store
	stale *kv.View // what reads see under the fault stale-reads
	tail  logTail
	kept  SnapshotPolicy // with the group's share of the log that the node keeps
}

// workspace is the memory of one Apply. The groups share a pool of them, which also keeps them in the cache.
type workspace struct {
	cmds [][]byte
	// Commands are staged and then applied together, so that the store can warm its cache for all of them.
	staged  int
	reqs    [kv.WarmBatch]wire.Request
	indexes [kv.WarmBatch]uint64
	outbox  outbox
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// flushAt lets a client start on the replies to a large batch while the rest is applied.
const flushAt = 64 << 10

func (g *group) Apply(entries []backends.Entry) {
	n, w := g.node, workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.detector != nil {
		g.detector.Record(entries)
	}
	if err := g.apply(w, entries); err != nil {
		n.fail(fmt.Errorf("applying the entries of group %d from %d on: %w", g.number+1, entries[0].Index, err))
	}
	w.outbox.send(n)
	if len(n.groups) == 1 || g.busy.Load() {
		wake.Signal(n.progress)
	}
}

func (g *group) apply(w *workspace, entries []backends.Entry) (err error) {
	w.staged = 0
	var commands, bytes uint64
	for i := range entries {
		e, size := &entries[i], 0
		if w.cmds, err = wire.Unpack(w.cmds[:0], e.Data); err != nil {
			return err
		}
		for _, cmd := range w.cmds {
			if err := w.reqs[w.staged].Decode(cmd); err != nil {
				return err
			}
			w.indexes[w.staged], size = e.Index, size+len(cmd)
			if w.staged++; w.staged == len(w.reqs) {
				if err := g.applyStaged(w); err != nil {
					return err
				}
			}
		}
		g.tail.add(uint64(len(w.cmds)), uint64(size), &g.kept)
		commands, bytes = commands+uint64(len(w.cmds)), bytes+uint64(size)
	}
	g.node.trigger.add(g.number, commands, bytes)
	return g.applyStaged(w)
}

func (g *group) applyStaged(w *workspace) error {
	reqs := w.reqs[:w.staged]
	w.staged = 0
	g.store.Warm(reqs)
	leads, misapplying := g.leads.Load(), g.node.corruption.misapplying.Load()
	var reply wire.Reply
	for i := range reqs {
		req := &reqs[i]
		if req.Op == wire.Mark {
			if g.detector == nil {
				return errNoDetector
			}
			if err := g.detector.Marked(w.indexes[i], req.Value); err != nil {
				return err
			}
			continue
		}
		if req.Group != g.number { // the libraries' sharing of logs and connections is under test too
			return fmt.Errorf("entry %d is a write to group %d", w.indexes[i], req.Group+1)
		}
		g.store.Apply(w.indexes[i], req, &reply)
		if misapplying != nil {
			g.misapplied(*misapplying, req)
		}
		if leads { // the other replicas stay silent
			w.outbox.add(req.Session, &reply)
		}
	}
	if len(w.outbox.frames) >= flushAt {
		w.outbox.sort(&g.node.server)
	}
	return nil
}

func (g *group) freeze() *kv.View {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.store.Freeze()
}

func (g *group) applied() uint64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.store.Index()
}

func (g *group) Freeze() backends.View { return view{g.freeze(), g} }

func (g *group) Restore(r io.Reader) error {
	began := time.Now()
	store, loaded, err := kv.Load(r)
	if err != nil {
		return err
	}
	origin := backends.NodeID(loaded.Origin)
	foreign := origin != g.node.cfg.ID
	store.Unattested, store.Unaudited = store.Unattested || foreign, g.node.cfg.Detector == nil
	g.mu.Lock()
	g.store = store
	g.node.trigger.restored(origin)
	index := store.Index()
	if g.detector != nil {
		g.detector.Restored()
	}
	g.mu.Unlock()
	if foreign {
		g.note(Event{Kind: Installed, Node: origin, Index: index, Bytes: loaded.Bytes, Took: time.Since(began)})
	}
	return nil
}

// view writes a snapshot in the shared format, and notes its size and time.
type view struct {
	*kv.View
	group *group
}

func (v view) WriteTo(w io.Writer) (int64, error) {
	began := time.Now()
	size, err := v.Save(w, uint64(v.group.node.cfg.ID))
	if err == nil {
		v.group.note(Event{Kind: Saved, Index: v.Index(), Bytes: size, Took: time.Since(began)})
	}
	return size, err
}
