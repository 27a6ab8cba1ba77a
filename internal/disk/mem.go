package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// ErrFailed is what a Mem returns once it has been told to fail, and what its
// files return when they were opened before a crash.
var ErrFailed = errors.New("simulated disk failure")

// Mem is a file system in memory that knows what has been synced, and can lose
// or tear the rest. Given the same calls and random source it does the same.
// The zero value is an empty file system, in which every folder exists.
type Mem struct {
	mu      sync.Mutex
	names   map[string]*inode // as a running process sees them
	durable map[string]*inode // as of the last SyncDir
	changes []nameChange      // since then
	locks   map[string]bool
	boot    int // counts crashes, to void older handles
	fuse    int // when positive, the change that takes it to zero fails
	failed  bool
}

// nameChange is atomic: a creation has no from, and a removal no to.
type nameChange struct {
	dir, from, to string
	file          *inode
}

func (c nameChange) apply(names map[string]*inode) {
	if names[c.from] == c.file {
		delete(names, c.from)
	}
	if c.to != "" {
		names[c.to] = c.file
	}
}

// FailAfter lets n more writes, syncs or changes of name succeed, and fails all
// that follow, until Repair, Kill or PowerLoss.
func (m *Mem) FailAfter(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fuse = n + 1
}

// Repair undoes FailAfter.
func (m *Mem) Repair() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fuse, m.failed = 0, false
}

// Kill ends the process but not the machine: locks and open files are gone,
// while unsynced writes stay visible, and stay unsynced.
func (m *Mem) Kill() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reboot()
}

// PowerLoss is Kill, and each unsynced write is also kept, lost or torn, and
// each unsynced change of name kept or lost, in any combination. With a nil
// source all of them are lost. A block that an unsynced write touched may also
// come back as garbage, synced bytes and all; the result says whether one did.
func (m *Mem) PowerLoss(rng *rand.Rand) (garbled bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reboot()
	for _, c := range m.changes {
		if rng != nil && rng.IntN(2) == 0 {
			c.apply(m.durable)
		}
	}
	m.changes = nil
	m.names = maps.Clone(m.durable)
	var unsynced []string
	for name, file := range m.names {
		if len(file.writes)+len(file.cut) > 0 {
			unsynced = append(unsynced, name)
		}
	}
	slices.Sort(unsynced)
	for _, name := range unsynced {
		garbled = m.names[name].losePower(rng) || garbled
	}
	return garbled
}

func (m *Mem) reboot() {
	m.boot++
	m.fuse, m.failed, m.locks = 0, false, nil
}

// spend accounts for one change to the disk.
func (m *Mem) spend() error {
	if m.fuse > 0 {
		m.fuse--
		m.failed = m.fuse == 0
	}
	if m.failed {
		return ErrFailed
	}
	return nil
}

func (m *Mem) change(c nameChange) error {
	if c.file == nil {
		return fmt.Errorf("%s: %w", c.from, fs.ErrNotExist)
	}
	if err := m.spend(); err != nil {
		return err
	}
	if m.names == nil {
		m.names, m.durable = map[string]*inode{}, map[string]*inode{}
	}
	c.apply(m.names)
	m.changes = append(m.changes, c)
	return nil
}

func (m *Mem) MkdirAll(string) error { return nil }

func (m *Mem) List(dir string) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	dir = filepath.Clean(dir)
	names := make([]string, 0, len(m.names))
	for path := range m.names {
		if parent, name := filepath.Split(path); strings.TrimSuffix(parent, "/") == dir || filepath.Clean(parent) == dir {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

func (m *Mem) Create(path string) (File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	file := &inode{}
	if err := m.change(nameChange{dir: filepath.Dir(path), to: path, file: file}); err != nil {
		return nil, err
	}
	return &memFile{fs: m, file: file, boot: m.boot, block: 1}, nil
}

func (m *Mem) Open(path string) (File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	file := m.names[path]
	if file == nil {
		return nil, fmt.Errorf("open %s: %w", path, fs.ErrNotExist)
	}
	return &memFile{fs: m, file: file, boot: m.boot, block: 1}, nil
}

// OpenDirect has small blocks, and refuses what is not aligned to them.
func (m *Mem) OpenDirect(path string) (File, int, error) {
	file, err := m.Open(path)
	if err != nil {
		return nil, 0, err
	}
	file.(*memFile).block = MemBlockBytes
	return file, MemBlockBytes, nil
}

// Rename works within one folder.
func (m *Mem) Rename(from, to string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.change(nameChange{dir: filepath.Dir(from), from: from, to: to, file: m.names[from]})
}

func (m *Mem) Remove(path string) error { return m.Rename(path, "") }

func (m *Mem) SyncDir(dir string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.spend(); err != nil {
		return err
	}
	dir = filepath.Clean(dir)
	var others []nameChange
	for _, c := range m.changes {
		if c.dir == dir {
			c.apply(m.durable)
		} else {
			others = append(others, c)
		}
	}
	m.changes = others
	return nil
}

func (m *Mem) Lock(path string) (io.Closer, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.locks[path] {
		return nil, fmt.Errorf("lock %s: %w", path, ErrLocked)
	}
	if m.locks == nil {
		m.locks = map[string]bool{}
	}
	m.locks[path] = true
	return memLock{m, m.locks, path}, nil
}

type memLock struct {
	fs    *Mem
	locks map[string]bool // of the boot that took it
	path  string
}

func (l memLock) Close() error {
	l.fs.mu.Lock()
	defer l.fs.mu.Unlock()
	delete(l.locks, l.path)
	return nil
}
