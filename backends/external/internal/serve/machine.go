package serve

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/external/internal/frame"
)

// machine stands in for the state machine, which is in the node.
type machine struct {
	server   *server
	applies  frame.Frame
	lastView uint64
	views    sync.Map // of *view, by id
}

func (m *machine) Apply(entries []backends.Entry) {
	for len(entries) > 0 {
		f := m.applies.Reset(frame.Apply)
		for ; len(entries) > 0 && len(f) < frame.Batch; entries = entries[1:] {
			f = f.Number(entries[0].Index).Bytes(entries[0].Data)
		}
		m.applies = f
		m.server.send(f)
	}
}

func (m *machine) Freeze() backends.View {
	m.lastView++
	v := &view{machine: m, id: m.lastView, chunks: make(chan []byte, 1)}
	m.views.Store(v.id, v)
	m.server.send(frame.New(frame.Freeze).Number(v.id))
	return v
}

func (m *machine) Restore(r io.Reader) error {
	piece := make([]byte, frame.MaxChunk)
	for {
		n, err := io.ReadFull(r, piece)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		if m.server.send(frame.New(frame.Restore).Bytes(piece[:n])); n == 0 {
			return nil
		}
	}
}

func (m *machine) deliver(id uint64, chunk []byte) {
	if v, open := m.views.Load(id); open {
		v.(*view).chunks <- bytes.Clone(chunk)
	}
}

type view struct {
	machine *machine
	id      uint64
	chunks  chan []byte
}

func (v *view) WriteTo(w io.Writer) (written int64, err error) {
	s := v.machine.server
	for {
		s.send(frame.New(frame.Pull).Number(v.id))
		select {
		case <-s.closed:
			return written, backends.ErrClosed
		case chunk := <-v.chunks:
			n, err := w.Write(chunk)
			if written += int64(n); err != nil || len(chunk) == 0 {
				return written, err
			}
		}
	}
}

func (v *view) Release() {
	v.machine.views.Delete(v.id)
	v.machine.server.send(frame.New(frame.Release).Number(v.id))
}
