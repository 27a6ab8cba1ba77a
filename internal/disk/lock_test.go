package disk

import (
	"os"
	"syscall"
	"testing"
)

func TestAClosedLockIsFreeWhileAChildSharesTheFile(t *testing.T) {
	dir := t.TempDir()
	for range 2 {
		folder, err := os.Open(dir)
		must(t, err)
		inherited, err := syscall.Dup(int(folder.Fd())) // what a child has between its fork and its exec
		must(t, err)
		t.Cleanup(func() { must(t, syscall.Close(inherited)) })
		lock, err := LockOpened(folder)
		must(t, err)
		must(t, lock.Close())
	}
}
