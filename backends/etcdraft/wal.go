package etcdraft

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/disk"
)

// As the etcd server does, the log keeps its newest files, and deletes the others now and then. Deleting a file can hold
// up every sync on the disk, so it must not happen at each snapshot.
const (
	keptWALFiles  = 5
	purgeInterval = 30 * time.Second
)

// walLog is etcd's write-ahead log, with etcd's purging of old files.
type walLog struct {
	wal         *wal.WAL
	dir         string
	saved       hardState // as last written
	stopPurging func()    // waits for a pass that is under way
	purgeErr    atomic.Pointer[error]
	turn        time.Duration
}

// openWAL fills in the state and the entries after found.base.
func openWAL(cfg backends.Config, found *recovered) (logFiles, error) {
	dir := filepath.Join(cfg.Dir, "wal")
	var w *wal.WAL
	var err error
	if !wal.Exist(dir) {
		w, err = wal.Create(zap.NewNop(), dir, nil)
	} else if w, err = readWAL(dir, found); errors.Is(err, io.ErrUnexpectedEOF) && wal.Repair(zap.NewNop(), dir) {
		w, err = readWAL(dir, found)
	}
	if err != nil {
		return nil, fmt.Errorf("open the WAL in %s: %w", dir, err)
	}
	// wal.Create syncs its first file and the parent of its folder, but not the folder. POSIX then lets a power loss
	// take the file's name, and with it the whole log.
	if err := (disk.OS{}).SyncDir(dir); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	if !cfg.Fsync {
		w.SetUnsafeNoFsync()
	}
	l := &walLog{wal: w, dir: dir, saved: found.state, turn: purgeTurn(cfg.ID)}
	l.startPurging(0)
	return l, nil
}

// startPurging makes one pass after the delay, and then one every interval.
func (l *walLog) startPurging(delay time.Duration) {
	stop, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		select {
		case <-stop:
		case <-time.After(delay):
			l.purgeUntil(stop)
		}
	}()
	l.stopPurging = sync.OnceFunc(func() {
		close(stop)
		<-done
	})
}

// purgeUntil makes one pass even if stop is closed already.
func (l *walLog) purgeUntil(stop <-chan struct{}) {
	done, errs := fileutil.PurgeFileWithDoneNotify(zap.NewNop(), l.dir, "wal", keptWALFiles, purgeInterval, stop)
	if <-done; len(errs) > 0 {
		l.purgeErr.Store(new(<-errs))
	}
}

func (l *walLog) purge() error {
	l.stopPurging()
	defer l.startPurging(purgeInterval + l.turn)
	stopped := make(chan struct{})
	close(stopped)
	l.purgeUntil(stopped)
	return l.purgeFailure()
}

func (l *walLog) purgeFailure() error {
	if err := l.purgeErr.Load(); err != nil {
		return fmt.Errorf("delete old WAL files: %w", *err)
	}
	return nil
}

// purgeTurn keeps the nodes' purges apart. Deployed servers do not share a clock, so a majority goes on while one of
// them deletes. The harness purges all nodes at once before a trial, which would line their stalls up for good.
func purgeTurn(id backends.NodeID) time.Duration {
	const turns, apart = 5, 300 * time.Millisecond
	return time.Duration((id-1)%turns) * apart
}

func readWAL(dir string, found *recovered) (*wal.WAL, error) {
	w, err := wal.Open(zap.NewNop(), dir, &walpb.Snapshot{Index: new(found.base.index), Term: new(found.base.term)})
	if err != nil {
		return nil, err
	}
	_, state, entries, err := w.ReadAll()
	// After a crash the WAL may have no record of the newest snapshot. The snapshot's file is what counts.
	if err == nil || errors.Is(err, wal.ErrSnapshotNotFound) {
		err = w.Sync() // a killed process may have left its last write in the page cache
	}
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	// The WAL is never truncated, so it may still hold an old leader's entries that a received snapshot replaced.
	if len(entries) > 0 && entries[0].GetTerm() < found.base.term {
		entries = nil
	}
	found.state, found.entries = hardStateOf(state), entries
	return w, nil
}

func (l *walLog) save(state hardState, entries []*pb.Entry) error {
	// This predicts whether Save syncs. It can be wrong only on the first call, and then costs one more sync.
	synced := write{state: state, entries: entries}.needsSync(l.saved)
	l.saved = state
	if err := l.wal.Save(state.proto(), entries); err != nil || synced {
		return err
	}
	return l.wal.Sync() // Save does not sync for a commit index alone
}

func (l *walLog) restart(state hardState, snapshot *pb.SnapshotMetadata) error {
	l.saved = state
	if err := l.wal.Save(state.proto(), nil); err != nil {
		return err
	}
	return l.compact(snapshot, snapshot.GetIndex())
}

func (l *walLog) compact(snapshot *pb.SnapshotMetadata, through uint64) error {
	if err := l.purgeFailure(); err != nil {
		return err
	}
	if err := l.wal.SaveSnapshot(&walpb.Snapshot{Index: snapshot.Index, Term: snapshot.Term, ConfState: snapshot.ConfState}); err != nil {
		return err
	}
	return l.wal.ReleaseLockTo(through)
}

func (l *walLog) close() error {
	l.stopPurging() // first, or it would delete every file that Close unlocks
	return l.wal.Close()
}
