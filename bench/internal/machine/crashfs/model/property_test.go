package model

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
)

var seeds = flag.Uint64("seeds", 150, "how many random histories to compare with the naive model")

// comparison runs one random history on the model and on the naive model.
type comparison struct {
	*testDisk
	naive  *naive
	random *rand.Rand
	nodes  map[*Inode]*naiveNode
}

func TestAgainstNaiveModel(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c := &comparison{testDisk: newTestDisk(t, DefaultLimits), naive: newNaive(), random: rand.New(rand.NewPCG(seed, 1))}
			c.nodes = map[*Inode]*naiveNode{c.at("."): c.naive.root}
			for range 8 {
				for range c.random.IntN(40) {
					c.step()
				}
				c.compareVisible()
				c.crashAndCompare(c.random.IntN(2) == 0)
				c.compareVisible()
			}
		})
	}
}

// pick returns a path that accept takes, or "".
func (c *comparison) pick(tree map[string]*naiveNode, accept func(string, *naiveNode) bool) string {
	paths := slices.DeleteFunc(slices.Sorted(maps.Keys(tree)), func(p string) bool { return !accept(p, tree[p]) })
	if len(paths) == 0 {
		return ""
	}
	return paths[c.random.IntN(len(paths))]
}

func (c *comparison) step() {
	tree := c.naive.visible()
	dir := c.pick(tree, func(_ string, n *naiveNode) bool { return n.isDir })
	file := c.pick(tree, func(_ string, n *naiveNode) bool { return !n.isDir })
	some := c.pick(tree, func(p string, _ *naiveNode) bool { return p != "." })
	target := path.Join(dir, string(rune('a'+c.random.IntN(3)))) // few names, so that they collide
	isEmpty := func(dir string) bool {
		return c.pick(tree, func(p string, _ *naiveNode) bool { return path.Dir(p) == dir }) == ""
	}
	switch kind := c.random.IntN(20); {
	case kind < 4 && tree[target] == nil:
		n := &naiveNode{isDir: kind == 0}
		if n.isDir {
			c.mkdir(target)
		} else {
			c.create(target, "")
		}
		c.nodes[c.at(target)] = n
		c.naive.change(map[string]*naiveNode{target: n})
	case kind == 4 && some != "" && isEmpty(some):
		c.remove(some)
		c.naive.change(map[string]*naiveNode{some: nil})
	case kind == 5 && file != "" && tree[target] == nil:
		c.must(c.Link(c.at(file), c.at(dir), path.Base(target)))
		c.naive.change(map[string]*naiveNode{target: tree[file]})
	case (kind == 6 || kind == 7) && some != "":
		old := tree[target]
		if strings.HasPrefix(target, some+"/") || old == tree[some] || old != nil && (old.isDir != tree[some].isDir || !isEmpty(target)) {
			return
		}
		c.rename(some, target)
		c.naive.change(map[string]*naiveNode{some: nil, target: tree[some]})
	case kind == 8 || kind == 9:
		c.sync(dir)
		c.naive.sync(tree[dir])
	case kind >= 10 && file != "":
		c.changeFile(c.at(file), tree[file])
	}
}

func (c *comparison) changeFile(real *Inode, n *naiveNode) {
	size := func() int { // often at the edge of a sector or a page
		return max(0, c.random.IntN(20)*SectorSize+[]int{0, 0, 1, -1, c.random.IntN(SectorSize)}[c.random.IntN(5)])
	}
	offset, length := size(), 1+size()/(1+c.random.IntN(8))
	switch kind := c.random.IntN(10); kind {
	case 0, 1:
		c.Sync(real)
		c.naive.sync(n)
	case 2:
		c.must(c.Truncate(real, int64(offset)))
		n.truncate(offset)
	case 3:
		keepSize := c.random.IntN(2) == 0
		c.must(c.Allocate(real, int64(offset), int64(length), keepSize))
		if !keepSize {
			n.truncate(max(len(n.visible), offset+length))
		}
	case 4:
		c.must(c.Zero(real, int64(offset), int64(length)))
		if length = min(length, len(n.visible)-offset); length > 0 {
			n.write(make([]byte, length), offset)
		}
	default:
		if kind < 7 {
			offset = len(n.visible)
		}
		data := make([]byte, length)
		for i := range data {
			data[i] = byte(1 + c.random.IntN(255))
		}
		c.must(c.Write(real, data, int64(offset)))
		n.write(data, offset)
	}
}

func (c *comparison) sameTree(want map[string]*naiveNode) bool {
	return maps.EqualFunc(c.tree(), want, func(a *Inode, b *naiveNode) bool { return c.nodes[a] == b })
}

func (c *comparison) compareVisible() {
	want := c.naive.visible()
	if !c.sameTree(want) {
		c.t.Fatalf("paths are %v, want %v", slices.Sorted(maps.Keys(c.tree())), slices.Sorted(maps.Keys(want)))
	}
	for p, n := range want {
		if !n.isDir && !bytes.Equal(c.read(c.at(p)), n.visible) {
			c.t.Fatalf("%s does not read as it was written", p)
		}
	}
}

func (c *comparison) crashAndCompare(torn bool) {
	before, unsynced := c.naive.visible(), c.naive.unsynced()
	var queue []*change
	for e := c.changes.Front(); e != nil; e = e.Next() {
		queue = append(queue, e.Value.(*change))
	}
	if len(queue) != len(unsynced) {
		c.t.Fatalf("%d changes of name are unsynced, want %d", len(queue), len(unsynced))
	}
	var loss Loss
	if torn {
		loss = c.crashTorn(c.random.Uint64())
	} else {
		loss = c.crash()
	}
	// A torn crash may keep any changes, with all that they need. The naive model learns which, and must agree on
	// the rest.
	for i, kept := range queue {
		if torn && kept.queued == nil {
			unsynced[i].makeDurable()
		}
	}
	if want := len(c.naive.unsynced()); loss.Names != want || loss.KeptNames != len(unsynced)-want {
		c.t.Fatalf("lost %d and kept %d of %d names, want %d lost", loss.Names, loss.KeptNames, len(unsynced), want)
	}
	after := c.naive.tree(func(c *naiveChange) bool { return c.durable })
	if !c.sameTree(after) {
		c.t.Fatalf("paths are %v after the crash, want %v", slices.Sorted(maps.Keys(c.tree())), slices.Sorted(maps.Keys(after)))
	}
	left := map[*naiveNode][]byte{}
	for p, n := range after {
		if n.isDir {
			continue
		}
		left[n] = c.read(c.at(p))
		if !bytes.Equal(left[n], n.synced) && (!torn || !n.mayTearTo(left[n])) {
			c.t.Fatalf("%s has bytes that a crash (torn: %t) cannot leave", p, torn)
		}
	}
	c.compareLostBytes(loss, before, left)
	if c.openBlobs != len(left)+1 || c.dirtyPages != 0 || len(c.undo.unused) != int(c.undo.last) {
		c.t.Fatalf("a leak: %d blobs for %d files, %d dirty pages, %d of %d slots free",
			c.openBlobs, len(left), c.dirtyPages, len(c.undo.unused), c.undo.last)
	}
	c.naive.changes = slices.DeleteFunc(c.naive.changes, func(c *naiveChange) bool { return !c.durable })
	for n, data := range left {
		n.visible = data
		c.naive.sync(n)
	}
}

func (c *comparison) compareLostBytes(loss Loss, before map[string]*naiveNode, left map[*naiveNode][]byte) {
	var want int64
	counted := map[*naiveNode]bool{} // a file may have two names
	for _, n := range before {
		if !counted[n] {
			want += n.lostBytes(left[n])
		}
		counted[n] = true
	}
	if loss.Bytes != want {
		c.t.Fatalf("counted %d lost bytes, want %d", loss.Bytes, want)
	}
}
