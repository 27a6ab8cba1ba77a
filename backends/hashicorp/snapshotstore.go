package hashicorp

import (
	"errors"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/raftbench/raftbench/internal/disk"
)

// snapshotStore is the library's FileSnapshotStore with two more syncs. The library syncs a snapshot's files and the
// parent of their folder, but neither that folder nor the parent's own name. POSIX then lets a power loss take a
// snapshot whose log has been compacted, and the node panics at its next start.
type snapshotStore struct {
	*raft.FileSnapshotStore
	dir string
}

func openSnapshots(base string, log hclog.Logger) (*snapshotStore, error) {
	files, err := raft.NewFileSnapshotStoreWithLogger(base, 1, log)
	if err != nil {
		return nil, err
	}
	return &snapshotStore{files, filepath.Join(base, "snapshots")}, disk.OS{}.SyncDir(base)
}

// Create syncs the new snapshot's folder, in which the library has made both of its files by now.
func (s *snapshotStore) Create(version raft.SnapshotVersion, index, term uint64, config raft.Configuration,
	configIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := s.FileSnapshotStore.Create(version, index, term, config, configIndex, transport)
	if err != nil {
		return nil, err
	}
	if err := (disk.OS{}).SyncDir(filepath.Join(s.dir, sink.ID()+".tmp")); err != nil {
		return nil, errors.Join(err, sink.Cancel())
	}
	return sink, nil
}
