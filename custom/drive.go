package custom

import (
	"slices"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/internal/transport"
	"github.com/raftbench/raftbench/internal/wake"
)

// network is the Node's side of the network.
type network struct {
	transport     *transport.Transport
	members       core.Membership // whose addresses the transport has
	encoder       core.Encoder
	incoming      core.Message
	snapshotSends map[uint64]func() // cancels the snapshot on its way to each follower
}

// processOutputs sends, writes and applies what the core asks for after an input. The caller holds the lock.
func (n *Node) processOutputs(now time.Duration) {
	n.flush(now)
	n.startWrite()
	n.signalApplier()
}

// flush is processOutputs without starting a write or an apply, for a caller that does that itself.
func (n *Node) flush(now time.Duration) {
	if n.err != nil {
		return
	}
	if len(n.waiters) > 0 {
		n.checkWaiters()
	}
	status := n.raft.Status()
	if !slices.Equal(status.Membership, n.network.members) {
		n.network.members = status.Membership
		for _, m := range n.raft.Peers() {
			n.network.transport.SetPeer(m.ID, m.Address)
		}
	}
	n.noteLeader(leadership{status.Leader, status.Term})
	n.send(n.raft.Messages(now))
	if n.raft.HasDecisions() {
		wake.Signal(n.wakeReporter)
	}
	if err := n.raft.Err(); err != nil {
		n.fail(err)
		return
	}
	n.startFetch()
	// A follower's deadline moves later with every append. The timer is left to fire early, which is cheaper.
	if deadline := n.raft.Deadline(); deadline < n.timerAt {
		n.timerAt = deadline
		n.timer.Reset(deadline - now)
	}
}

func (n *Node) send(messages []core.Message) {
	for i := range messages {
		m := &messages[i]
		if m.Type == core.MsgSnapshot {
			n.sendSnapshot(*m)
		} else if !n.network.transport.Send(m.To, n.network.encoder.Encode(m)...) {
			n.raft.Unreachable(m.To)
		}
	}
}

// receive runs on a connection's reader, and afterReceive follows it.
func (n *Node) receive(from uint64, frames [][]byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.err != nil {
		return
	}
	now, m := n.now(), &n.network.incoming
	for _, frame := range frames {
		// A snapshot's message is good only after its file, which comes on a stream.
		if err := core.Decode(frame, m); err != nil || m.From != from || m.Type == core.MsgSnapshot {
			n.cfg.Log.Warn("dropped a malformed message", "from", from, "bytes", len(frame))
			continue
		}
		if m.Type == core.MsgAppend {
			n.writer.noteAppend(m, now)
		} else if m.Type == core.MsgReadIndexReply { // this server's own reads must not wait for syncs either
			n.writer.readsEnd = now + readQuietTime
		}
		n.raft.Step(now, m)
	}
	n.flush(now)
}

// afterReceive saves hand-offs by writing and applying on the connection's reader. If either blocks, the transport goes
// on reading on another goroutine, so heartbeats are still answered.
func (n *Node) afterReceive() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if w := n.nextWrite(); w != nil && n.mayWriteInline(w) {
		n.writeInline(w)
	} else if w != nil {
		n.writer.writes <- w
	}
	if n.hasApplyWork() && !n.raft.WantsRestore() {
		n.applyTurn()
	}
	n.signalApplier()
}

func (n *Node) unreachable(id uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.raft.Unreachable(id)
}

func (n *Node) tick() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.err != nil {
		return
	}
	now := n.now()
	n.timerAt = never
	n.raft.Tick(now)
	n.processOutputs(now)
}

func (n *Node) startFetch() {
	if f := n.raft.NextFetch(); f != nil {
		n.fetches <- f // never waits: one is outstanding at most
	}
}

// fetchLoop reads old entries back for whoever lags, so that nobody holds the lock while the disk seeks.
func (n *Node) fetchLoop() {
	for idle := (<-chan time.Time)(nil); ; {
		select {
		case f := <-n.fetches:
			n.raft.Load(f)
			n.mu.Lock()
			if err := n.raft.Fetched(f); err != nil {
				n.fail(err)
			}
			n.processOutputs(n.now())
			n.mu.Unlock()
			idle = time.After(time.Second)
		case <-idle:
			n.mu.Lock()
			n.raft.ForgetFetched()
			n.mu.Unlock()
		case <-n.ctx.Done():
			return
		}
	}
}
