package crashfs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const (
	subtype = "raftbench" // /proc/mounts shows the type as fuse.raftbench
	device  = "/dev/fuse"
	helper  = "fusermount3" // mounts and unmounts for users other than root
)

// mount answers the kernel from one power loss to the next. Its requests are in requests_linux.go and
// sync_linux.go.
type mount struct {
	fuse.RawFileSystem // answers ENOSYS, on which the kernel does the work itself or stops asking
	*volume
	owner fuse.Owner

	listings   map[uint64][]fuse.DirEntry // by handle of an open folder
	lastHandle uint64

	stalled    bool          // no sync completes any more
	aborted    chan struct{} // closed to fail the syncs that wait
	abortSyncs func()
}

func newMount(v *volume) (*mount, error) {
	m := &mount{
		RawFileSystem: fuse.NewDefaultRawFileSystem(), volume: v,
		owner:    fuse.Owner{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())},
		listings: map[uint64][]fuse.DirEntry{}, aborted: make(chan struct{}),
	}
	m.abortSyncs = sync.OnceFunc(func() { close(m.aborted) })
	// The kernel's write-back cache stays off, so each write arrives here before it returns.
	server, err := fuse.NewServer(m, v.dir, &fuse.MountOptions{
		Name: subtype, FsName: subtype,
		DirectMount:              true, // root needs no helper
		MaxBackground:            12,   // the library's default, where no options are given
		ExplicitDataCacheControl: true, // every change passes through the kernel, so its cache is never stale
		DisableXAttrs:            true, // or each write would cost a second request
		DisableReadDirPlus:       true,
		DisableSplice:            true,
	})
	if err != nil {
		return nil, explain(err)
	}
	go server.Serve()
	return m, nil
}

// explain says what to do about a mount that failed.
func explain(err error) error {
	f, openErr := os.OpenFile(device, os.O_RDWR, 0)
	switch {
	case errors.Is(openErr, fs.ErrNotExist):
		return fmt.Errorf("there is no %s: run `sudo modprobe fuse`, or give the container that device and the capability SYS_ADMIN", device)
	case openErr != nil:
		return fmt.Errorf("this user cannot open %s: run `sudo chmod 666 %[1]s`, which is how most distributions set it", device)
	}
	f.Close()
	if _, missing := exec.LookPath(helper); missing != nil && os.Geteuid() != 0 {
		return fmt.Errorf("%s is not installed: install the package fuse3", helper)
	}
	return fmt.Errorf("FUSE refused to mount (%s): choose a --data-dir on a local disk, and give a container the capability SYS_ADMIN",
		strings.TrimSpace(err.Error()))
}

// unmount detaches a mount at once, even one that is in use or whose process has died.
func unmount(dir string) error {
	if unix.Unmount(dir, unix.MNT_DETACH) == nil {
		return nil
	}
	if out, err := exec.Command(helper, "-u", "-z", dir).CombinedOutput(); err != nil {
		return fmt.Errorf("unmounting %s: %w: %s", dir, err, bytes.TrimSpace(out))
	}
	return nil
}

// UnmountBelow detaches every file system of this package that is mounted at or below a name in dir.
func UnmountBelow(dir, name string) error {
	dir, err := filepath.EvalSymlinks(dir) // without the name, since a mount whose process has died cannot be read
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(filepath.Join(dir, name)))
	for _, m := range mounts {
		if m.FSType == "fuse."+subtype {
			err = errors.Join(err, unmount(m.Mountpoint))
		}
	}
	return err
}
