package hashicorp

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

var errGroupBusy = errors.New("the group has too many requests waiting")

// mux carries the calls of all groups over shared connections, on one port. This file is its answering side.
//
// It dials each peer twice: for entries, and for heartbeats and votes, which must not wait behind them. A snapshot
// has a connection of its own, as in the library's transport.
type mux struct {
	stream   *stream
	groups   []*groupTransport
	inFlight int
	log      *slog.Logger

	mu    sync.RWMutex
	links map[route]*link
}

func newMux(s *stream, groups, inFlight int, log *slog.Logger) *mux {
	m := &mux{stream: s, inFlight: inFlight, log: log, links: map[route]*link{}}
	for g := range groups {
		// Room for a leader's pipeline, and for votes and what former leaders have left.
		m.groups = append(m.groups, &groupTransport{mux: m, group: uint16(g), requests: make(chan raft.RPC, inFlight+32)})
	}
	return m
}

func (m *mux) Close() error { return m.stream.Close() }

// serve starts to answer peers. Every group must have started.
func (m *mux) serve() {
	go func() {
		for m.stream.ctx.Err() == nil {
			if c, err := m.stream.Accept(); err == nil {
				go m.serveConn(c)
			} else if m.stream.ctx.Err() == nil {
				m.log.Error("accepting a peer", "error", err)
				time.Sleep(100 * time.Millisecond) // out of descriptors, most likely
			}
		}
	}()
}

func (m *mux) serveConn(c net.Conn) {
	defer c.Close()
	replies, ended := newOutbox(), make(chan struct{})
	defer close(ended)
	go func() {
		_ = replies.drainTo(c, ended) // the reader then fails too
		c.Close()
	}()
	r := bufio.NewReaderSize(c, readBufferBytes)
	var err error
	for err == nil {
		err = m.serveFrame(r, replies)
	}
	if !errors.Is(err, io.EOF) && m.stream.ctx.Err() == nil {
		m.log.Warn("closing a peer's connection", "error", err)
	}
}

// serveFrame hands a request to its group. On a shared connection it waits for nothing, or one group's sync would hold
// up all the others.
func (m *mux) serveFrame(r *bufio.Reader, replies *outbox) error {
	h, body, err := readFrame(r)
	if err != nil {
		return err
	}
	request := h.kind.newRequest()
	if request == nil || int(h.group) >= len(m.groups) {
		return fmt.Errorf("a frame of kind %d for group %d: %w", h.kind, int(h.group)+1, errMalformed)
	}
	if err := decodeMessage(body, request); err != nil {
		return err
	}
	g, answer := m.groups[h.group], make(chan raft.RPCResponse, 1)
	rpc := raft.RPC{Command: request, RespChan: answer}
	if isHeartbeat(request) {
		go func() {
			g.heartbeat(rpc) // it syncs if the term is new
			m.reply(h, answer, replies)
		}()
		return nil
	}
	if snapshot, ok := request.(*raft.InstallSnapshotRequest); ok {
		rpc.Reader = io.LimitReader(r, snapshot.Size)
		select {
		case g.requests <- rpc:
			m.reply(h, answer, replies)
		case <-m.stream.ctx.Done():
		}
		return m.stream.ctx.Err() // after Close, the group may still be reading
	}
	select {
	case g.requests <- rpc:
	default:
		rpc.Respond(nil, errGroupBusy)
	}
	go m.reply(h, answer, replies)
	return nil
}

func (m *mux) reply(h frameHeader, answer <-chan raft.RPCResponse, replies *outbox) {
	var r raft.RPCResponse
	select {
	case r = <-answer: // usually there already, and then the channel that all calls share needs no locking
	default:
		select {
		case r = <-answer:
		case <-m.stream.ctx.Done():
			return
		}
	}
	replies.add(func(b []byte) []byte { return appendReply(b, h, r) })
}

// isHeartbeat picks out the appends that the library wants answered outside its main loop: those with only a term.
func isHeartbeat(request message) bool {
	a, ok := request.(*raft.AppendEntriesRequest)
	return ok && a.Term != 0 && a.PrevLogEntry == 0 && a.PrevLogTerm == 0 && len(a.Entries) == 0 && a.LeaderCommitIndex == 0
}
