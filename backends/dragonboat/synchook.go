package dragonboat

import (
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/lni/goutils/vfs"
)

// logFiles matches Pebble's write-ahead logs.
const (
	logFiles  = "*" + logSuffix
	logSuffix = ".log"
)

// syncHook runs Config.BeforeSync before each sync of Pebble's write-ahead log. Pebble then cannot see the file's
// descriptor, so it does not preallocate and uses fsync for fdatasync: only disk faults on a machine without FUSE
// pay that.
type syncHook struct {
	vfs.FS
	before  func() error
	failed  func(error)
	closing <-chan struct{}
	armed   atomic.Bool // set after Open, which the hook must not block
	broken  atomic.Bool
}

// fileSystem hides the hook in an ErrorFS, the only wrapper that the library accepts.
func (h *syncHook) fileSystem() vfs.FS {
	h.FS = vfs.Default
	return vfs.Wrap(h, h)
}

// MaybeError is the ErrorFS's own hook, which cannot tell the log from other files.
func (*syncHook) MaybeError(vfs.Op) error { return nil }

func (h *syncHook) Create(name string) (vfs.File, error) {
	f, err := h.FS.Create(name)
	return h.wrap(name, f), err
}

func (h *syncHook) ReuseForWrite(old, name string) (vfs.File, error) {
	f, err := h.FS.ReuseForWrite(old, name)
	return h.wrap(name, f), err
}

func (h *syncHook) wrap(name string, f vfs.File) vfs.File {
	if f == nil || !strings.HasSuffix(name, logSuffix) {
		return f
	}
	return logFile{f, h}
}

type logFile struct {
	vfs.File
	hook *syncHook
}

// Sync never returns the hook's error, on which Pebble would panic. The replica stops just the same: it reports
// the failure, and the sync hangs until Close.
func (f logFile) Sync() error {
	if h := f.hook; h.armed.Load() && !stopped(h.closing) {
		if err := h.before(); err != nil {
			if !h.broken.Swap(true) {
				go h.failed(fmt.Errorf("syncing the log: %w", err)) // Failed may wait for Close
			}
			<-h.closing
		}
	}
	return f.File.Sync()
}
