package hashicorp

import (
	"sync"

	"github.com/hashicorp/raft"
)

// transport wraps the library's own, to avoid a deadlock. After a refused append the library stops reading a pipeline's
// answers. If it is sending on it just then, the sender waits for room for ever: that follower gets no more
// entries from this leader, and Shutdown never ends.
type transport struct{ *raft.NetworkTransport }

func (t transport) AppendEntriesPipeline(id raft.ServerID, to raft.ServerAddress) (raft.AppendPipeline, error) {
	inner, err := t.NetworkTransport.AppendEntriesPipeline(id, to)
	if err != nil {
		return nil, err
	}
	p := &pipeline{AppendPipeline: inner, answers: make(chan raft.AppendFuture), closed: make(chan struct{})}
	go p.forward()
	return p, nil
}

// pipeline closes itself after the last answer that the library will read, which frees the sender.
type pipeline struct {
	raft.AppendPipeline
	answers   chan raft.AppendFuture
	closed    chan struct{}
	closeOnce sync.Once
}

func (p *pipeline) Consumer() <-chan raft.AppendFuture { return p.answers }

func (p *pipeline) Close() error {
	p.closeOnce.Do(func() { close(p.closed) })
	return p.AppendPipeline.Close()
}

func (p *pipeline) forward() {
	defer p.Close()
	for last := false; !last; {
		var answer raft.AppendFuture
		select {
		case answer = <-p.AppendPipeline.Consumer():
		case <-p.closed:
			return
		}
		last = !answer.Response().Success || answer.Response().Term > answer.Request().Term
		select {
		case p.answers <- answer:
		case <-p.closed:
			return
		}
	}
}
