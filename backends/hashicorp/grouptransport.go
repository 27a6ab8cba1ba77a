package hashicorp

import (
	"bufio"
	"bytes"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/raftbench/raftbench/internal/wake"
)

// groupTransport is one group's raft.Transport on a mux.
type groupTransport struct {
	mux       *mux
	group     uint16
	requests  chan raft.RPC
	heartbeat func(raft.RPC) // set as the group starts
}

var _ raft.WithPreVote = (*groupTransport)(nil) // without it, the library turns pre-vote off

func (t *groupTransport) Consumer() <-chan raft.RPC            { return t.requests }
func (t *groupTransport) SetHeartbeatHandler(f func(raft.RPC)) { t.heartbeat = f }
func (t *groupTransport) LocalAddr() raft.ServerAddress {
	return raft.ServerAddress(t.mux.stream.address)
}
func (*groupTransport) DecodePeer(b []byte) raft.ServerAddress { return raft.ServerAddress(b) }

func (*groupTransport) EncodePeer(_ raft.ServerID, address raft.ServerAddress) []byte {
	return []byte(address)
}

func (t *groupTransport) call(r route, kind frameKind, request, response message) error {
	done := make(chan error, 1)
	t.mux.send(r, frameHeader{kind: kind, group: t.group}, request, call{response, func(err error) { done <- err }})
	return <-done
}

func (t *groupTransport) AppendEntries(_ raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	return appendInParts(req, resp, func(part *raft.AppendEntriesRequest) error {
		return t.call(route{to, !isHeartbeat(part)}, kindAppend, part, resp)
	})
}

func (t *groupTransport) RequestVote(_ raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return t.call(route{to: to}, kindVote, req, resp)
}

func (t *groupTransport) RequestPreVote(_ raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return t.call(route{to: to}, kindPreVote, req, resp)
}

func (t *groupTransport) TimeoutNow(_ raft.ServerID, to raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return t.call(route{to: to}, kindTimeoutNow, req, resp)
}

// InstallSnapshot has the deadline that the library's transport would give it.
func (t *groupTransport) InstallSnapshot(_ raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest,
	resp *raft.InstallSnapshotResponse, data io.Reader,
) error {
	c, err := t.mux.stream.Dial(to, rpcTimeout)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.SetDeadline(time.Now().Add(rpcTimeout * time.Duration(max(1, req.Size/raft.DefaultTimeoutScale)))); err != nil {
		return err
	}
	request := appendFrame(nil, frameHeader{kind: kindSnapshot, group: t.group}, req)
	if _, err := io.Copy(c, io.MultiReader(bytes.NewReader(request), data)); err != nil {
		return err
	}
	h, body, err := readFrame(bufio.NewReader(c))
	if err != nil {
		return err
	}
	return decodeReply(h, body, resp)
}

func (t *groupTransport) AppendEntriesPipeline(_ raft.ServerID, to raft.ServerAddress) (raft.AppendPipeline, error) {
	if t.mux.inFlight < 2 {
		return nil, raft.ErrPipelineReplicationNotSupported
	}
	return &muxPipeline{
		transport: t, to: to,
		answers: make(chan raft.AppendFuture, t.mux.inFlight+64), room: make(chan struct{}, 1), closed: make(chan struct{}),
	}, nil
}

// muxPipeline sends one group's appends to one follower without waiting for each answer. It closes at the first
// failure, and the library goes back to single calls.
type muxPipeline struct {
	transport *groupTransport
	to        raft.ServerAddress
	inFlight  atomic.Int64
	answers   chan raft.AppendFuture
	room      chan struct{}
	closed    chan struct{}
	closeOnce sync.Once
}

// AppendEntries waits after it has sent, as the library's own does, so that the next request takes all that has
// gathered by the time that there is room for it.
func (p *muxPipeline) AppendEntries(req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) (raft.AppendFuture, error) {
	select {
	case <-p.closed:
		return nil, raft.ErrPipelineShutdown
	default:
	}
	t, f := p.transport, &appendFuture{start: time.Now(), request: req, response: resp}
	f.pending.Add(1)
	p.inFlight.Add(1)
	t.mux.send(route{p.to, true}, frameHeader{kind: kindAppend, group: t.group}, req, call{resp, func(err error) { p.answer(f, err) }})
	for p.inFlight.Load() >= int64(t.mux.inFlight) {
		select {
		case <-p.room:
		case <-p.closed:
			return nil, raft.ErrPipelineShutdown
		}
	}
	return f, nil
}

func (p *muxPipeline) answer(f *appendFuture, err error) {
	f.err = err
	f.pending.Done()
	if err != nil {
		p.Close() // with no answer, which the library would count as contact with the follower
		return
	}
	select {
	case p.answers <- f:
	default: // the library has stopped reading
		p.Close()
	}
	p.inFlight.Add(-1)
	wake.Signal(p.room)
}

func (p *muxPipeline) Consumer() <-chan raft.AppendFuture { return p.answers }

func (p *muxPipeline) Close() error {
	p.closeOnce.Do(func() { close(p.closed) })
	return nil
}

type appendFuture struct {
	start    time.Time
	request  *raft.AppendEntriesRequest
	response *raft.AppendEntriesResponse
	pending  sync.WaitGroup
	err      error
}

func (f *appendFuture) Start() time.Time                      { return f.start }
func (f *appendFuture) Request() *raft.AppendEntriesRequest   { return f.request }
func (f *appendFuture) Response() *raft.AppendEntriesResponse { return f.response }

func (f *appendFuture) Error() error {
	f.pending.Wait()
	return f.err
}
