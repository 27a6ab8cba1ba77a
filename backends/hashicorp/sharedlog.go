package hashicorp

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"

	"github.com/cockroachdb/pebble"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/disk"
	"github.com/raftbench/raftbench/internal/wake"
)

const (
	// Pebble is tuned as for dragonboat: it rewrites files late, by when most of their entries have been deleted.
	memtableBytes = 16 << 20
	memtables     = 4
	level0Files   = 64

	maxCommitBytes = 64 << 20 // a commit that has this much takes no more writes
)

// sharedLog is one Pebble database for the logs, terms and votes of all groups. The writes that arrive during one sync
// share the next.
type sharedLog struct {
	db      *pebble.DB
	guard   *syncGuard
	waiting chan struct{}
	stop    chan struct{}
	stopped chan struct{}

	inUse  sync.RWMutex // the library's shutdown does not wait for every call, and Pebble panics on one after Close
	closed bool

	mu   sync.Mutex
	next *commit
}

// commit is the writes that share a sync.
type commit struct {
	batch *pebble.Batch
	done  chan struct{}
	err   error
}

func openSharedLog(dir string, cfg backends.Config, guard *syncGuard) (*sharedLog, error) {
	if err := (disk.OS{}).MkdirAll(dir); err != nil {
		return nil, fmt.Errorf("making the log's folder: %w", err)
	}
	// No block cache, as in dragonboat. Without cgo, this Pebble hides cached blocks from the garbage collector, and crashes.
	cache := pebble.NewCache(0)
	defer cache.Unref()
	db, err := pebble.Open(dir, &pebble.Options{
		Cache:        cache,
		MemTableSize: memtableBytes, MemTableStopWritesThreshold: memtables,
		L0CompactionThreshold: level0Files, L0StopWritesThreshold: 3 * level0Files, LBaseMaxBytes: 4 << 30,
		Levels: []pebble.LevelOptions{{Compression: pebble.NoCompression, BlockSize: 32 << 10, TargetFileSize: memtableBytes}},
		Logger: pebbleLogger{cfg.Log, cfg.Failed},
	})
	if err != nil {
		return nil, fmt.Errorf("opening Pebble: %w", err)
	}
	s := &sharedLog{db: db, guard: guard, waiting: make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{})}
	go s.commitLoop()
	return s, nil
}

// use runs f unless the database has been closed.
func (s *sharedLog) use(f func() error) error {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	if s.closed {
		return backends.ErrClosed
	}
	return f()
}

// write returns once what add puts in the batch has been synced. A batch without an index never refuses a write.
func (s *sharedLog) write(add func(*pebble.Batch)) error {
	return s.use(func() error {
		for {
			c, added := s.join(add)
			if <-c.done; added {
				return c.err
			}
		}
	})
}

func (s *sharedLog) join(add func(*pebble.Batch)) (c *commit, added bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = &commit{batch: s.db.NewBatch(), done: make(chan struct{})}
		wake.Signal(s.waiting)
	} else if len(s.next.batch.Repr()) >= maxCommitBytes {
		return s.next, false
	}
	add(s.next.batch)
	return s.next, true
}

func (s *sharedLog) commitLoop() {
	defer close(s.stopped)
	for {
		select {
		case <-s.waiting:
		case <-s.stop:
			return
		}
		runtime.Gosched() // let the groups that are ready to run join
		s.mu.Lock()
		c := s.next
		s.next = nil
		s.mu.Unlock()
		c.err = errors.Join(s.guard.synced(func() error { return c.batch.Commit(pebble.Sync) }), c.batch.Close())
		close(c.done)
	}
}

func (s *sharedLog) Close() error {
	s.inUse.Lock()
	defer s.inUse.Unlock()
	s.closed = true
	close(s.stop)
	<-s.stopped
	return s.db.Close()
}

type pebbleLogger struct {
	log    *slog.Logger
	failed func(error)
}

func (l pebbleLogger) Infof(format string, args ...any) {
	l.log.Info(fmt.Sprintf(format, args...), "part", "pebble")
}

// Fatalf is how Pebble reports a write or sync that failed. It must not return.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	err := fmt.Errorf("writing the log: "+format, args...)
	l.failed(err)
	panic(err)
}
