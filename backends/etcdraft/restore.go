package etcdraft

import (
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/backends"
)

// These bound the entries that waited for a restore and are then applied on the loop. Bytes count too, as one entry may
// pack many commands.
const maxLoopBacklog, maxLoopBacklogBytes = 1024, 4 << 20

func fitsOnLoop(backlog []backends.Entry) bool {
	if len(backlog) > maxLoopBacklog {
		return false
	}
	size := 0
	for _, e := range backlog {
		size += len(e.Data)
	}
	return size <= maxLoopBacklogBytes
}

// restoring is set while another goroutine has the state machine, to load a leader's snapshot and then apply what was
// committed meanwhile. As in the etcd server, the loop goes on answering heartbeats and appending entries. It belongs
// to the loop.
type restoring struct {
	snapshot uint64   // the index of a snapshot that has yet to be loaded, or 0
	waiting  []func() // run once the loop has the state machine back
}

// install adopts a snapshot that the library has accepted, and has it loaded off the loop.
func (r *replica) install(snapshot *pb.Snapshot) error {
	members, err := decodeMembership(snapshot.Data)
	if err != nil {
		return err
	}
	r.applied = position{snapshot.Metadata.GetIndex(), snapshot.Metadata.GetTerm()}
	r.log.reset(r.applied)
	r.setMembers(members)
	r.commands = nil // the snapshot covers any that are waiting
	if r.restoring != nil {
		r.restoring.snapshot = r.applied.index
		return nil
	}
	r.restoring = &restoring{snapshot: r.applied.index}
	r.continueRestore()
	return nil
}

// continueRestore starts the next step off the loop, or takes the state machine back if none is left.
func (r *replica) continueRestore() {
	switch index, backlog := r.restoring.snapshot, r.commands; {
	case index != 0:
		r.restoring.snapshot = 0
		r.offLoop(func() error {
			if err := r.restore(index); err != nil {
				return err
			}
			return r.host.disk.snapshots(r.group).Prune(index)
		})
	case !fitsOnLoop(backlog):
		r.commands = nil
		r.offLoop(func() error {
			r.cfg.Machine.Apply(backlog)
			return nil
		})
	default:
		waiting := r.restoring.waiting
		r.restoring = nil
		r.applyCommands()
		r.releaseReads()
		for _, f := range waiting {
			f()
		}
	}
}

func (r *replica) offLoop(step func() error) {
	r.host.running.Go(func() {
		if err := step(); err != nil {
			r.host.fail(err)
			return
		}
		r.post(r.continueRestore)
	})
}

// whenRestored runs f on the loop, as soon as the state machine is the loop's.
func (r *replica) whenRestored(f func()) {
	if r.restoring == nil {
		f()
		return
	}
	r.restoring.waiting = append(r.restoring.waiting, f)
}

func (r *replica) restore(index uint64) error {
	file, err := r.host.disk.snapshots(r.group).Open(index)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := r.cfg.Machine.Restore(file); err != nil {
		return fmt.Errorf("restore snapshot %d: %w", index, err)
	}
	return nil
}
