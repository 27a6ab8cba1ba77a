// Package disk is the little of a file system that the log store needs, in two
// forms: the operating system's, and one in memory that can lose power.
package disk

import (
	"errors"
	"io"
)

// ErrLocked means that another process holds the lock.
var ErrLocked = errors.New("in use by another process")

// FS is a file system. What Create, Rename and Remove do is durable only after
// SyncDir, and what is written to a file only after its Sync.
type FS interface {
	// MkdirAll makes a folder and its parents, durably.
	MkdirAll(dir string) error
	// List returns the sorted names in a folder.
	List(dir string) ([]string, error)
	// Create makes an empty file, in place of any that has the name.
	Create(path string) (File, error)
	// Open opens an existing file to read and write.
	Open(path string) (File, error)
	// OpenDirect is Open, bypassing the page cache where that is possible. The
	// offset, length and address of every read and write must be multiples of
	// block. That is also the unit that a loss of power can ruin during a write.
	// Sync is still needed.
	OpenDirect(path string) (file File, block int, err error)
	Rename(from, to string) error
	Remove(path string) error
	SyncDir(dir string) error
	// Lock takes a lock that lasts until it is closed or the process ends.
	Lock(path string) (io.Closer, error)
}

// File is an open file. It stays readable after it is removed.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	// Truncate shortens the file.
	Truncate(size int64) error
	// Sync makes the file's bytes and length durable.
	Sync() error
}
