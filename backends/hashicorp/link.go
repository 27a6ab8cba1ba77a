package hashicorp

import (
	"bufio"
	"context"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// route names one of a mux's connections to a peer.
type route struct {
	to      raft.ServerAddress
	entries bool
}

// link is one dialled connection, and the calls that wait on it. When it breaks they all fail, and the next call dials anew.
type link struct {
	requests *outbox

	mu       sync.Mutex
	lastCall uint32
	calls    map[uint32]call
	err      error
}

// call is a request that awaits its reply. done is called once, and must not block.
type call struct {
	response message
	done     func(error)
}

// send does not wait, even for the connection to be made.
func (m *mux) send(r route, h frameHeader, request message, c call) {
	l := m.linkFor(r)
	l.mu.Lock()
	err := l.err
	if err == nil {
		l.lastCall++
		h.call, l.calls[l.lastCall] = l.lastCall, c
	}
	l.mu.Unlock()
	if err != nil {
		c.done(err)
		return
	}
	l.requests.add(func(b []byte) []byte { return appendFrame(b, h, request) })
}

func (m *mux) linkFor(r route) *link {
	m.mu.RLock()
	l := m.links[r]
	m.mu.RUnlock()
	if l != nil {
		return l
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.links[r] == nil {
		l := &link{requests: newOutbox(), calls: map[uint32]call{}}
		m.links[r] = l
		go func() {
			err := l.run(m.stream, r.to)
			m.mu.Lock()
			delete(m.links, r)
			m.mu.Unlock()
			l.fail(err)
		}()
	}
	return m.links[r]
}

// run returns why the connection ended.
func (l *link) run(s *stream, to raft.ServerAddress) error {
	c, err := s.Dial(to, rpcTimeout)
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		_ = l.requests.drainTo(c, ctx.Done()) // the reader then fails too
		c.Close()
	}()
	replies := bufio.NewReaderSize(timedReader{c}, readBufferBytes)
	for {
		h, body, err := readFrame(replies)
		if err != nil {
			return err
		}
		l.mu.Lock()
		answered, ok := l.calls[h.call]
		delete(l.calls, h.call)
		l.mu.Unlock()
		if !ok {
			return errMalformed
		}
		answered.done(decodeReply(h, body, answered.response))
	}
}

func (l *link) fail(err error) {
	l.mu.Lock()
	calls := l.calls
	l.calls, l.err = nil, err
	l.mu.Unlock()
	for _, c := range calls {
		c.done(err)
	}
}

// timedReader gives up on a peer that answers nothing for as long as the library's transport waits for one call.
// So it also closes a link that is no longer used.
type timedReader struct{ conn net.Conn }

func (r timedReader) Read(p []byte) (int, error) {
	if err := r.conn.SetReadDeadline(time.Now().Add(rpcTimeout)); err != nil {
		return 0, err
	}
	return r.conn.Read(p)
}
