package dragonboat

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	db "github.com/lni/dragonboat/v3"
	"github.com/lni/dragonboat/v3/client"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/wake"
)

const (
	retryFullQueue  = 200 * time.Microsecond
	maxBacklogBytes = 256 << 20
	maxSpareBytes   = 4 << 20
)

// batch is the commands of one Propose. It keeps a copy of them, to offer them again if the library's queue was
// full, and to name those that the library drops.
type batch struct {
	data      []byte
	ends      []int
	requests  []*db.RequestState // one for each command submitted; nil if the library refused it with an error other than a full queue
	collected int                // requests whose result has been read
}

var spareBatches = sync.Pool{New: func() any { return new(batch) }}

func (b *batch) command(i int) []byte {
	if i == 0 {
		return b.data[:b.ends[0]]
	}
	return b.data[b.ends[i-1]:b.ends[i]]
}

type dropped struct {
	cmd     []byte
	certain bool
}

// proposer feeds the library and collects its results. Replies come from the state machine, so nobody waits for a
// result: each Propose reads those that are ready, which costs no goroutine and no wake-up.
type proposer struct {
	node    db.INodeUser
	session *client.Session
	limit   int

	// For writeLoop, which passes over most groups without taking their locks.
	inFlight atomic.Bool // some results have not been read
	stuck    atomic.Bool // there is a backlog, or a drop to report

	mu           sync.Mutex
	leading      bool
	batches      []*batch // oldest first
	submitted    int      // how many of batches the library has taken whole
	backlog      int      // commands that it has not taken yet
	backlogBytes int
	dropped      []dropped

	// A new leader submits one command at a time until one commits. Otherwise a leader that cannot commit would log the
	// whole backlog of retries. The library needs a round trip to undo each such entry, so after a few elections no
	// leader would last long enough to repair a follower's log, and the cluster would stay down.
	established, probing bool
}

func (b *backend) Propose(cmds [][]byte) (int, error) {
	p := &b.writes
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.leading || b.host.ctx.Err() != nil {
		return 0, b.leader.Refusal()
	}
	if len(cmds) == 0 {
		return 0, nil
	}
	p.collect() // first, so that the library's pool of requests is full again
	p.add(cmds)
	p.submit()
	refused := p.trim()
	p.inFlight.Store(true)
	if (p.backlog > 0 || len(p.dropped) > 0) && !p.stuck.Swap(true) {
		wake.Signal(b.host.writesStuck)
	}
	if refused > 0 {
		return len(cmds) - refused, backends.ErrBusy
	}
	return len(cmds), nil
}

func (p *proposer) add(cmds [][]byte) {
	b := spareBatches.Get().(*batch)
	for _, cmd := range cmds {
		b.data = append(b.data, cmd...)
		b.ends = append(b.ends, len(b.data))
	}
	p.batches = append(p.batches, b)
	p.backlog += len(cmds)
	p.backlogBytes += len(b.data)
}

// submit hands commands to the library, in order, until its queue is full.
func (p *proposer) submit() {
	for ; p.submitted < len(p.batches); p.submitted++ {
		b := p.batches[p.submitted]
		for len(b.requests) < len(b.ends) {
			if p.probing {
				return
			}
			cmd := b.command(len(b.requests))
			request, err := p.node.Propose(p.session, cmd, requestTimeout) // copies cmd
			if err != nil && errors.Is(err, db.ErrSystemBusy) {
				return
			}
			b.requests = append(b.requests, request)
			p.probing = !p.established && request != nil
			p.backlog--
			p.backlogBytes -= len(cmd)
		}
	}
}

// trim takes back the newest commands while the backlog is over its limits, and returns how many.
func (p *proposer) trim() (refused int) {
	last := len(p.batches) - 1
	b := p.batches[last]
	for len(b.ends) > len(b.requests) && (p.backlog > p.limit || p.backlogBytes > maxBacklogBytes) {
		p.backlog--
		p.backlogBytes -= len(b.command(len(b.ends) - 1))
		b.ends = b.ends[:len(b.ends)-1]
		refused++
	}
	if len(b.ends) == 0 {
		p.batches = p.batches[:last]
		b.recycle()
	}
	return refused
}

// collect reads the results that are ready, oldest first.
func (p *proposer) collect() {
	done := 0
	for done < len(p.batches) && p.collectBatch(p.batches[done]) && done < p.submitted {
		p.batches[done].recycle()
		done++
	}
	p.batches = slices.Delete(p.batches, 0, done)
	p.submitted -= done
}

func (p *proposer) collectBatch(b *batch) (whole bool) {
	for ; b.collected < len(b.requests); b.collected++ {
		request := b.requests[b.collected]
		if request == nil {
			p.dropped = append(p.dropped, dropped{bytes.Clone(b.command(b.collected)), true})
			continue
		}
		select {
		case result := <-request.AppliedC():
			p.established, p.probing = p.established || result.Completed(), false
			if !result.Completed() {
				certain := result.Dropped() || result.Rejected()
				p.dropped = append(p.dropped, dropped{bytes.Clone(b.command(b.collected)), certain})
			}
			request.Release()
		default:
			return false
		}
	}
	return true
}

func (b *batch) recycle() {
	if cap(b.data) <= maxSpareBytes {
		clear(b.requests)
		*b = batch{data: b.data[:0], ends: b.ends[:0], requests: b.requests[:0]}
		spareBatches.Put(b)
	}
}

// reset forgets what is in flight, as the contract allows at a change of leader.
func (p *proposer) reset(leading bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leading, p.established, p.probing = leading, false, false
	p.batches, p.dropped = nil, nil
	p.submitted, p.backlog, p.backlogBytes = 0, 0, 0
}

// poll collects results and submits the backlog, as Propose does. It is needed when no more proposals come.
func (p *proposer) poll() (lost []dropped, behind bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.collect()
	p.submit()
	lost, p.dropped = p.dropped, nil
	p.inFlight.Store(len(p.batches) > 0)
	p.stuck.Store(p.backlog > 0)
	return lost, p.backlog > 0
}

// writeLoop polls the groups that are stuck, and once a heartbeat all that have writes in flight. It reports drops from
// a goroutine of its own, since the caller of Propose may hold a lock.
func (h *host) writeLoop() {
	sweep := time.NewTicker(h.cfg.Heartbeat)
	defer sweep.Stop()
	retry := time.NewTimer(retryFullQueue)
	defer retry.Stop()
	for {
		all, behind := false, false
		select {
		case <-h.ctx.Done():
			return
		case <-h.writesStuck:
		case <-retry.C:
		case <-sweep.C:
			all = true
		}
		for _, b := range h.groups {
			if b.writes.stuck.Load() || all && b.writes.inFlight.Load() {
				behind = b.pollWrites() || behind
			}
		}
		if behind {
			retry.Reset(retryFullQueue)
		}
	}
}

func (b *backend) pollWrites() (behind bool) {
	b.leader.Lock()
	defer b.leader.Unlock()
	lost, behind := b.writes.poll()
	for _, d := range lost {
		b.cfg.Dropped(d.cmd, d.certain)
	}
	return behind
}
