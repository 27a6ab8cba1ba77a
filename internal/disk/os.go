package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// osBlockBytes suits disks with sectors of 512 bytes and of 4 KiB, and spares the
// first kind from reading a physical sector in order to change part of it.
const osBlockBytes = 4096

// OS is the operating system's file system.
type OS struct{}

// MkdirAll syncs the parent of each folder that it makes.
func (o OS) MkdirAll(dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := o.MkdirAll(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return o.SyncDir(parent)
}

func (OS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}

func (OS) Create(path string) (File, error) { return openFile(path, os.O_CREATE|os.O_TRUNC) }
func (OS) Open(path string) (File, error)   { return openFile(path, 0) }
func (OS) Rename(from, to string) error     { return os.Rename(from, to) }
func (OS) Remove(path string) error         { return os.Remove(path) }

func (OS) SyncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (OS) Lock(path string) (io.Closer, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	return LockOpened(f)
}

type osFile struct{ *os.File }

func openFile(path string, flags int) (File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|flags, 0o644)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f osFile) Sync() error { return syncData(f.File) }
