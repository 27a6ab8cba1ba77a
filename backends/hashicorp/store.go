package hashicorp

import (
	"fmt"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// durableLog keeps one group's log, term and vote. Each write returns once it has been synced through a syncGuard.
type durableLog interface {
	raft.LogStore
	raft.StableStore
	raft.MonotonicLogStore
}

// store is a durableLog as the library is given it.
type store struct {
	durableLog
	guard       *syncGuard
	configIndex atomic.Uint64 // of the newest configuration written since the group started
}

func (s *store) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s *store) StoreLogs(logs []*raft.Log) error {
	for _, log := range logs {
		if log.Type == raft.LogConfiguration {
			s.configIndex.Store(log.Index)
		}
	}
	return s.durableLog.StoreLogs(logs)
}

func (s *store) Set(key, value []byte) error { return s.hide(s.durableLog.Set(key, value)) }

func (s *store) SetUint64(key []byte, value uint64) error {
	return s.hide(s.durableLog.SetUint64(key, value))
}

// hide drops the error of writing the term or the vote, on which the library would panic, once Close has cut the
// network. No peer can then hear of a vote that was not saved. After Open, the guard returns no error before that.
func (s *store) hide(err error) error {
	if s.guard.closed() {
		return nil
	}
	return err
}

// syncGuard runs the sync hook and counts syncs. A write that fails stops the node, where the library would try again
// or panic.
type syncGuard struct {
	before  func() error
	failed  func(error)
	closing <-chan struct{}

	armed  atomic.Bool // set after Open; before that, errors are simply returned
	broken atomic.Bool
	count  atomic.Uint64
}

// synced runs the sync hook and then a write that ends in one sync. If either fails, it reports that and hangs until Close.
func (g *syncGuard) synced(write func() error) (err error) {
	if !g.armed.Load() {
		return write()
	}
	if g.before != nil {
		err = g.before()
	}
	if err == nil {
		g.count.Add(1)
		err = write()
	}
	if err != nil {
		g.fail(err)
	}
	return err
}

func (g *syncGuard) fail(err error) {
	if !g.closed() && !g.broken.Swap(true) {
		go g.failed(fmt.Errorf("writing the log: %w", err)) // Failed may wait for Close
	}
	<-g.closing
}

func (g *syncGuard) closed() bool {
	select {
	case <-g.closing:
		return true
	default:
		return false
	}
}
