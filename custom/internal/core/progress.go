package core

import (
	"slices"
	"time"
)

type progressState uint8

const (
	stateReplicate progressState = iota // entries are sent without waiting for replies
	stateProbe                          // empty appends look for the point where the logs agree
	stateSnapshot                       // the driver is sending a snapshot
)

// progress is the leader's view of one follower.
type progress struct {
	id          ID
	state       progressState
	match, next uint64 // synced there up to match; sent up to before next

	inflight      []inflightAppend
	inflightBytes int

	lastContact time.Duration
	unreachable bool
	round       uint64
	commitSent  uint64
	idle        bool // its last reply said so
	reads       []receivedRequest
	catchUp     catchUp

	needsReply bool // an append that asks for an answer is due
	noticeDue  bool

	// retainUntil is the size of the log at which this follower stops holding compaction back; 0 if it is not.
	retainUntil int64
}

// inflightAppend is an append that has not been acknowledged.
type inflightAppend struct {
	last  uint64
	bytes int
}

func (n *Node) progress(id ID) *progress {
	for _, p := range n.lead.followers {
		if p.id == id {
			return p
		}
	}
	return nil
}

func (p *progress) become(state progressState, next uint64) {
	p.state, p.next = state, next
	p.inflight, p.inflightBytes = p.inflight[:0], 0
}

// accept takes a reply that agrees up to `agreed` and is synced up to `synced`, and reports whether match moved.
func (p *progress) accept(synced, agreed uint64) bool {
	if agreed >= p.next || agreed == p.next-1 && p.state != stateReplicate {
		p.become(stateReplicate, agreed+1)
	}
	if synced <= p.match {
		return false
	}
	p.match = synced
	done := 0
	for ; done < len(p.inflight) && p.inflight[done].last <= synced; done++ {
		p.inflightBytes -= p.inflight[done].bytes
	}
	p.inflight = slices.Delete(p.inflight, 0, done)
	return true
}

// handleRejection steps back to the last entry at which the logs may agree (§3.5).
func (n *Node) handleRejection(p *progress, m *Message) {
	// A follower can lose its last batch to a bad disk block after it has acknowledged it. If the rejection is only a
	// late one, forgetting the match costs a probe and does no harm.
	if m.Index == p.match && m.Index == p.next-1 && p.match > 0 {
		n.explain("probing follower", "server %d lacks entry %d, which it had acknowledged", p.id, m.Index)
		p.match = 0
	}
	stale := m.Index <= p.match || p.state == stateProbe && m.Index != p.next-1
	switch {
	case stale || p.state == stateSnapshot:
	case m.Index == n.log.base || m.Hint < n.log.base && p.match < n.log.base:
		n.sendSnapshot(p)
	default:
		n.explain("probing follower", "server %d does not have entry %d, and may agree up to %d", p.id, m.Index, m.Hint)
		p.become(stateProbe, max(n.log.lastAtMost(min(m.Hint, m.Index-1), m.LogTerm), p.match)+1)
		p.needsReply = true
	}
}

// replicate sends what the follower's window allows (§10.2.2), and an empty append if one is due and no other went.
func (n *Node) replicate(p *progress) {
	if p.next <= n.log.base && p.state != stateSnapshot {
		// A snapshot goes only in answer to a rejection, which shows that the follower is there to take it.
		p.become(stateProbe, n.log.base+1)
		p.needsReply = true
	}
	for p.state == stateReplicate && p.next <= n.log.last &&
		len(p.inflight) < n.cfg.MaxInflight && p.inflightBytes < n.cfg.MaxInflightBytes {
		if !n.sendEntries(p) {
			break
		}
	}
	if p.needsReply || p.noticeDue && p.state == stateReplicate && p.commitSent < n.commit {
		n.sendAppend(p, max(p.next-1, n.log.base), nil)
	}
	p.noticeDue = false
}

// sendEntries reports whether it sent any; they may still have to be read from disk.
func (n *Node) sendEntries(p *progress) bool {
	start := len(n.batches)
	var err error
	if n.batches, err = n.log.read(n.batches, p.next, n.log.last, n.cfg.MaxAppendBytes); err != nil {
		n.fail(err)
	}
	batches := n.batches[start:]
	if len(batches) == 0 {
		return false
	}
	f := inflightAppend{last: batches[len(batches)-1].Last()}
	for _, r := range batches {
		f.bytes += len(r.Data)
	}
	n.sendAppend(p, p.next-1, batches)
	n.counters.EntryBytesSent += uint64(f.bytes)
	p.next, p.inflight, p.inflightBytes = f.last+1, append(p.inflight, f), p.inflightBytes+f.bytes
	return true
}

// sendAppend always names the entry last sent, so even a heartbeat uncovers a lost append and has it sent again (§3.7).
func (n *Node) sendAppend(p *progress, previous uint64, batches []EntryBatch) {
	n.send(Message{
		Type: MsgAppend, To: p.id, Index: previous, LogTerm: n.log.term(previous), Entries: batches,
		Commit: n.commit, Round: n.round, NeedsReply: p.needsReply, Idle: n.lead.quiet,
	})
	p.needsReply, p.commitSent = false, n.commit
}

// Unreachable says that messages to a server were lost. The leader stops sending it entries until it answers again.
func (n *Node) Unreachable(id ID) {
	if p := n.progress(id); p != nil {
		p.unreachable = true
		if p.state == stateReplicate {
			p.become(stateProbe, p.next)
		}
	}
}
