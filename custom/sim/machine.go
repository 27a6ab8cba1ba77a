package sim

import (
	"bytes"
	"encoding/binary"
	"hash/crc64"
	"io"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/internal/logstore"
)

var sumTable = crc64.MakeTable(crc64.ECMA)

// machine is the replicated state: a digest of every command so far.
type machine struct{ index, sum uint64 }

func (m machine) apply(command []byte) machine {
	return machine{m.index + 1, crc64.Update(m.sum, sumTable, command)}
}

func (m machine) encode() []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, m.index), m.sum)
}

func (l *process) startApply() {
	work := l.node.NextApply()
	if work == nil {
		return
	}
	var file *logstore.Snapshot
	if work.Restore.Index != 0 {
		var err error
		if file, err = l.node.OpenSnapshot(work.Restore.Index); err != nil {
			violated(checkRunning, "server %d cannot restore: %v", l.id, err)
		}
	}
	l.later(l.workTime(l.applyTime), func() {
		if file != nil {
			l.restore(file)
		}
		for _, batch := range work.Entries {
			l.applyBatch(batch)
		}
		l.node.Applied()
		l.startSnapshot()
	})
}

func (l *process) restore(file *logstore.Snapshot) {
	defer file.Close()
	state, err := io.ReadAll(file)
	if err != nil {
		violated(checkRunning, "server %d cannot restore: %v", l.id, err)
	}
	want := l.oracle.committedAt(l.id, file.Index, file.Term).machine
	if !bytes.Equal(state, want.encode()) || want.index < l.machine.index {
		violated(checkApplies, "server %d, at entry %d, restored %x as the state at %d", l.id, l.machine.index, state, file.Index)
	}
	l.machine = want
}

func (l *process) applyBatch(batch core.EntryBatch) {
	for index, data := batch.First, batch.Data; index <= batch.Last(); index++ {
		var command []byte
		if command, data = core.NextEntry(data); batch.Kind != core.KindCommand {
			command = nil
		}
		e := l.oracle.committedAt(l.id, index, batch.Term)
		if l.machine = l.machine.apply(command); l.machine != e.machine {
			violated(checkApplies, "after entry %d, server %d has state %x and not %x", index, l.id, l.machine, e.machine)
		}
		if l.proposed[e] {
			delete(l.proposed, e)
			l.oracle.acknowledged = max(l.oracle.acknowledged, index)
			l.faultPoint(acknowledged)
		}
	}
}

// startSnapshot freezes the state now and saves it later, while applies go on.
func (l *process) startSnapshot() {
	if l.snapshotEvery == 0 || l.snapshotting || l.machine.index < l.node.Snapshot().Index+l.snapshotEvery {
		return
	}
	snapshot, ok := l.node.SnapshotAt()
	if !ok {
		return
	}
	frozen := bytes.NewReader(l.machine.encode())
	l.snapshotting = true
	l.later(l.workTime(4*l.syncTime), func() {
		if l.failed(l.node.SaveSnapshot(snapshot, frozen.WriteTo)) {
			return
		}
		l.later(l.upTo(l.syncTime), func() {
			l.trace("%d has saved snapshot %d", l.id, snapshot.Index)
			l.snapshotting = false
			l.node.SnapshotSaved(snapshot, l.keep)
			l.failed(l.node.Prune(l.node.Snapshot().Index))
		})
	})
}
