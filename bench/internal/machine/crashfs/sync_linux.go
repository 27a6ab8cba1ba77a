package crashfs

import (
	"path"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/raftbench/raftbench/bench/internal/machine/crashfs/model"
)

// syncDataOnly marks the request of fdatasync.
const syncDataOnly = 1

// Fsync serves fsync, fdatasync, msync, O_SYNC and O_DSYNC.
//
// It syncs the real disk too, so that it takes as long as it would there. Nothing becomes durable before it
// returns: a program that acknowledges while its sync is still running must be caught. The kernel holds back writes
// to the file meanwhile, so the sync covers no write that began after it.
func (m *mount) Fsync(_ interrupt, in *fuse.FsyncIn) fuse.Status {
	var delay time.Duration
	backing := m.parent
	code := m.with(in.NodeId, func(n *model.Inode) (err error) {
		if b, isFile := n.Blob().(blob); isFile {
			backing = b.File
		}
		delay, err = m.applyFaults(n)
		return err
	})
	if code != fuse.OK {
		return code
	}
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-m.aborted:
			return fuse.EIO
		}
	}
	call := unix.Fsync
	if in.FsyncFlags&syncDataOnly != 0 {
		call = unix.Fdatasync
	}
	if err := withDescriptor(backing, call); err != nil {
		return status(err)
	}
	var stalled bool
	code = m.with(in.NodeId, func(n *model.Inode) error {
		if stalled = m.stalled; !stalled {
			m.disk.Sync(n)
		}
		return nil
	})
	if stalled {
		<-m.aborted
		return fuse.EIO
	}
	return code
}

func (m *mount) FsyncDir(i interrupt, in *fuse.FsyncIn) fuse.Status { return m.Fsync(i, in) }

// applyFaults counts a sync that the faults reach, and returns its delay or its error.
func (v *volume) applyFaults(n *model.Inode) (time.Duration, error) {
	f := v.faults
	if f.Files != "" {
		if matches, _ := path.Match(f.Files, n.Name()); !matches {
			return 0, nil
		}
	}
	switch {
	case f.Fail:
		v.counts.Failed++
		return 0, syscall.EIO
	case f.Delay > 0:
		v.counts.Delayed++
	}
	return f.Delay, nil
}
