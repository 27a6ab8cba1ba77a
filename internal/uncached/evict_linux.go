package uncached

import (
	"os"

	"golang.org/x/sys/unix"
)

// evict is only advice: if the kernel refuses it, the file is no less right.
func evict(file *os.File) { _ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) }
