package model

import (
	"maps"
	"path"
	"slices"
)

// The naive model keeps a whole copy of each file as it was last synced, and every change of name in one list.
// It shares no code with the real one.

type naiveNode struct {
	isDir           bool
	visible, synced []byte
	written         map[int]bool // sectors, since the last sync
	minSize         int          // since the last sync
}

type naiveName struct {
	dir  *naiveNode
	name string
}

type naiveChange struct {
	sets    map[naiveName]*naiveNode // nil removes the name
	needs   []*naiveChange
	durable bool
}

type naive struct {
	root    *naiveNode
	changes []*naiveChange
}

func newNaive() *naive { return &naive{root: &naiveNode{isDir: true}} }

// names replays the changes that keep accepts.
func (m *naive) names(keep func(*naiveChange) bool) map[naiveName]*naiveNode {
	names := map[naiveName]*naiveNode{}
	for _, c := range m.changes {
		if keep(c) {
			maps.Copy(names, c.sets)
		}
	}
	maps.DeleteFunc(names, func(_ naiveName, n *naiveNode) bool { return n == nil })
	return names
}

// tree returns by path all that the top folder reaches through the changes that keep accepts.
func (m *naive) tree(keep func(*naiveChange) bool) map[string]*naiveNode {
	names, tree := m.names(keep), map[string]*naiveNode{}
	var walk func(at string, n *naiveNode)
	walk = func(at string, n *naiveNode) {
		tree[at] = n
		for name, child := range names {
			if name.dir == n {
				walk(path.Join(at, name.name), child)
			}
		}
	}
	walk(".", m.root)
	return tree
}

func (m *naive) visible() map[string]*naiveNode {
	return m.tree(func(*naiveChange) bool { return true })
}

// change points paths at nodes, in one step.
func (m *naive) change(paths map[string]*naiveNode) {
	tree := m.visible()
	nameOf := func(p string) naiveName { return naiveName{tree[path.Dir(p)], path.Base(p)} }
	c := &naiveChange{sets: map[naiveName]*naiveNode{}}
	dependsOn, emptied, folders := map[naiveName]bool{}, map[*naiveNode]bool{}, map[string]bool{}
	for p, n := range paths {
		c.sets[nameOf(p)], dependsOn[nameOf(p)], folders[path.Dir(p)] = n, true, true
		if old := tree[p]; old != nil && !slices.Contains(slices.Collect(maps.Values(paths)), old) {
			emptied[old] = true
		}
	}
	for p, n := range paths {
		for dir := path.Dir(p); n != nil && len(folders) == 2 && dir != "."; dir = path.Dir(dir) {
			dependsOn[nameOf(dir)] = true
		}
	}
	for _, earlier := range m.changes {
		for name := range earlier.sets {
			if dependsOn[name] || emptied[name.dir] {
				c.needs = append(c.needs, earlier)
			}
		}
	}
	m.changes = append(m.changes, c)
}

func (c *naiveChange) makeDurable() {
	if !c.durable {
		c.durable = true
		for _, earlier := range c.needs {
			earlier.makeDurable()
		}
	}
}

func (m *naive) sync(n *naiveNode) {
	n.synced, n.written, n.minSize = slices.Clone(n.visible), nil, len(n.visible)
	for _, c := range m.changes {
		for name := range c.sets {
			if name.dir == n {
				c.makeDurable()
			}
		}
	}
}

func (m *naive) unsynced() []*naiveChange {
	return slices.DeleteFunc(slices.Clone(m.changes), func(c *naiveChange) bool { return c.durable })
}

func (n *naiveNode) write(p []byte, offset int) {
	if end := offset + len(p); end > len(n.visible) {
		n.truncate(end)
	}
	copy(n.visible[offset:], p)
	if n.written == nil {
		n.written = map[int]bool{}
	}
	for sector := offset / SectorSize; sector*SectorSize < offset+len(p); sector++ {
		n.written[sector] = true
	}
}

func (n *naiveNode) truncate(size int) {
	n.visible, n.minSize = padded(n.visible, size), min(n.minSize, size)
	maps.DeleteFunc(n.written, func(sector int, _ bool) bool { return sector*SectorSize >= size })
}

// lostBytes counts the bytes in written sectors that after lacks or has otherwise.
func (n *naiveNode) lostBytes(after []byte) (lost int64) {
	for i, b := range n.visible {
		if n.written[i/SectorSize] && (i >= len(after) || after[i] != b) {
			lost++
		}
	}
	return lost
}

// mayTearTo reports whether a torn crash may leave these bytes.
func (n *naiveNode) mayTearTo(got []byte) bool {
	sectorsFrom := func(old []byte) bool {
		old, recent := padded(old, len(got)), padded(n.visible, len(got))
		for at := 0; at < len(got); at += SectorSize {
			end := min(at+SectorSize, len(got))
			if !slices.Equal(got[at:end], old[at:end]) && !slices.Equal(got[at:end], recent[at:end]) {
				return false
			}
		}
		return true
	}
	if len(got) == len(n.synced) && sectorsFrom(n.synced) && slices.Equal(got[n.minSize:], n.synced[n.minSize:]) {
		return true // no change of size reached the disk
	}
	return n.minSize <= len(got) && len(got) <= len(n.visible) && sectorsFrom(n.synced[:n.minSize])
}

func padded(b []byte, size int) []byte {
	out := make([]byte, size)
	copy(out, b)
	return out
}
