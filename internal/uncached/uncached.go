// Package uncached streams a large file past the page cache.
//
// A history can be gigabytes long. In the cache it would crowd out the nodes' files. And once it is deleted, a virtual
// machine may hand all that memory back to its host, which stalls the disk during the next trial.
package uncached

import "os"

// keptBytes is about how much of a file is in the cache. A smaller file is left alone.
const keptBytes = 32 << 20

// File is read or written mostly in order, by one goroutine at a time.
type File struct {
	file    *os.File
	offset  int64 // of the next Read or Write
	evicted int64 // the offset at which the cache was last emptied
}

// Wrap takes over a file that is open at its start.
func Wrap(file *os.File) *File { return &File{file: file} }

func (f *File) Read(p []byte) (int, error) {
	n, err := f.file.Read(p)
	f.offset += int64(n)
	f.reached(f.offset)
	return n, err
}

// ReadAt goes by the offset and not by the bytes read, since the kernel reads ahead over what is skipped.
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	f.reached(offset)
	return f.file.ReadAt(p, offset)
}

func (f *File) Write(p []byte) (int, error) {
	n, err := f.file.Write(p)
	if f.offset += int64(n); err == nil && f.farFrom(f.offset) {
		err = f.Sync() // only clean pages can be evicted
		f.reached(f.offset)
	}
	return n, err
}

func (f *File) farFrom(offset int64) bool {
	return max(offset-f.evicted, f.evicted-offset) >= keptBytes
}

func (f *File) reached(offset int64) {
	if f.farFrom(offset) {
		evict(f.file)
		f.evicted = offset
	}
}

// Name is that of [os.File].
func (f *File) Name() string { return f.file.Name() }

// Stat is that of [os.File].
func (f *File) Stat() (os.FileInfo, error) { return f.file.Stat() }

// Sync is that of [os.File].
func (f *File) Sync() error { return f.file.Sync() }

// Close is that of [os.File].
func (f *File) Close() error { return f.file.Close() }
