package sim

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/custom/internal/replica"
	"github.com/raftbench/raftbench/internal/disk"
)

func (l *process) send(m *core.Message) {
	l.oracle.checkSent(m)
	switch {
	case m.Type == core.MsgSnapshot:
		l.sendSnapshot(*m)
		return
	case m.Type == core.MsgVoteReply && !m.Reject:
		l.faultPoint(voted)
	case m.Type == core.MsgAppendReply && !m.Reject && m.Index > l.status.Commit:
		l.faultPoint(accepted)
	case m.Type == core.MsgVote && m.Transfer:
		l.reached[transfer] = true
	}
	frame := bytes.Join(l.encoder.Encode(m), nil)
	l.transmit(m.To, func(to *process) {
		var m core.Message
		if err := core.Decode(frame, &m); err != nil {
			violated(checkRunning, "server %d cannot decode a message from %d: %v", to.id, l.id, err)
		}
		to.receive(&m)
	})
}

func (l *process) receive(m *core.Message) {
	if l.tracing() {
		l.trace("%d <- %d %s", l.id, m.From, describe(m))
	}
	l.node.Step(l.localTime(), m)
}

// transmit delivers something never, once or many times, each after a delay of its
// own, to whichever process the other server has by then.
func (l *process) transmit(id core.ID, deliver func(to *process)) {
	if !l.healed && l.chance(l.repeat) {
		l.transmit(id, deliver)
	}
	lost := !l.healed && l.chance(l.loss)
	l.after(l.transitTime(), func() {
		switch to := l.cluster[id-1].process; {
		case !lost && to != nil && l.now >= l.cutUntil[l.id][id]:
			to.do(func() { deliver(to) })
		case l.chance(0.1): // a transport notices only some losses
			l.do(func() { l.node.Unreachable(id) })
		}
	})
}

func (w *simulation) transitTime() time.Duration {
	if !w.healed && w.chance(w.longDelay) {
		return w.upTo(pick(w.rng, timeout/4, timeout, 6*timeout))
	}
	return w.upTo(w.latency)
}

// sendSnapshot sends the real file. The stream may break off, and the sender
// learns that it has ended at a time unrelated to its arrival.
func (l *process) sendSnapshot(m core.Message) {
	var stream bytes.Buffer
	file, err := l.node.OpenSnapshot(m.Index)
	if err == nil {
		err = errors.Join(replica.SendSnapshot(&stream, &m, file), file.Close())
	} else if m.Index < l.node.Snapshot().Index {
		err = nil // a newer one replaced it while the message waited; nothing is sent
	}
	if err != nil {
		violated(checkRunning, "server %d cannot send snapshot %d: %v", l.id, m.Index, err)
	}
	broken := stream.Len() == 0 || !l.healed && l.chance(l.loss)
	if broken {
		stream.Truncate(l.rng.IntN(max(stream.Len(), 1)))
	}
	l.later(l.transitTime()+l.upTo(l.syncTime), func() { l.node.SnapshotSent(&m) })
	l.transmit(m.To, func(to *process) { to.receiveSnapshot(stream.Bytes(), broken) })
}

func (l *process) receiveSnapshot(stream []byte, broken bool) {
	m, err := l.node.ReceiveSnapshot(bytes.NewReader(stream))
	if broken && err == nil {
		violated(checkApplies, "server %d accepted part of a snapshot", l.id)
	}
	if broken && !errors.Is(err, disk.ErrFailed) || l.failed(err) {
		return
	}
	l.faultPoint(received)
	l.later(l.upTo(l.syncTime), func() {
		before := l.node.Snapshot().Index
		l.receive(&m)
		l.reached[snapshotInstall] = l.reached[snapshotInstall] || l.node.Snapshot().Index > before
		l.failed(l.node.Prune(l.node.Snapshot().Index))
	})
}

func describe(m *core.Message) string {
	text := fmt.Sprintf("%s term=%d entry=%d/%d hint=%d commit=%d round=%d reject=%v",
		m.Type, m.Term, m.Index, m.LogTerm, m.Hint, m.Commit, m.Round, m.Reject)
	for _, r := range m.Entries {
		text += fmt.Sprintf(" %d-%d/%d", r.First, r.Last(), r.Term)
	}
	return text
}
