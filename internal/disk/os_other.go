//go:build !linux

package disk

import "os"

func (o OS) OpenDirect(path string) (File, int, error) {
	file, err := o.Open(path)
	return file, osBlockBytes, err
}

// syncData relies on os.File.Sync, which on macOS asks for F_FULLFSYNC: a plain
// fsync there leaves the bytes in the drive's cache.
func syncData(f *os.File) error { return f.Sync() }

func useHugePages([]byte) {}
