package crashfs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/raftbench/raftbench/bench/internal/machine/crashfs/model"
)

var errNotMounted = errors.New("the file system is not mounted")

// volume is one node's disk, over all its power losses.
type volume struct {
	mu     sync.Mutex // guards all below, and the mount's fields
	dir    string
	parent *os.File // the folder on the real disk that holds dir and the blobs
	disk   *model.Disk
	mount  *mount
	faults Faults
	counts Counts
}

func (v *volume) open(dir string) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.disk != nil {
		return fmt.Errorf("the file system is mounted at %s already", v.dir)
	}
	var err error
	if v.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(v.dir, 0o755); err != nil {
		return err
	}
	if v.parent, err = os.Open(filepath.Dir(v.dir)); err != nil {
		return err
	}
	if v.disk, err = model.New(v.newBlob, model.DefaultLimits); err != nil {
		return err
	}
	v.mount, err = newMount(v)
	return err
}

// cut loses what was not synced, and mounts what is left. The kernel keeps a cache for each mount, so the new one
// can show nothing that the old one had cached. The old one fails every request from now on, so a dirty page or a
// process that outlived the cut changes nothing.
func (v *volume) cut(cut Cut) (Loss, error) {
	if err := v.close(); err != nil {
		return Loss{}, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.disk == nil {
		return Loss{}, errNotMounted
	}
	crash := v.disk.Crash
	if cut.Torn {
		crash = func() (Loss, error) { return v.disk.CrashTorn(cut.Seed) }
	}
	loss, err := crash()
	if err == nil {
		v.mount, err = newMount(v)
	}
	return loss, err
}

// close unmounts. It does so without the lock, since the kernel may wait for replies while it unmounts.
func (v *volume) close() error {
	v.mu.Lock()
	m := v.mount
	v.mount = nil
	v.mu.Unlock()
	if m == nil {
		return nil
	}
	m.abortSyncs()
	return unmount(v.dir)
}

// blob is a file on the real disk. It has no name, so its space is freed however this process ends.
type blob struct{ *os.File }

func (v *volume) newBlob() (model.Blob, error) {
	f, err := os.CreateTemp(v.parent.Name(), ".blob-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(f.Name()); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return blob{f}, nil
}

func (b blob) Reserve(offset, length int64) error {
	return withDescriptor(b.File, func(fd int) error { return unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, offset, length) })
}

// withDescriptor runs a system call, and again if a signal interrupts it. The file cannot be closed meanwhile.
func withDescriptor(f *os.File, call func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = call(int(fd))
		}
	})
	return errors.Join(closed, err)
}
