package model

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
)

// maxDetails is for lost names, and again for files that lost bytes. It keeps a Loss small.
const maxDetails = 3

// Loss is what a crash took.
type Loss struct {
	// Bytes had been written and not synced, and are now gone or read differently.
	Bytes int64
	// Names counts the creates, renames and removals that were undone.
	Names int
	// KeptSectors and KeptNames were not synced either, but a torn crash kept them.
	KeptSectors, KeptNames int
	// WriteBacks is how often, since the crash before, a limit made something durable without a sync.
	WriteBacks int
	// Details names the first few things that were lost.
	Details []string
}

func (l *Loss) note(details []string) {
	if len(details) > maxDetails {
		details = append(details[:maxDetails], fmt.Sprintf("%d more", len(details)-maxDetails))
	}
	l.Details = append(l.Details, details...)
}

// Crash loses all that was not synced, and ends every Hold.
func (d *Disk) Crash() (Loss, error) { return d.crash(nil) }

// CrashTorn is like Crash, but a part of what was not synced survives: any of the sectors and any of the changes of
// name, in no order. The same history and seed keep the same part.
func (d *Disk) CrashTorn(seed uint64) (Loss, error) { return d.crash(rand.New(rand.NewPCG(seed, 0))) }

// survival returns a coin that says whether one thing survives. Its bias is drawn too, so that some crashes keep
// nearly all and some nearly nothing. With no random source, nothing survives.
func survival(random *rand.Rand) func() bool {
	if random == nil {
		return func() bool { return false }
	}
	share := random.Float64()
	return func() bool { return random.Float64() < share }
}

func (d *Disk) crash(random *rand.Rand) (Loss, error) {
	loss := Loss{WriteBacks: d.writeBacks}
	d.writeBacks = 0
	d.crashNames(survival(random), &loss)

	ids := slices.Sorted(maps.Keys(d.inodes))
	labels := map[uint64]string{} // of the files that programs could see
	for id, n := range d.inodes {
		if n.file != nil && n.links > 0 {
			labels[id] = label(n.parent, n.name)
		}
	}
	d.showDurableNames()
	var details []string
	for _, id := range ids {
		n := d.inodes[id]
		var lost int64
		switch {
		case n.file == nil:
		case n.links == 0:
			lost = n.file.writtenFrom(0)
		default:
			var err error
			if lost, err = d.crashFile(n.file, random, &loss); err != nil {
				return loss, fmt.Errorf("restoring %s: %w", n.name, err)
			}
		}
		if label, visible := labels[id]; visible && lost > 0 {
			loss.Bytes += lost
			details = append(details, fmt.Sprintf("%d B of %s", lost, label))
		}
		d.freeIfUnused(n)
	}
	loss.note(details)
	return loss, nil
}

func (d *Disk) crashNames(survives func() bool, loss *Loss) {
	var changes []*change
	for e := d.changes.Front(); e != nil; e = e.Next() {
		changes = append(changes, e.Value.(*change))
	}
	for _, c := range changes {
		if survives() {
			d.commit(c)
		}
	}
	var details []string
	for _, c := range changes {
		if c.queued == nil {
			loss.KeptNames++
		} else {
			loss.Names++
			details = append(details, c.what)
		}
	}
	loss.note(details)
	d.changes.Init()
	d.removedBytes = 0
}

// showDurableNames makes the durable names the visible ones. What they do not reach is left with no reference.
func (d *Disk) showDurableNames() {
	for _, n := range d.inodes {
		n.links, n.refs, n.holds = 0, 0, 0
	}
	var reach func(n *Inode)
	reach = func(n *Inode) {
		n.links++
		n.refs++
		if f := n.folder; f != nil {
			f.visible, f.unsynced = maps.Clone(f.durable), map[string]*change{}
			for _, name := range d.List(n) {
				child := f.visible[name]
				child.parent, child.name = n, name
				reach(child)
			}
		}
	}
	reach(d.inodes[RootID])
}

// fileCrash is the fate of one file.
type fileCrash struct {
	*file
	resized  bool // its changes of size reached the disk
	newSize  int64
	survives func() bool
	kept     int // sectors
}

// crashFile returns how many written bytes the file lost.
func (d *Disk) crashFile(f *file, random *rand.Rand, loss *Loss) (int64, error) {
	if len(f.dirty) == 0 && f.size == f.syncedSize && f.minSize == f.syncedSize {
		return 0, nil
	}
	c := fileCrash{file: f, newSize: f.syncedSize, survives: survival(random)}
	if random != nil && random.IntN(3) > 0 {
		c.resized, c.newSize = true, f.size
		// A truncate sets the size at once, but appends raise it a sector at a time.
		if random.IntN(2) == 0 {
			partWay := f.resizedTo + random.Int64N(f.size-f.resizedTo+1)
			c.newSize = max(f.resizedTo, partWay-partWay%SectorSize)
		}
	}
	lost := f.writtenFrom(c.newSize)
	var before, after [pageSize]byte
	for _, start := range slices.Sorted(maps.Keys(f.dirty)) {
		if start >= c.newSize {
			break
		}
		p := f.dirty[start]
		if err := readPadded(f.blob, before[:], start); err != nil {
			return 0, err
		}
		if err := d.undo.load(p.synced, after[:]); err != nil {
			return 0, err
		}
		lost += c.mixPage(start, p, before[:], after[:])
		if length := min(pageSize, c.newSize-start); !bytes.Equal(before[:length], after[:length]) {
			if _, err := f.blob.WriteAt(after[:length], start); err != nil {
				return 0, err
			}
		}
	}
	if err := f.blob.Truncate(c.newSize); err != nil {
		return 0, err
	}
	f.size = c.newSize
	d.syncFile(f)
	loss.KeptSectors += c.kept
	return lost, nil
}

// mixPage turns after, which holds a page's synced bytes, into what the crash leaves of it. It returns how many
// written bytes now read differently.
func (c *fileCrash) mixPage(start int64, p page, before, after []byte) (lost int64) {
	if c.resized { // bytes that were cut off do not come back when the file grows again
		clear(after[min(max(0, c.minSize-start), pageSize):])
	}
	for i := int64(0); i < pageSize && start+i < c.newSize; i += SectorSize {
		if p.written&(1<<(i/SectorSize)) == 0 {
			continue
		}
		// What was written past a truncate went to new blocks, which are part of the file only if the truncate is.
		detached := !c.resized && c.minSize < c.syncedSize && start+i+SectorSize > c.minSize
		if !detached && c.survives() {
			copy(after[i:i+SectorSize], before[i:])
			c.kept++
		}
		for j := i; j < i+SectorSize && start+j < min(c.size, c.newSize); j++ {
			if before[j] != after[j] {
				lost++
			}
		}
	}
	return lost
}

// writtenFrom counts the bytes, from an offset to the end of the file, in sectors with unsynced writes.
func (f *file) writtenFrom(offset int64) (count int64) {
	for start, p := range f.dirty {
		for i := int64(0); i < pageSize; i += SectorSize {
			if p.written&(1<<(i/SectorSize)) != 0 {
				count += max(0, min(start+i+SectorSize, f.size)-max(start+i, offset))
			}
		}
	}
	return count
}
