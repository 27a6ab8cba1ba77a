package crashfs

import (
	"errors"
	"log/slog"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/raftbench/raftbench/bench/internal/machine/crashfs/model"
)

// cacheFor is how long the kernel may trust names and attributes. They change only through it, or with a new mount.
const cacheFor = time.Hour

// interrupt is closed when the caller gets a signal. Every request ignores it, as a real disk does.
type interrupt = <-chan struct{}

// with runs a request on an inode, under the lock.
func (m *mount) with(id uint64, request func(n *model.Inode) error) fuse.Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mount != m { // the power was cut
		return fuse.EIO
	}
	n := m.disk.Inode(id)
	if n == nil {
		return fuse.ENOENT
	}
	return status(request(n))
}

func status(err error) fuse.Status {
	if err == nil {
		return fuse.OK
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fuse.Status(errno)
	}
	slog.Error("a request failed", "error", err)
	return fuse.EIO
}

func (m *mount) describe(n *model.Inode, out *fuse.Attr) {
	size, modified := uint64(n.Size()), time.Unix(0, n.ModifiedNs)
	*out = fuse.Attr{
		Ino: n.ID(), Mode: n.Mode, Nlink: uint32(n.Links()), Owner: m.owner,
		Size: size, Blocks: (size + 511) / 512, Blksize: 4096,
	}
	out.SetTimes(&modified, &modified, &modified)
}

// introduce tells the kernel of an inode, which it may use until it calls Forget.
func (m *mount) introduce(n *model.Inode, out *fuse.EntryOut) {
	m.disk.Hold(n)
	out.NodeId = n.ID()
	out.SetEntryTimeout(cacheFor)
	out.SetAttrTimeout(cacheFor)
	m.describe(n, &out.Attr)
}

func touch(n *model.Inode) { n.ModifiedNs = time.Now().UnixNano() }

func (m *mount) Forget(id, lookups uint64) {
	m.with(id, func(n *model.Inode) error {
		m.disk.Release(n, lookups)
		return nil
	})
}

func (m *mount) Lookup(_ interrupt, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	return m.with(in.NodeId, func(dir *model.Inode) error {
		n, err := m.disk.Lookup(dir, name)
		if err == nil {
			m.introduce(n, out)
		}
		return err
	})
}

func (m *mount) GetAttr(_ interrupt, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	return m.with(in.NodeId, func(n *model.Inode) error {
		out.SetTimeout(cacheFor)
		m.describe(n, &out.Attr)
		return nil
	})
}

func (m *mount) SetAttr(_ interrupt, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	return m.with(in.NodeId, func(n *model.Inode) error {
		if size, ok := in.GetSize(); ok {
			if err := m.disk.Truncate(n, int64(size)); err != nil {
				return err
			}
			touch(n)
		}
		if permissions, ok := in.GetMode(); ok {
			n.Mode = n.Mode&syscall.S_IFMT | permissions
		}
		if modified, ok := in.GetMTime(); ok {
			n.ModifiedNs = modified.UnixNano()
		}
		out.SetTimeout(cacheFor)
		m.describe(n, &out.Attr)
		return nil
	})
}

func (m *mount) create(parent uint64, name string, mode uint32, target string, out *fuse.EntryOut) fuse.Status {
	return m.with(parent, func(dir *model.Inode) error {
		n, err := m.disk.Create(dir, name, mode)
		if err == nil {
			n.Target = target
			touch(n)
			touch(dir)
			m.introduce(n, out)
		}
		return err
	})
}

func (m *mount) Create(_ interrupt, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	out.OpenFlags = fuse.FOPEN_KEEP_CACHE
	return m.create(in.NodeId, name, syscall.S_IFREG|in.Mode, "", &out.EntryOut)
}

func (m *mount) Mknod(_ interrupt, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	return m.create(in.NodeId, name, in.Mode, "", out)
}

func (m *mount) Mkdir(_ interrupt, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return m.create(in.NodeId, name, syscall.S_IFDIR|in.Mode, "", out)
}

func (m *mount) Symlink(_ interrupt, in *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	return m.create(in.NodeId, name, syscall.S_IFLNK|0o777, target, out)
}

func (m *mount) Readlink(_ interrupt, in *fuse.InHeader) (target []byte, code fuse.Status) {
	code = m.with(in.NodeId, func(n *model.Inode) error {
		target = []byte(n.Target)
		return nil
	})
	return target, code
}

func (m *mount) Link(_ interrupt, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	return m.with(in.NodeId, func(dir *model.Inode) error {
		n := m.disk.Inode(in.Oldnodeid)
		err := m.disk.Link(n, dir, name)
		if err == nil {
			touch(dir)
			m.introduce(n, out)
		}
		return err
	})
}

func (m *mount) Unlink(_ interrupt, in *fuse.InHeader, name string) fuse.Status {
	return m.with(in.NodeId, func(dir *model.Inode) error {
		touch(dir)
		return m.disk.Remove(dir, name)
	})
}

// Rmdir is Unlink, since the kernel has checked the type.
func (m *mount) Rmdir(i interrupt, in *fuse.InHeader, name string) fuse.Status {
	return m.Unlink(i, in, name)
}

func (m *mount) Rename(_ interrupt, in *fuse.RenameIn, oldName, newName string) fuse.Status {
	if in.Flags&^unix.RENAME_NOREPLACE != 0 { // the kernel has checked that one
		return fuse.EINVAL
	}
	return m.with(in.NodeId, func(from *model.Inode) error {
		to := m.disk.Inode(in.Newdir)
		touch(from)
		touch(to)
		return m.disk.Rename(from, oldName, to, newName)
	})
}

// Open needs no handle. The kernel follows a write under O_SYNC or O_DSYNC with a sync request of its own, and
// O_DIRECT makes nothing durable.
func (m *mount) Open(_ interrupt, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	out.OpenFlags = fuse.FOPEN_KEEP_CACHE
	return m.with(in.NodeId, func(*model.Inode) error { return nil })
}

func (m *mount) Read(_ interrupt, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	code := m.with(in.NodeId, func(n *model.Inode) error {
		length, err := m.disk.Read(n, buf[:in.Size], int64(in.Offset))
		buf = buf[:length]
		return err
	})
	if code != fuse.OK {
		return nil, code
	}
	return fuse.ReadResultData(buf), code
}

func (m *mount) Write(_ interrupt, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	return uint32(len(data)), m.with(in.NodeId, func(n *model.Inode) error {
		touch(n)
		return m.disk.Write(n, data, int64(in.Offset))
	})
}

func (m *mount) Fallocate(_ interrupt, in *fuse.FallocateIn) fuse.Status {
	const zeroing = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_ZERO_RANGE
	if in.Mode&^(unix.FALLOC_FL_KEEP_SIZE|zeroing) != 0 {
		return fuse.ENOTSUP
	}
	offset, length := int64(in.Offset), int64(in.Length)
	return m.with(in.NodeId, func(n *model.Inode) error {
		if in.Mode&zeroing != 0 {
			if err := m.disk.Zero(n, offset, length); err != nil || in.Mode&unix.FALLOC_FL_PUNCH_HOLE != 0 {
				return err
			}
		}
		return m.disk.Allocate(n, offset, length, in.Mode&unix.FALLOC_FL_KEEP_SIZE != 0)
	})
}

func (m *mount) OpenDir(_ interrupt, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	return m.with(in.NodeId, func(*model.Inode) error {
		m.lastHandle++
		out.Fh = m.lastHandle
		return nil
	})
}

// ReadDir lists a folder as it was at the first read, so that no name is skipped when others are removed meanwhile.
func (m *mount) ReadDir(_ interrupt, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return m.with(in.NodeId, func(dir *model.Inode) error {
		if in.Offset == 0 || m.listings[in.Fh] == nil {
			m.listings[in.Fh] = m.list(dir)
		}
		entries := m.listings[in.Fh]
		for _, entry := range entries[min(in.Offset, uint64(len(entries))):] {
			if !out.AddDirEntry(entry) {
				break
			}
		}
		return nil
	})
}

func (m *mount) list(dir *model.Inode) []fuse.DirEntry {
	entries := []fuse.DirEntry{{Name: ".", Ino: dir.ID(), Mode: dir.Mode}, {Name: "..", Ino: dir.Parent().ID(), Mode: dir.Mode}}
	for _, name := range m.disk.List(dir) {
		n, _ := m.disk.Lookup(dir, name) // it was just listed
		entries = append(entries, fuse.DirEntry{Name: name, Ino: n.ID(), Mode: n.Mode})
	}
	return entries
}

func (m *mount) ReleaseDir(in *fuse.ReleaseIn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.listings, in.Fh)
}

func (m *mount) StatFs(_ interrupt, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	var stat syscall.Statfs_t
	err := syscall.Statfs(m.parent.Name(), &stat)
	out.FromStatfsT(&stat)
	return status(err)
}
