package hashicorp

import (
	"fmt"
	"path/filepath"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/disk"
)

// walStore is raft-wal as the durableLog of a node's only group.
type walStore struct {
	*patchedWAL
	guard *syncGuard
	inUse sync.RWMutex // held by calls that the library's shutdown does not wait for
}

func openWALStore(cfg backends.Config, guard *syncGuard) (*walStore, error) {
	dir := filepath.Join(cfg.Dir, "wal")
	if err := (disk.OS{}).MkdirAll(dir); err != nil {
		return nil, fmt.Errorf("making the log's folder: %w", err)
	}
	w, err := openWAL(dir, cfg.Options.Int("segment"), newLogger(cfg.Log))
	if err != nil {
		return nil, fmt.Errorf("opening raft-wal: %w", err)
	}
	return &walStore{patchedWAL: w, guard: guard}, nil
}

func (s *walStore) Close() error {
	s.inUse.Lock()
	defer s.inUse.Unlock()
	return s.patchedWAL.Close()
}

func (s *walStore) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s *walStore) StoreLogs(logs []*raft.Log) error {
	return s.guard.synced(func() error { return s.WAL.StoreLogs(logs) })
}

func (s *walStore) DeleteRange(first, last uint64) error {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	return s.WAL.DeleteRange(first, last)
}

func (s *walStore) Set(key, value []byte) error {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	return s.guard.synced(func() error { return s.WAL.Set(key, value) })
}

func (s *walStore) SetUint64(key []byte, value uint64) error {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	return s.guard.synced(func() error { return s.WAL.SetUint64(key, value) })
}
