package custom

import (
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/custom/internal/replica"
	"github.com/raftbench/raftbench/internal/transport"
)

// network is the Node's side of the network.
type network struct {
	transport     *transport.Transport
	members       core.Membership   // whose addresses the transport has
	snapshotSends map[uint64]func() // cancels the snapshot on its way to each follower
}

// processOutputs sends, writes and applies what the core asks for after an input. The caller holds the lock.
func (n *Node) processOutputs(now time.Duration) {
	n.flush(now)
	n.driver.startWork()
}

// flush is processOutputs without starting a write or an apply, for a caller that does that itself.
func (n *Node) flush(now time.Duration) {
	if n.err != nil {
		return
	}
	if len(n.waiters) > 0 {
		n.checkWaiters()
	}
	now = n.advance(now)
	status := n.raft.Status()
	if !isSameSlice(status.Membership, n.network.members) {
		n.network.members = status.Membership
		for _, m := range n.raft.Peers() {
			n.network.transport.SetPeer(m.ID, m.Address)
		}
	}
	n.noteLeader(leadership{status.Leader, status.Term})
	n.sendAll(n.raft.Messages(now))
	if n.raft.HasDecisions() {
		n.driver.startReport()
	}
	if err := n.raft.Err(); err != nil {
		n.fail(err)
		return
	}
	n.fetchIfWanted()
	// A follower's deadline moves later with every append. The timer is left to fire early, which is cheaper.
	if deadline := n.raft.Deadline(); deadline < n.timerAt {
		n.timerAt = deadline
		n.driver.setTimer(deadline, now)
	}
}

// isSameSlice spares each input a comparison of addresses. The core never changes a configuration in place.
func isSameSlice(a, b core.Membership) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0])
}

func (n *Node) sendAll(messages []core.Message) {
	for i := range messages {
		m := &messages[i]
		if m.Type == core.MsgSnapshot {
			n.sendSnapshot(*m)
		} else {
			n.driver.send(m)
		}
	}
}

// nextWrite returns what waits for the disk, or nil. The caller holds the lock.
func (n *Node) nextWrite() *core.Write {
	if n.err != nil {
		return nil
	}
	return n.raft.NextWrite()
}

func entryBytes(batches []core.EntryBatch) (bytes int) {
	for _, batch := range batches {
		bytes += len(batch.Data)
	}
	return bytes
}

// decode reads a peer's message, and reports whether it is good. A snapshot's message is good only after its file,
// which comes on a stream.
func decode(frame []byte, from uint64, m *core.Message) bool {
	return core.Decode(frame, m) == nil && m.From == from && m.Type != core.MsgSnapshot
}

// tick runs the core's timers. The caller holds the lock, and passes on the outputs.
func (n *Node) tick(now time.Duration) {
	if n.err == nil {
		n.timerAt = never
		n.raft.Tick(now)
	}
}

func (n *Node) fetchIfWanted() {
	if f := n.raft.NextFetch(); f != nil {
		n.driver.startFetch(f)
	}
}

// fetchedLife is how long entries that were read back are kept after a Node's last fetch.
const fetchedLife = time.Second

// fetch reads old entries back for whoever lags. It takes the lock only afterwards, so that nobody waits while the
// disk seeks.
func (n *Node) fetch(f *replica.Fetch) {
	n.raft.Load(f)
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.raft.Fetched(f); err != nil {
		n.fail(err)
	}
	n.processOutputs(n.now())
}

func (n *Node) forgetFetched() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.raft.ForgetFetched()
}
