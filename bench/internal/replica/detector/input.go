package detector

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/kv"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// checkpoint is a state in the snapshot format, which is checksummed. It shares no bytes with the store.
type checkpoint struct {
	index uint64
	state []byte // nil if there is none
}

func save(v *kv.View, index uint64) checkpoint {
	var b bytes.Buffer
	_, _ = v.Save(&b, 0) // a buffer takes every write
	return checkpoint{index, b.Bytes()}
}

const (
	inputLimit = 256 << 20 // of all groups together
	firstChunk = 4 << 10   // chunks grow from this size, so that a quiet group holds little
	chunkSize  = 256 << 10
	entryHead  = 8 + 4 // index and length
)

// input is the article's input buffer: every log entry after the index `from`. Past its limit, it drops the oldest.
type input struct {
	limit, size int
	from        uint64
	chunks      []chunk
}

// chunk's bytes are only ever appended to, so a copy of it may be read while the buffer grows.
type chunk struct {
	last uint64
	data []byte
}

func (in *input) add(e backends.Entry) {
	need := entryHead + len(e.Data)
	if n := len(in.chunks); n == 0 || cap(in.chunks[n-1].data)-len(in.chunks[n-1].data) < need {
		size := max(need, min(max(in.size, firstChunk), chunkSize))
		for in.size+size > in.limit && len(in.chunks) > 0 {
			in.forget(in.chunks[0].last)
		}
		in.chunks, in.size = append(in.chunks, chunk{data: make([]byte, 0, size)}), in.size+size
	}
	c, le := &in.chunks[len(in.chunks)-1], binary.LittleEndian
	c.last, c.data = e.Index, append(le.AppendUint32(le.AppendUint64(c.data, e.Index), uint32(len(e.Data))), e.Data...)
}

// forget drops the chunks that hold nothing after index.
func (in *input) forget(index uint64) {
	for len(in.chunks) > 0 && in.chunks[0].last <= index {
		in.from, in.size = in.chunks[0].last, in.size-cap(in.chunks[0].data)
		in.chunks[0] = chunk{}
		in.chunks = in.chunks[1:]
	}
}

// after returns the chunks with the entries after index, or false if some of those were dropped.
func (in *input) after(index uint64) ([]chunk, bool) {
	return slices.DeleteFunc(slices.Clone(in.chunks), func(c chunk) bool { return c.last <= index }), in.from <= index
}

// replay applies the entries that the store lacks. Nobody is answered, and no audit is started.
func replay(store *kv.Store, chunks []chunk) error {
	var cmds [][]byte
	for _, c := range chunks {
		for rest := c.data; len(rest) > 0; {
			index, end := binary.LittleEndian.Uint64(rest), entryHead+int(binary.LittleEndian.Uint32(rest[8:]))
			data := rest[entryHead:end]
			if rest = rest[end:]; index <= store.Position() {
				continue
			}
			var err error
			if cmds, err = wire.Unpack(cmds[:0], data); err != nil {
				return err
			}
			for _, cmd := range cmds {
				if err := replayCommand(store, index, cmd); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func replayCommand(store *kv.Store, index uint64, cmd []byte) error {
	var req wire.Request
	if err := req.Decode(cmd); err != nil {
		return err
	}
	if req.Op != wire.Mark {
		store.Apply(index, &req, new(wire.Reply))
		return nil
	}
	m, err := decodeMarker(index, req.Value)
	if err == nil {
		store.Mark(index, m.Part, m.Parts)
	}
	return err
}

// Record keeps entries that are about to be applied, if the replica is to recover. The replica is locked.
func (g *Group) Record(entries []backends.Entry) {
	if g.node.cfg.Recover {
		for _, e := range entries {
			g.input.add(e)
		}
	}
}

// Restored says that the backend has loaded a snapshot. The replica is locked.
func (g *Group) Restored() {
	g.generation++
	g.settled = false
	g.checkpoint, g.candidate = checkpoint{}, checkpoint{}
	g.input = input{limit: g.input.limit, from: g.replica.Store().Position()}
}
