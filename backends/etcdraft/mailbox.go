package etcdraft

import (
	"fmt"
	"sync"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/wake"
)

const (
	maxQueuedBytes = 64 << 20
	maxQueuedReads = 1 << 20
)

// mailbox holds the requests that came since the loop's last turn.
type mailbox struct {
	wake chan struct{}

	mu       sync.Mutex
	refusal  error // why commands are refused now; ErrBusy still lets reads in
	commands commands
	reads    []func(error)
}

// commands lie end to end in one buffer.
type commands struct {
	data []byte
	ends []int
}

func (m *mailbox) signal() { wake.Signal(m.wake) }

func (m *mailbox) refuse(why error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refusal = why
}

func (r *replica) Propose(cmds [][]byte) (accepted int, err error) {
	m := &r.mailbox
	defer m.signal()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refusal != nil {
		return 0, m.refusal
	}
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

// proposals is the loop's working memory for propose. It can be reused, since the library copies each entry
// that it is offered.
type proposals struct {
	commands commands
	entries  []*pb.Entry
}

// propose hands every queued command to the library in one message.
func (r *replica) propose() {
	p := &r.proposals
	r.mailbox.mu.Lock()
	p.commands, r.mailbox.commands = r.mailbox.commands, commands{p.commands.data[:0], p.commands.ends[:0]}
	r.mailbox.mu.Unlock()
	n := len(p.commands.ends)
	if n == 0 {
		return
	}
	for len(p.entries) < n {
		p.entries = append(p.entries, new(pb.Entry))
	}
	start := 0
	for i, end := range p.commands.ends {
		p.entries[i].Data, start = p.commands.data[start:end], end
	}
	if r.node.Step(&pb.Message{Type: pb.MsgProp.Enum(), From: new(uint64(r.cfg.ID)), Entries: p.entries[:n]}) != nil {
		for _, e := range p.entries[:n] {
			r.cfg.Dropped(e.Data, true)
		}
	}
}
