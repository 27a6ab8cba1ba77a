package etcdraft

import (
	"context"
	"slices"
	"sync"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/backends"
)

// replica is one node's part of one group. Other goroutines reach it only through its mailbox and its worker.
type replica struct {
	// These belong to the worker's loop. They come first, as every tick reads them.
	node     *raft.RawNode
	leader   uint64
	active   bool // it is in worker.active
	withheld withheld
	reads    reads

	cfg          backends.Config
	group        int
	host         *host
	worker       *worker
	mailbox      mailbox
	snapshotting chan struct{} // holds a token while Snapshot or Purge runs

	statusMu sync.Mutex
	status   backends.Status

	// The rest belongs to the worker's loop too.
	log       memoryLog
	inbox     []*pb.Message // those of this turn
	state     hardState
	applied   position
	members   membership
	changing  bool // a change that this leader proposed is not yet applied
	change    *change
	transfer  *transfer
	catchUps  map[uint64]*catchUp
	writing   int              // writes that the writer has not handed back
	rewrite   uint64           // if not 0, the shared log wants the entries from this index on written again
	probing   bool             // the next Ready may hold an empty append that looks for lost entries
	proposing commands         // swapped with the mailbox's
	commands  []backends.Entry // committed, and not yet given to the state machine
	restoring *restoring
}

// position names an entry.
type position struct{ index, term uint64 }

// newReplica loads the newest snapshot and the log after it.
func newReplica(w *worker, group int, cfg backends.Config, found recovered) (_ *replica, err error) {
	r := &replica{
		cfg: cfg, group: group, host: w.host, worker: w,
		mailbox:      mailbox{refusal: backends.ErrNotLeader, readRefusal: backends.ErrNotLeader},
		snapshotting: make(chan struct{}, 1),
		catchUps:     map[uint64]*catchUp{},
		reads:        newReads(),
		state:        found.state, applied: found.base, members: found.members,
	}
	r.log.reset(found.base)
	r.log.append(found.entries)
	r.log.releaseEntries(r.log.last)
	if found.hasSnapshot {
		if err := r.restore(found.base.index); err != nil {
			return nil, err
		}
	}
	config := raftConfig(cfg, w.clock)
	config.Storage, config.Applied = storage{&r.log, r}, r.applied.index
	r.node, err = raft.NewRawNode(config)
	return r, err
}

// start runs once the transport is up, and before the worker's loop.
func (r *replica) start() {
	r.setMembers(r.members)
	if slices.Equal(r.members.Voters, []uint64{uint64(r.cfg.ID)}) {
		_ = r.node.Campaign() // nobody else can lead; if it is refused, the timeout follows
	}
	r.activate()
}

func (r *replica) Close() error { return r.host.Close() }

func (r *replica) Status() backends.Status {
	r.statusMu.Lock()
	defer r.statusMu.Unlock()
	s := r.status
	s.Members, s.Syncs = slices.Clone(s.Members), r.host.disk.syncCount()
	return s
}

func (r *replica) publish() {
	s := backends.Status{
		Leader: backends.NodeID(r.leader), Term: r.state.term,
		Members: r.members.list(), Changing: r.changing || r.members.joint(),
	}
	r.statusMu.Lock()
	defer r.statusMu.Unlock()
	r.status = s
}

func (r *replica) reportUnreachable(to uint64) {
	if r.leading() {
		r.node.ReportUnreachable(to)
	}
}

// activate has the worker look for the replica's next Ready before the turn ends.
func (r *replica) activate() {
	if !r.active {
		r.active = true
		r.worker.active = append(r.worker.active, r)
	}
}

// call wraps f for the worker, which must then look at what f has done to the replica.
func (r *replica) call(f func()) func() {
	return func() {
		f()
		r.activate()
	}
}

// post has the loop run f, unless the host stops first.
func (r *replica) post(f func()) { r.worker.post(r.call(f)) }

// await has the loop run start, and waits until the loop sends on done.
func (r *replica) await(ctx context.Context, start func(done chan<- error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan error, 1)
	for calls := r.worker.calls; ; calls = nil {
		select {
		case calls <- r.call(func() { start(done) }):
		case err := <-done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-r.host.ctx.Done():
			return backends.ErrClosed
		}
	}
}
