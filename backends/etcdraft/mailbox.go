package etcdraft

import (
	"fmt"
	"sync"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/backends"
)

const (
	maxQueuedBytes = 64 << 20
	maxQueuedReads = 1 << 20
)

// mailbox holds the requests that came since the loop's last turn.
type mailbox struct {
	mu          sync.Mutex
	refusal     error // why commands are refused now
	readRefusal error // why reads are refused now
	asked       bool  // the worker has been told that there are requests
	commands    commands
	reads       []func(error)
}

// commands lie end to end in one buffer.
type commands struct {
	data []byte
	ends []int
}

func (m *mailbox) refuse(why error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refusal = why
}

func (m *mailbox) refuseReads(why error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.readRefusal = why
}

// askWorker has the worker visit the replica in its next turn. The caller holds the mailbox's lock.
func (r *replica) askWorker() {
	if !r.mailbox.asked {
		r.mailbox.asked = true
		r.worker.ask(r)
	}
}

func (r *replica) Propose(cmds [][]byte) (accepted int, err error) {
	defer r.worker.signal()
	return r.enqueue(cmds)
}

// enqueue is Propose without waking the worker.
func (r *replica) enqueue(cmds [][]byte) (accepted int, err error) {
	m := &r.mailbox
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refusal != nil {
		return 0, m.refusal
	}
	r.askWorker()
	q := &m.commands
	for i, cmd := range cmds {
		if len(cmd) > maxMessageBytes {
			return i, fmt.Errorf("a command of %d bytes is over the limit of %d", len(cmd), maxMessageBytes)
		}
		if len(q.data) >= maxQueuedBytes {
			return i, backends.ErrBusy
		}
		q.data = append(q.data, cmd...)
		q.ends = append(q.ends, len(q.data))
	}
	return len(cmds), nil
}

// propose hands every queued command to the library in one message. The buffers can be reused, since the library
// copies each entry that it is offered.
func (r *replica) propose() {
	m, queued := &r.mailbox, &r.proposing
	m.mu.Lock()
	*queued, m.commands = m.commands, commands{queued.data[:0], queued.ends[:0]}
	m.asked = false
	m.mu.Unlock()
	n := len(queued.ends)
	if n == 0 {
		return
	}
	for len(r.worker.entries) < n {
		r.worker.entries = append(r.worker.entries, new(pb.Entry))
	}
	entries, start := r.worker.entries[:n], 0
	for i, end := range queued.ends {
		entries[i].Data, start = queued.data[start:end], end
	}
	if r.node.Step(&pb.Message{Type: pb.MsgProp.Enum(), From: new(uint64(r.cfg.ID)), Entries: entries}) != nil {
		for _, e := range entries {
			r.cfg.Dropped(e.Data, true)
		}
	}
}
