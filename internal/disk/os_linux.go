package disk

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func (o OS) OpenDirect(path string) (File, int, error) {
	file, err := openFile(path, syscall.O_DIRECT)
	if errors.Is(err, syscall.EINVAL) { // the file system has no direct I/O
		file, err = o.Open(path)
	}
	return file, osBlockBytes, err
}

// syncData leaves out the file's times, so that overwriting blocks that exist
// does not wait for the file system's journal.
func syncData(f *os.File) error {
	for {
		switch err := syscall.Fdatasync(int(f.Fd())); err {
		case nil:
			return nil
		case syscall.EINTR: // a signal, not a failure of the disk
		default:
			return &os.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
		}
	}
}

// useHugePages is only advice: if the kernel refuses it, writes are slower but no less right. Memory that the heap has
// used before is on small pages already, so those are dropped. The buffer holds only zeros, which is how they come back.
func useHugePages(zeros []byte) {
	_ = unix.Madvise(zeros, unix.MADV_HUGEPAGE)
	_ = unix.Madvise(zeros, unix.MADV_DONTNEED)
}
