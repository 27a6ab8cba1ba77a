package replica

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/internal/logstore"
)

// snapshotHeader comes before a snapshot's file on its stream. The file itself says what it is a snapshot of.
type snapshotHeader struct {
	Version        uint8
	From, To, Term uint64
}

const snapshotHeaderVersion = 1

func snapshotFromMeta(meta logstore.Meta) (core.Snapshot, error) {
	if meta.Index == 0 {
		return core.Snapshot{}, nil
	}
	members, err := core.DecodeMembership(meta.Config)
	if err != nil {
		return core.Snapshot{}, fmt.Errorf("configuration of snapshot %d: %w", meta.Index, err)
	}
	return core.Snapshot{Index: meta.Index, Term: meta.Term, Membership: members}, nil
}

// SaveSnapshot makes durable what write produces: the state that s describes.
func (r *Replica) SaveSnapshot(s core.Snapshot, write func(io.Writer) (int64, error)) error {
	_, err := r.log.Snapshots().Save(logstore.Meta{Index: s.Index, Term: s.Term, Config: s.Membership.Append(nil)}, write)
	return err
}

// OpenSnapshot opens a snapshot to restore or send. Do not release the lock between learning the index from the core
// and this call, or Prune may delete the file first.
func (r *Replica) OpenSnapshot(index uint64) (*logstore.Snapshot, error) {
	return r.log.Snapshots().Open(index)
}

// Prune deletes the snapshots before index, which must be one that the core has been told of.
func (r *Replica) Prune(index uint64) error { return r.log.Snapshots().Prune(index) }

// SendSnapshot writes a MsgSnapshot and its file to w, in chunks.
func SendSnapshot(w io.Writer, m *core.Message, file *logstore.Snapshot) error {
	if err := binary.Write(w, binary.LittleEndian, snapshotHeader{snapshotHeaderVersion, m.From, m.To, m.Term}); err != nil {
		return fmt.Errorf("send the header of snapshot %d: %w", m.Index, err)
	}
	return file.Send(w)
}

// ReceiveSnapshot makes durable what SendSnapshot wrote, and returns the message for Step. A snapshot holds only
// committed state, so recovery may use the file whether or not the core goes on to accept the message.
func (r *Replica) ReceiveSnapshot(stream io.Reader) (core.Message, error) {
	var o snapshotHeader
	if err := binary.Read(stream, binary.LittleEndian, &o); err != nil {
		return core.Message{}, fmt.Errorf("read a snapshot's header: %w", err)
	}
	if o.Version != snapshotHeaderVersion {
		return core.Message{}, fmt.Errorf("a snapshot's header: %w", core.ErrMalformed)
	}
	meta, _, err := r.log.Snapshots().Receive(stream)
	if err != nil {
		return core.Message{}, err
	}
	s, err := snapshotFromMeta(meta)
	return core.Message{
		Type: core.MsgSnapshot, From: o.From, To: o.To, Term: o.Term,
		Index: s.Index, LogTerm: s.Term, Membership: s.Membership,
	}, err
}
