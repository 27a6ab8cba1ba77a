package hashicorp

import (
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/disk"
)

// store is raft-wal, as both log and stable store, with the sync hook. Each of its writes ends in one sync. A write
// that fails stops the replica, where the library would try again or panic.
type store struct {
	*patchedWAL
	before  func() error
	failed  func(error)
	closing <-chan struct{}

	armed       atomic.Bool // set after Open; before that, errors are simply returned
	broken      atomic.Bool
	syncs       atomic.Uint64
	configIndex atomic.Uint64 // of the newest configuration written since Open
	inUse       sync.RWMutex  // held by calls that the library's shutdown does not wait for
}

func openStore(cfg backends.Config, log hclog.Logger, closing <-chan struct{}) (*store, error) {
	dir := filepath.Join(cfg.Dir, "wal")
	if err := (disk.OS{}).MkdirAll(dir); err != nil {
		return nil, fmt.Errorf("making the log's folder: %w", err)
	}
	w, err := openWAL(dir, cfg.Options.Int("segment"), log)
	if err != nil {
		return nil, fmt.Errorf("opening raft-wal: %w", err)
	}
	return &store{patchedWAL: w, before: cfg.BeforeSync, failed: cfg.Failed, closing: closing}, nil
}

func (s *store) Close() error {
	s.inUse.Lock()
	defer s.inUse.Unlock()
	return s.patchedWAL.Close()
}

func (s *store) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s *store) StoreLogs(logs []*raft.Log) error {
	if !s.armed.Load() {
		return s.WAL.StoreLogs(logs)
	}
	for _, log := range logs {
		if log.Type == raft.LogConfiguration {
			s.configIndex.Store(log.Index)
		}
	}
	return s.synced(func() error { return s.WAL.StoreLogs(logs) })
}

func (s *store) DeleteRange(first, last uint64) error {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	return s.WAL.DeleteRange(first, last)
}

func (s *store) Set(key, value []byte) error {
	return s.stable(func() error { return s.WAL.Set(key, value) })
}

func (s *store) SetUint64(key []byte, value uint64) error {
	return s.stable(func() error { return s.WAL.SetUint64(key, value) })
}

// stable writes the term or the vote. It hides errors, on which the library would panic. That is safe: synced
// returns one only after Close has cut the network, so no peer can hear of a vote that was not saved.
func (s *store) stable(write func() error) error {
	if !s.armed.Load() {
		return write()
	}
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	_ = s.synced(write)
	return nil
}

// synced runs the sync hook and then a write. If either fails, it reports that and hangs until Close.
func (s *store) synced(write func() error) (err error) {
	if s.before != nil {
		err = s.before()
	}
	if err == nil {
		s.syncs.Add(1)
		err = write()
	}
	if err == nil {
		return nil
	}
	select {
	case <-s.closing:
	default:
		if !s.broken.Swap(true) {
			go s.failed(fmt.Errorf("writing the log: %w", err)) // Failed may wait for Close
		}
		<-s.closing
	}
	return err
}
