package disk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// LockOpened locks an open file or folder, and takes over closing it. The lock lasts until it is closed or the process
// ends. It is an flock, which unlike a POSIX record lock also keeps out a second opener in the same process.
func LockOpened(f *os.File) (io.Closer, error) {
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		f.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrLocked
		}
		return nil, fmt.Errorf("lock %s: %w", f.Name(), err)
	}
	return heldLock{f}, nil
}

type heldLock struct{ file *os.File }

// Close unlocks first. A child that another goroutine is starting shares the open file until its exec, and would keep
// the lock past a plain close.
func (l heldLock) Close() error {
	return errors.Join(syscall.Flock(int(l.file.Fd()), syscall.LOCK_UN), l.file.Close())
}
