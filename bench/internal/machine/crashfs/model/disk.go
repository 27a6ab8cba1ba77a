// Package model is a file system that knows which of its changes have been synced, and can lose the others.
//
// It loses only what POSIX lets a machine lose. A sync of a file makes its bytes and its size durable, but not its
// name. A sync of a folder makes the names in it durable, but neither their files' bytes nor the folder's own name.
//
// The package has no clock, no goroutine and no randomness of its own, and is not safe for concurrent use.
package model

import (
	"container/list"
	"errors"
	"io"
	"path"
	"syscall"
)

// RootID is the inode number of the top folder, which is always durable.
const RootID = 1

// Blob stores the bytes of one file.
type Blob interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	// Reserve sets space aside, and changes neither the size nor any byte.
	Reserve(offset, length int64) error
}

// Limits bound what is tracked. Past one, changes become durable without a sync, as they do when a kernel writes
// its cache back. That may hide a missing sync, but never blames a correct program.
type Limits struct {
	Pages        int   // of 4 KiB, with unsynced changes. Each takes about 40 bytes of memory
	Names        int   // unsynced creates, renames and removals
	RemovedBytes int64 // in files that are kept only because their removal is unsynced
}

// DefaultLimits track 4 GiB of unsynced data in under 100 MiB of memory.
var DefaultLimits = Limits{Pages: 1 << 20, Names: 1 << 16, RemovedBytes: 4 << 30}

// Disk is one file system.
type Disk struct {
	newBlob func() (Blob, error)
	limits  Limits
	inodes  map[uint64]*Inode
	lastID  uint64

	undo         undoLog
	dirtyPages   int
	changes      list.List // of *change: the unsynced ones, oldest first
	removedBytes int64
	writeBacks   int // since the last crash
}

// Inode is a file, a folder, a symbolic link or a socket. Its exported fields are the caller's to set, and are
// durable at once.
type Inode struct {
	Mode       uint32 // the type and the permissions, as in stat(2)
	Target     string // of a symbolic link
	ModifiedNs int64

	id     uint64
	parent *Inode // with name, where it was last put
	name   string
	links  int    // the names that programs see
	refs   int    // its durable names, and the unsynced changes that name it
	holds  uint64 // see Hold
	file   *file
	folder *folder
}

// New returns an empty file system.
func New(newBlob func() (Blob, error), limits Limits) (*Disk, error) {
	undo, err := newBlob()
	if err != nil {
		return nil, err
	}
	root := &Inode{Mode: syscall.S_IFDIR | 0o700, id: RootID, links: 1, refs: 1, folder: newFolder()}
	return &Disk{
		newBlob: newBlob, limits: limits, inodes: map[uint64]*Inode{RootID: root}, lastID: RootID,
		undo: undoLog{blob: undo},
	}, nil
}

// Close frees every blob.
func (d *Disk) Close() error {
	err := d.undo.blob.Close()
	for _, n := range d.inodes {
		if n.file != nil {
			err = errors.Join(err, n.file.blob.Close())
		}
	}
	return err
}

// Inode returns nil if there is none of that number.
func (d *Disk) Inode(id uint64) *Inode { return d.inodes[id] }

// ID is the inode number. None is used twice.
func (n *Inode) ID() uint64 { return n.id }

// Links is the number of its names.
func (n *Inode) Links() int { return n.links }

// Size is the length of a file or of a link's target.
func (n *Inode) Size() int64 {
	if n.file != nil {
		return n.file.size
	}
	return int64(len(n.Target))
}

// Blob is nil for all but regular files.
func (n *Inode) Blob() Blob {
	if n.file == nil {
		return nil
	}
	return n.file.blob
}

// Name is the one that it was last given.
func (n *Inode) Name() string { return n.name }

// label names an entry of a folder in a Loss. A whole path would be too long to read there.
func label(dir *Inode, name string) string { return path.Join(dir.name, name) }

// Hold keeps an inode usable after its last name is removed, until Release or a crash.
func (d *Disk) Hold(n *Inode) { n.holds++ }

// Release undoes so many calls of Hold.
func (d *Disk) Release(n *Inode, holds uint64) {
	n.holds -= min(holds, n.holds)
	d.freeIfUnused(n)
}

func (d *Disk) freeIfUnused(n *Inode) {
	if n.refs > 0 || n.holds > 0 {
		return
	}
	delete(d.inodes, n.id)
	if n.file != nil {
		d.syncFile(n.file)
		_ = n.file.blob.Close() // nobody can read it any more
	}
}

// Sync makes a file's bytes and size durable, or the names in a folder.
func (d *Disk) Sync(n *Inode) {
	switch {
	case n.file != nil:
		d.syncFile(n.file)
	case n.folder != nil:
		for _, c := range n.folder.unsynced {
			d.commit(c)
		}
	}
}

// SyncAll makes everything durable.
func (d *Disk) SyncAll() {
	for _, n := range d.inodes {
		d.Sync(n)
	}
}
