package backendtest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// padding ends every snapshot. It does not compress, and makes a snapshot take several chunks.
var padding = sync.OnceValue(func() []byte {
	b := make([]byte, 5<<19)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return b
})

// slowApply is long enough for a read index to come back from the leader meanwhile.
const slowApply = 10 * time.Millisecond

// machine is a state machine whose state is the list of all that it applied.
type machine struct {
	node   backends.NodeID
	ledger *ledger

	busy     atomic.Bool
	slow     atomic.Bool // each Apply takes slowApply
	restores atomic.Int64
	views    atomic.Int64 // frozen and not yet released
	writing  gate         // passed by every View.WriteTo

	mu    sync.Mutex
	state []record
}

func (m *machine) enter(method string) (leave func()) {
	if m.busy.Swap(true) {
		m.ledger.failf("node %d called %s while another method of the state machine ran", m.node, method)
	}
	return func() { m.busy.Store(false) }
}

func (m *machine) records() []record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

func (m *machine) Apply(entries []backends.Entry) {
	defer m.enter("Apply")()
	if m.slow.Load() {
		time.Sleep(slowApply)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range entries {
		c, ok := decodeCommand(e.Data)
		if !ok {
			m.ledger.failf("node %d applied %d bytes at index %d that nobody proposed", m.node, len(e.Data), e.Index)
			continue
		}
		r := record{e.Index, c}
		m.ledger.applied(m.node, len(m.state), r)
		m.state = append(m.state, r)
	}
}

func (m *machine) Freeze() backends.View {
	defer m.enter("Freeze")()
	m.views.Add(1)
	return &view{machine: m, state: m.records()}
}

func (m *machine) Restore(r io.Reader) error {
	defer m.enter("Restore")()
	data, err := io.ReadAll(r)
	if err != nil {
		return fmt.Errorf("reading a snapshot: %w", err)
	}
	data, ok := bytes.CutSuffix(data, padding())
	state := make([]record, len(data)/binary.Size(record{}))
	if n, err := binary.Decode(data, binary.LittleEndian, state); !ok || err != nil || n != len(data) {
		m.ledger.failf("node %d was restored from bytes that no view wrote", m.node)
		return errors.New("damaged snapshot")
	}
	for i, r := range state {
		m.ledger.applied(m.node, i, r)
	}
	m.restores.Add(1)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = state
	return nil
}

type view struct {
	machine  *machine
	state    []record
	released atomic.Bool
}

func (v *view) WriteTo(w io.Writer) (int64, error) {
	v.machine.writing.pass()
	if v.released.Load() {
		v.machine.ledger.failf("node %d wrote a view after releasing it", v.machine.node)
	}
	data, err := binary.Append(nil, binary.LittleEndian, v.state)
	if err != nil {
		return 0, err
	}
	n, err := w.Write(append(data, padding()...))
	return int64(n), err
}

func (v *view) Release() {
	if v.released.Swap(true) {
		v.machine.ledger.failf("node %d released a view twice", v.machine.node)
		return
	}
	v.machine.views.Add(-1)
}

// gate holds its callers while it is shut. The zero gate is open.
type gate struct {
	arrivals atomic.Int64
	opened   atomic.Pointer[chan struct{}]
}

func (g *gate) shut() {
	ch := make(chan struct{})
	g.opened.CompareAndSwap(nil, &ch)
}

func (g *gate) open() {
	if ch := g.opened.Swap(nil); ch != nil {
		close(*ch)
	}
}

func (g *gate) pass() {
	g.arrivals.Add(1)
	if ch := g.opened.Load(); ch != nil {
		<-*ch
	}
}
