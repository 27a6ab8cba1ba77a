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

type packetKind int

const (
	message packetKind = iota
	mergedHeartbeat
	wholeSnapshot
	brokenSnapshot
)

// packet says what some bytes on the network are.
type packet struct {
	kind  packetKind
	to    core.ID
	group int
	leads [maxGroups]uint64 // of a merged heartbeat, for the oracle: the terms that its sender led
}

// delivery is a packet on its way. It is reused with its bytes, so a core that keeps those is found out.
type delivery struct {
	packet
	from, receiver *process
	data           []byte
	lost           bool

	arrive, receive func() // its methods, made once
}

func (in *instance) send(m *core.Message) {
	in.oracle.checkSent(m)
	switch {
	case m.Type == core.MsgSnapshot:
		in.sendSnapshot(*m)
		return
	case m.Type == core.MsgVoteReply && !m.Reject:
		in.faultPoint(voted)
	case m.Type == core.MsgAppendReply && !m.Reject && m.Index > in.status.Commit:
		in.faultPoint(accepted)
	case m.Type == core.MsgReadIndex:
		in.faultPoint(askedForReadIndex)
	case m.Type == core.MsgVote && m.Transfer:
		in.reached[transfer] = true
	}
	in.transmit(packet{kind: message, to: m.To, group: in.group}, in.encoder.Encode(m)...)
}

// transmit delivers something never, once or many times, each after a delay of its
// own, to whichever process the other server has by then.
func (p *process) transmit(what packet, parts ...[]byte) {
	if !p.healed && p.chance(p.repeat) {
		p.transmit(what, parts...)
	}
	var d *delivery
	if n := len(p.spareDeliveries); n > 0 {
		d, p.spareDeliveries = p.spareDeliveries[n-1], p.spareDeliveries[:n-1]
	} else {
		d = &delivery{}
		d.arrive, d.receive = d.onArrival, d.onReceipt
	}
	d.packet, d.from, d.data, d.lost = what, p, d.data[:0], !p.healed && p.chance(p.loss)
	for _, part := range parts {
		d.data = append(d.data, part...)
	}
	p.after(p.transitTime(), d.arrive)
}

func (d *delivery) onArrival() {
	w := d.from.simulation
	d.receiver = w.cluster[d.to-1].process
	switch {
	case d.lost || d.receiver == nil || w.now < w.cutUntil[d.from.id][d.to]:
		if w.chance(0.1) { // a transport notices only some losses
			sender, to := d.from.instances[d.group], d.to
			sender.do(func() { sender.node.Unreachable(to) })
		}
		w.spareDeliveries = append(w.spareDeliveries, d)
	case d.kind == mergedHeartbeat:
		d.receiver.do(d.receive)
	default:
		d.receiver.instances[d.group].do(d.receive)
	}
}

func (d *delivery) onReceipt() {
	p, in := d.receiver, d.receiver.instances[d.group]
	var err error
	switch d.kind {
	case message:
		if err = core.Decode(d.data, &p.incoming); err == nil {
			in.receive(&p.incoming)
		}
	case mergedHeartbeat:
		err = p.receiveHeartbeat(d)
	default:
		in.receiveSnapshot(d.data, d.kind == brokenSnapshot)
	}
	if err != nil {
		violated(checkRunning, "server %d cannot decode a message from %d: %v", p.id, d.from.id, err)
	}
	p.spareDeliveries = append(p.spareDeliveries, d)
}

func (in *instance) receive(m *core.Message) {
	if in.tracing() {
		in.trace("%v <- %d %s", in, m.From, describe(m))
	}
	if m.Type == core.MsgAppend || m.Type == core.MsgSnapshot || m.Type == core.MsgVote {
		in.heardAt = in.now
	}
	in.node.Step(in.localTime(), m)
}

func (p *process) receiveHeartbeat(d *delivery) error {
	if p.tracing() {
		p.trace("%d <- %d merged heartbeat %x", p.id, d.from.id, d.data)
	}
	for group, in := range p.instances {
		if d.leads[group] == in.status.Term {
			in.heardAt = p.now
		}
	}
	return p.heartbeats.Receive(p.localTime(), d.from.id, d.data)
}

func (w *simulation) transitTime() time.Duration {
	if !w.healed && w.chance(w.longDelay) {
		return w.upTo(pick(w.rng, timeout/4, timeout, 6*timeout))
	}
	return w.upTo(w.latency)
}

// sendSnapshot sends the real file. The stream may break off, and the sender
// learns that it has ended at a time unrelated to its arrival.
func (in *instance) sendSnapshot(m core.Message) {
	var stream bytes.Buffer
	file, err := in.node.OpenSnapshot(m.Index)
	if err == nil {
		err = errors.Join(replica.SendSnapshot(&stream, &m, file), file.Close())
	} else if m.Index < in.node.Snapshot().Index {
		err = nil // a newer one replaced it while the message waited; nothing is sent
	}
	if err != nil {
		violated(checkRunning, "server %d cannot send snapshot %d: %v", in.id, m.Index, err)
	}
	kind := wholeSnapshot
	if stream.Len() == 0 || !in.healed && in.chance(in.loss) {
		kind = brokenSnapshot
		stream.Truncate(in.rng.IntN(max(stream.Len(), 1)))
	}
	in.later(in.transitTime()+in.upTo(in.syncTime), func() { in.node.SnapshotSent(&m) })
	in.transmit(packet{kind: kind, to: m.To, group: in.group}, stream.Bytes())
}

func (in *instance) receiveSnapshot(stream []byte, broken bool) {
	m, err := in.node.ReceiveSnapshot(bytes.NewReader(stream))
	if broken && err == nil {
		violated(checkApplies, "server %d accepted part of a snapshot", in.id)
	}
	if broken && !errors.Is(err, disk.ErrFailed) || in.failed(err) {
		return
	}
	in.faultPoint(received)
	in.later(in.upTo(in.syncTime), func() {
		before := in.node.Snapshot().Index
		in.receive(&m)
		in.reached[snapshotInstall] = in.reached[snapshotInstall] || in.node.Snapshot().Index > before
		in.failed(in.node.Prune(in.node.Snapshot().Index))
	})
}

func describe(m *core.Message) string {
	text := fmt.Sprintf("%s term=%d entry=%d/%d hint=%d commit=%d round=%d reject=%v idle=%v",
		m.Type, m.Term, m.Index, m.LogTerm, m.Hint, m.Commit, m.Round, m.Reject, m.Idle)
	for _, r := range m.Entries {
		text += fmt.Sprintf(" %d-%d/%d", r.First, r.Last(), r.Term)
	}
	return text
}
