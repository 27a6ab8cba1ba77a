package kv

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"sync"

	"github.com/zeebo/blake3"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/replica/wire"
)

// View is the store as it was at one index. It may be used while the store goes on.
type View struct {
	index      uint64
	revision   uint64
	ordered    ordered
	sessions   sessions
	replaced   uint64
	sweep      sweep
	unattested bool
	release    func()
}

// Freeze returns a View. Until it is released, the store copies each record that it changes.
func (s *Store) Freeze() *View {
	views := s.views
	s.beginFreeze()
	views.Add(1)
	return &View{s.index, s.revision, s.ordered.freeze(), s.sessions.clone(), s.replaced, s.sweep, s.Unattested, sync.OnceFunc(func() { views.Add(-1) })}
}

// Release ends the use of the view.
func (v *View) Release() { v.release() }

// Index returns the position of the view's last command.
func (v *View) Index() uint64 { return v.index }

// Read appends the reply to a Get or a Scan.
func (v *View) Read(out []byte, req *wire.Request) []byte {
	if req.Op == backends.Scan {
		return scan(out, &v.ordered, v.revision, req)
	}
	return get(out, v.ordered.get(string(req.Key)), v.revision, req)
}

// Digest covers the keys and values, and nothing that depends on the backend.
func (v *View) Digest() string {
	hash := blake3.New()
	w := bufio.NewWriterSize(hash, v.bufferSize()/4) // a hash takes every write
	v.ordered.ascend("", v.ordered.len(), func(p pair) bool {
		head := binary.AppendUvarint(w.AvailableBuffer(), uint64(len(p.key)))
		_, _ = w.Write(append(binary.AppendUvarint(head, uint64(len(p.value))), p.key...))
		_, _ = w.Write(p.value)
		return true
	})
	_ = w.Flush()
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
