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

func (in *instance) startApply() {
	work := in.node.NextApply()
	if work == nil {
		return
	}
	var file *logstore.Snapshot
	if work.Restore.Index != 0 {
		var err error
		if file, err = in.node.OpenSnapshot(work.Restore.Index); err != nil {
			violated(checkRunning, "server %d cannot restore: %v", in.id, err)
		}
	}
	in.later(in.workTime(in.applyTime), func() {
		if file != nil {
			in.restore(file)
		}
		for _, batch := range work.Entries {
			in.applyBatch(batch)
		}
		in.node.Applied()
		in.startSnapshot()
	})
}

func (in *instance) restore(file *logstore.Snapshot) {
	defer file.Close()
	state, err := io.ReadAll(file)
	if err != nil {
		violated(checkRunning, "server %d cannot restore: %v", in.id, err)
	}
	want := in.oracle.committedAt(in.id, file.Index, file.Term).machine
	if !bytes.Equal(state, want.encode()) || want.index < in.machine.index {
		violated(checkApplies, "server %d, at entry %d, restored %x as the state at %d", in.id, in.machine.index, state, file.Index)
	}
	in.machine = want
}

func (in *instance) applyBatch(batch core.EntryBatch) {
	for index, data := batch.First, batch.Data; index <= batch.Last(); index++ {
		var command []byte
		if command, data = core.NextEntry(data); batch.Kind != core.KindCommand {
			command = nil
		}
		e := in.oracle.committedAt(in.id, index, batch.Term)
		if in.machine = in.machine.apply(command); in.machine != e.machine {
			violated(checkApplies, "after entry %d, server %d has state %x and not %x", index, in.id, in.machine, e.machine)
		}
		if in.proposed[e] {
			delete(in.proposed, e)
			in.oracle.acknowledged = max(in.oracle.acknowledged, index)
			in.faultPoint(acknowledged)
		}
	}
}

// startSnapshot freezes the state now and saves it later, while applies go on.
func (in *instance) startSnapshot() {
	every := in.snapshotEvery
	if in.group > 0 && in.group == in.groups-1 {
		every *= 5 // the quiet group, whose few entries are to stay in the shared log for long
	}
	if every == 0 || in.snapshotting || in.machine.index < in.node.Snapshot().Index+every {
		return
	}
	snapshot, ok := in.node.SnapshotAt()
	if !ok {
		return
	}
	frozen := bytes.NewReader(in.machine.encode())
	in.snapshotting = true
	in.later(in.workTime(4*in.syncTime), func() {
		if in.failed(in.node.SaveSnapshot(snapshot, frozen.WriteTo)) {
			return
		}
		in.later(in.upTo(in.syncTime), func() {
			in.trace("%v has saved snapshot %d", in, snapshot.Index)
			in.snapshotting = false
			in.node.SnapshotSaved(snapshot, in.keep)
			in.failed(in.node.Prune(in.node.Snapshot().Index))
		})
	})
}
