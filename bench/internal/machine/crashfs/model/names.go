package model

import (
	"container/list"
	"maps"
	"slices"
	"syscall"
)

type folder struct {
	visible  map[string]*Inode
	durable  map[string]*Inode
	unsynced map[string]*change // the latest change of each name
}

func newFolder() *folder {
	return &folder{visible: map[string]*Inode{}, durable: map[string]*Inode{}, unsynced: map[string]*change{}}
}

// change is a create, link, removal or rename that is not yet durable. It survives a crash whole or not at all.
type change struct {
	what         string
	entries      []entry
	needs        []*change     // earlier ones, without which it makes no sense
	removedBytes int64         // the size of a file whose last name it took
	queued       *list.Element // nil once it is durable
}

// entry points a name at an inode, or with nil removes the name.
type entry struct {
	dir   *Inode
	name  string
	inode *Inode
}

// Lookup finds a name in a folder.
func (d *Disk) Lookup(dir *Inode, name string) (*Inode, error) {
	if dir.folder == nil {
		return nil, syscall.ENOTDIR
	}
	if n := dir.folder.visible[name]; n != nil {
		return n, nil
	}
	return nil, syscall.ENOENT
}

// List returns the names in a folder, sorted.
func (d *Disk) List(dir *Inode) []string {
	if dir.folder == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(dir.folder.visible))
}

// Parent returns the folder that holds a folder. The top folder is its own parent.
func (n *Inode) Parent() *Inode {
	if n.parent == nil {
		return n
	}
	return n.parent
}

// Create makes an inode of the type that mode gives.
func (d *Disk) Create(dir *Inode, name string, mode uint32) (*Inode, error) {
	if err := checkUnused(dir, name); err != nil {
		return nil, err
	}
	n := &Inode{Mode: mode}
	switch mode & syscall.S_IFMT {
	case syscall.S_IFDIR:
		n.folder = newFolder()
	case syscall.S_IFREG:
		blob, err := d.newBlob()
		if err != nil {
			return nil, err
		}
		n.file = &file{blob: blob}
	}
	d.lastID++
	n.id = d.lastID
	d.inodes[n.id] = n
	d.apply(&change{what: "create " + label(dir, name), entries: []entry{{dir, name, n}}})
	return n, nil
}

// Link gives a file one more name.
func (d *Disk) Link(n, dir *Inode, name string) error {
	if n.folder != nil {
		return syscall.EPERM
	}
	if err := checkUnused(dir, name); err != nil {
		return err
	}
	d.apply(&change{what: "link " + label(dir, name), entries: []entry{{dir, name, n}}})
	return nil
}

func checkUnused(dir *Inode, name string) error {
	switch {
	case dir.folder == nil:
		return syscall.ENOTDIR
	case dir.links == 0:
		return syscall.ENOENT
	case dir.folder.visible[name] != nil:
		return syscall.EEXIST
	}
	return nil
}

// Remove takes away the name of a file or of an empty folder.
func (d *Disk) Remove(dir *Inode, name string) error {
	n, err := d.Lookup(dir, name)
	if err != nil {
		return err
	}
	if n.folder != nil && len(n.folder.visible) > 0 {
		return syscall.ENOTEMPTY
	}
	d.apply(&change{what: "remove " + label(dir, name), entries: []entry{{dir, name, nil}}})
	return nil
}

// Rename moves a name, over any that is in the way. A sync of either folder makes the whole rename durable.
func (d *Disk) Rename(from *Inode, oldName string, to *Inode, newName string) error {
	n, err := d.Lookup(from, oldName)
	if err != nil {
		return err
	}
	if to.folder == nil {
		return syscall.ENOTDIR
	}
	switch replaced := to.folder.visible[newName]; {
	case replaced == n:
		return nil
	case replaced == nil:
	case replaced.folder == nil && n.folder != nil:
		return syscall.ENOTDIR
	case replaced.folder != nil && n.folder == nil:
		return syscall.EISDIR
	case replaced.folder != nil && len(replaced.folder.visible) > 0:
		return syscall.ENOTEMPTY
	}
	c := &change{
		what:    "rename " + label(from, oldName) + " to " + label(to, newName),
		entries: []entry{{to, newName, n}, {from, oldName, nil}},
	}
	// A rename never loses its file. So a move to another folder survives only if the path to that folder does.
	for dir := to; from != to && dir.parent != nil; dir = dir.parent {
		if dir == n {
			return syscall.EINVAL
		}
		c.need(dir.parent.folder.unsynced[dir.name])
	}
	d.apply(c)
	return nil
}

func (c *change) need(earlier *change) {
	if earlier != nil {
		c.needs = append(c.needs, earlier)
	}
}

// apply makes a change visible, and queues it to become durable.
func (d *Disk) apply(c *change) {
	for _, e := range c.entries {
		f := e.dir.folder
		c.need(f.unsynced[e.name])
		f.unsynced[e.name] = c
		if old := f.visible[e.name]; old != nil {
			c.unlink(old)
		}
		if e.inode == nil {
			delete(f.visible, e.name)
			continue
		}
		f.visible[e.name] = e.inode
		e.inode.links++
		e.inode.refs++
		e.inode.parent, e.inode.name = e.dir, e.name
	}
	c.queued = d.changes.PushBack(c)
	d.removedBytes += c.removedBytes
	for d.changes.Len() > d.limits.Names || d.removedBytes > d.limits.RemovedBytes {
		d.commit(d.changes.Front().Value.(*change))
		d.writeBacks++
	}
}

func (c *change) unlink(n *Inode) {
	if n.links--; n.links > 0 {
		return
	}
	c.removedBytes += n.Size()
	if n.folder != nil { // it could be removed only because it had been emptied
		for _, emptied := range n.folder.unsynced {
			c.need(emptied)
		}
	}
}

// commit makes a change durable, after those that it needs.
func (d *Disk) commit(c *change) {
	if c.queued == nil {
		return
	}
	for _, earlier := range c.needs {
		d.commit(earlier)
	}
	d.changes.Remove(c.queued)
	d.removedBytes -= c.removedBytes
	for _, e := range c.entries {
		f := e.dir.folder
		if f.unsynced[e.name] == c {
			delete(f.unsynced, e.name)
		}
		old := f.durable[e.name]
		if e.inode == nil {
			delete(f.durable, e.name)
		} else {
			f.durable[e.name] = e.inode // the change's reference passes to the name
		}
		if old != nil {
			old.refs--
			d.freeIfUnused(old)
		}
	}
	*c = change{}
}
