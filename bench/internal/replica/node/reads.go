package node

import (
	"sync"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/eventloop"
)

// readChunk is how many bytes of replies are made under the machine's lock, so that long scans do not hold up applies.
const readChunk = 256 << 10

// readBatch is the reads of one group that wait for one barrier.
type readBatch struct {
	group *group
	reqs  []wire.Request
	from  []*conn // of each request
	keys  []byte
	done  func(error)

	out     []byte
	ends    []int // of each reply in out
	replies eventloop.Batch
}

var readBatches sync.Pool

func newReadBatch(g *group) *readBatch {
	b, ok := readBatches.Get().(*readBatch)
	if !ok {
		b = new(readBatch)
		b.done = b.answer
	}
	b.group, b.reqs, b.from, b.keys = g, b.reqs[:0], b.from[:0], b.keys[:0]
	return b
}

func (b *readBatch) add(c *conn, req *wire.Request) {
	b.keys = append(b.keys, req.Key...)
	b.reqs, b.from = append(b.reqs, *req), append(b.from, c)
	kept := &b.reqs[len(b.reqs)-1]
	kept.Key, kept.Value = b.keys[len(b.keys)-len(req.Key):], nil
}

// submit has the reads answered or refused.
func (b *readBatch) submit() {
	if b.group.servesReads() {
		b.group.backend.ReadBarrier(b.done)
	} else {
		b.answer(backends.ErrNotLeader)
	}
}

func (b *readBatch) answer(err error) {
	for next := 0; next < len(b.reqs); next += len(b.ends) {
		if b.out, b.ends = b.out[:0], b.ends[:0]; err != nil {
			b.refuse()
		} else {
			b.read(b.reqs[next:])
		}
		from, start := b.from[next:], 0
		for i, end := range b.ends {
			if i+1 == len(b.ends) || from[i+1] != from[i] {
				b.replies.Add(from[i].socket, b.out[start:end])
				start = end
			}
		}
	}
	b.group.node.send(&b.replies)
	readBatches.Put(b)
}

func (b *readBatch) refuse() {
	refusal := b.group.refusal(wire.NotLeader)
	if b.group.serves() {
		refusal.Status = wire.Busy
	}
	for i := range b.reqs {
		refusal.ID = b.reqs[i].ID
		b.out = wire.AppendReply(b.out, &refusal)
		b.ends = append(b.ends, len(b.out))
	}
}

// read answers the first of reqs, as many as make a chunk.
func (b *readBatch) read(reqs []wire.Request) {
	m, faults := &b.group.machine, &b.group.node.faults
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := 0; i < len(reqs) && len(b.out) < readChunk; i++ {
		if i%kv.WarmBatch == 0 {
			m.store.Warm(reqs[i:min(len(reqs), i+kv.WarmBatch)])
		}
		if m.stale == nil {
			b.out = m.store.Read(b.out, &reqs[i])
		} else if b.out = m.stale.Read(b.out, &reqs[i]); m.stale.Index() < m.store.Index() {
			faults.staleReads.Add(1)
		}
		b.ends = append(b.ends, len(b.out))
	}
}
