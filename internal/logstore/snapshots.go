package logstore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/raftbench/raftbench/internal/disk"
)

// Meta describes a snapshot.
type Meta struct {
	// Index and Term are those of the last entry that it includes.
	Index, Term uint64
	// Config is the membership at Index, in the caller's encoding: at most 1 MiB.
	Config []byte
}

// Snapshots are a store's snapshot files. Its methods may run at the same time
// as each other and as the log's, and never hold the log up.
type Snapshots struct {
	folder folder
	temps  atomic.Uint64
	prune  sync.Mutex

	mu      sync.Mutex     // never held during I/O
	stored  []uint64       // the index of each snapshot
	readers map[uint64]int // by index
	taken   uint64         // the snapshot that is becoming the spare, or 0
	spare   string         // a file for the next Save to overwrite, or ""
}

// minSpareBytes is the size from which an old snapshot's file is reused. Freeing and
// allocating that many blocks holds up the log's syncs; overwriting them does not.
const minSpareBytes = 1 << 20

// recover describes the newest of the snapshots found at Open.
func (s *Snapshots) recover(indexes []uint64) (Meta, error) {
	s.stored = indexes
	return s.Newest()
}

// Newest describes the newest snapshot. Its Index is 0 if there is none.
func (s *Snapshots) Newest() (Meta, error) {
	indexes := s.indexes()
	if len(indexes) == 0 {
		return Meta{}, nil
	}
	snap, err := s.Open(slices.Max(indexes))
	if err != nil {
		return Meta{}, err
	}
	return snap.Meta, snap.Close()
}

// indexes does not list the folder, which may hold the snapshots of thousands of groups.
func (s *Snapshots) indexes() []uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.stored)
}

// Save stores the payload that write produces, and returns the file's size. The
// snapshot is durable on return; after an error there is none. Write has the
// shape of io.WriterTo's method, and its count is ignored.
func (s *Snapshots) Save(meta Meta, write func(io.Writer) (int64, error)) (int64, error) {
	if meta.Index == 0 || len(meta.Config) > maxConfigBytes {
		return 0, fmt.Errorf("cannot save a snapshot at index %d with a configuration of %d bytes", meta.Index, len(meta.Config))
	}
	w := &snapshotWriter{folder: s.folder}
	temp, err := s.tempFile()
	if err == nil {
		w.file, w.block, err = s.folder.openDirect(temp)
	}
	if err == nil {
		err = s.folder.complete(w.file, temp, s.folder.path(meta.Index, extSnapshot), func(disk.File) error {
			w.begin(meta)
			if _, err := write(w); err != nil {
				return err
			}
			return w.finish()
		})
	}
	if err != nil {
		return 0, fmt.Errorf("save snapshot %d: %w", meta.Index, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.stored, meta.Index) {
		s.stored = append(s.stored, meta.Index)
	}
	return w.size, nil
}

// tempFile returns the path of the spare, or else of a new, empty file.
func (s *Snapshots) tempFile() (string, error) {
	s.mu.Lock()
	path := s.spare
	s.spare = ""
	s.mu.Unlock()
	if path != "" {
		return path, nil
	}
	path = s.folder.path(s.temps.Add(1), extNewSnap)
	file, err := s.folder.fs.Create(path)
	if err != nil {
		return "", err
	}
	return path, file.Close()
}

// Receive checks and saves what Snapshot.Send wrote, in bounded memory. It reads
// nothing past the snapshot's end.
func (s *Snapshots) Receive(r io.Reader) (meta Meta, size int64, err error) {
	payload := &snapshotReader{src: r, name: "the incoming snapshot"}
	if meta, err = payload.header(); err != nil {
		return Meta{}, 0, fmt.Errorf("receive snapshot: %w", err)
	}
	size, err = s.Save(meta, payload.WriteTo)
	return meta, size, err
}

// Prune removes the snapshots before index. Those that are open stay readable.
func (s *Snapshots) Prune(index uint64) error {
	s.prune.Lock()
	defer s.prune.Unlock()
	for _, old := range s.indexes() {
		if old >= index {
			continue
		}
		// A snapshot that was saved twice can be listed again after its file has gone.
		if err := s.retire(old); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("remove old snapshots: %w", err)
		}
		s.mu.Lock()
		s.stored = slices.DeleteFunc(s.stored, func(i uint64) bool { return i == old })
		s.mu.Unlock()
	}
	return nil
}

// retire removes a snapshot, or keeps its file as the spare. The spare has a temporary
// name, durably, before it is overwritten, so a crash cannot leave it as a snapshot.
func (s *Snapshots) retire(index uint64) error {
	path := s.folder.path(index, extSnapshot)
	size, err := s.folder.size(path)
	if err != nil {
		return err
	}
	s.mu.Lock()
	reuse := size >= minSpareBytes && s.spare == "" && s.readers[index] == 0
	if reuse {
		s.taken = index
	}
	s.mu.Unlock()
	if !reuse {
		return s.folder.remove(path)
	}
	temp := s.folder.path(s.temps.Add(1), extNewSnap)
	err = s.folder.rename(path, temp)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.taken = 0; err == nil {
		s.spare = temp
	}
	return err
}

// hold keeps a snapshot's file from being reused until release is called.
func (s *Snapshots) hold(index uint64) (release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.taken == index {
		return nil, fs.ErrNotExist
	}
	if s.readers == nil {
		s.readers = map[uint64]int{}
	}
	s.readers[index]++
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.readers[index]--; s.readers[index] == 0 {
			delete(s.readers, index)
		}
	}), nil
}

// Snapshot is an open snapshot file.
type Snapshot struct {
	Meta
	// Size is that of the file, and so of what Send writes.
	Size    int64
	file    disk.File
	payload snapshotReader
	release func()
}

// Open opens the snapshot at index. If there is none, the error is fs.ErrNotExist.
func (s *Snapshots) Open(index uint64) (*Snapshot, error) {
	path := s.folder.path(index, extSnapshot)
	release, err := s.hold(index)
	if err != nil {
		return nil, fmt.Errorf("open snapshot %d: %w", index, err)
	}
	file, err := s.folder.fs.Open(path)
	if err != nil {
		release()
		return nil, fmt.Errorf("open snapshot %d: %w", index, err)
	}
	snap := &Snapshot{file: file, release: release}
	if snap.Size, err = file.Size(); err == nil {
		snap.payload = snapshotReader{src: io.NewSectionReader(file, 0, snap.Size), name: path}
		snap.Meta, err = snap.payload.header()
	}
	if err == nil && snap.Index != index {
		err = &CorruptError{path, 0, fmt.Sprintf("it holds snapshot %d", snap.Index)}
	}
	if err != nil {
		snap.Close()
		return nil, fmt.Errorf("open snapshot %d: %w", index, err)
	}
	return snap, nil
}

// Read reads the payload. It returns no byte that has not passed its checksum,
// and io.EOF only at the true end.
func (s *Snapshot) Read(p []byte) (int, error) { return s.payload.Read(p) }

// Send writes the whole file to w, in chunks, for Snapshots.Receive.
func (s *Snapshot) Send(w io.Writer) error {
	buf := make([]byte, min(s.Size, chunkBytes))
	if _, err := io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(s.file, 0, s.Size), buf); err != nil {
		return fmt.Errorf("send snapshot %d: %w", s.Index, err)
	}
	return nil
}

// Close closes the file.
func (s *Snapshot) Close() error {
	defer s.release()
	return s.file.Close()
}
