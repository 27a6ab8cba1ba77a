package model

import (
	"bytes"
	"errors"
	"io"
	"syscall"
)

const (
	// SectorSize is the unit that a disk writes whole or not at all.
	SectorSize = 512
	pageSize   = 8 * SectorSize
)

// file is a regular file. Its blob holds what programs see. What a crash would bring back is in the undo log.
type file struct {
	blob       Blob
	size       int64
	syncedSize int64
	minSize    int64          // the smallest since the last sync
	resizedTo  int64          // by the last truncate or allocation since the last sync, or else syncedSize
	zerosFrom  int64          // nothing was ever written from here on
	dirty      map[int64]page // by offset
}

// page is a part of a file that has changed since the last sync.
type page struct {
	synced  slot  // what it held then
	written uint8 // a bit for each sector
}

// Read returns fewer bytes than asked for only at the end of the file.
func (d *Disk) Read(n *Inode, p []byte, offset int64) (int, error) {
	if n.file == nil {
		return 0, syscall.EINVAL
	}
	p = p[:max(0, min(int64(len(p)), n.file.size-offset))]
	return len(p), readPadded(n.file.blob, p, offset)
}

// Write changes what programs see, and nothing that is durable.
func (d *Disk) Write(n *Inode, p []byte, offset int64) error {
	f := n.file
	if f == nil {
		return syscall.EINVAL
	}
	if len(p) == 0 {
		return nil
	}
	for at := offset - offset%SectorSize; at < offset+int64(len(p)); at += SectorSize {
		if err := d.markWritten(f, at); err != nil {
			return err
		}
	}
	f.zerosFrom = max(f.zerosFrom, offset+int64(len(p)))
	done, err := f.blob.WriteAt(p, offset)
	if done > 0 {
		f.size = max(f.size, offset+int64(done))
	}
	d.limitPages()
	return err
}

// markWritten saves the synced bytes of a sector's page before its first change.
func (d *Disk) markWritten(f *file, sector int64) error {
	start := sector - sector%pageSize
	p, dirty := f.dirty[start]
	if !dirty && start < f.minSize { // what lay beyond was saved when the file was cut short
		synced := d.undo.scratch[:]
		err := readPadded(f.blob, synced, start)
		if err == nil {
			p.synced, err = d.undo.save(synced)
		}
		if err != nil {
			return err
		}
	}
	p.written |= 1 << (sector % pageSize / SectorSize)
	d.setPage(f, start, p)
	return nil
}

func (d *Disk) setPage(f *file, start int64, p page) {
	if f.dirty == nil {
		f.dirty = map[int64]page{}
	}
	before := len(f.dirty)
	f.dirty[start] = p
	d.dirtyPages += len(f.dirty) - before
}

// Truncate sets the size.
func (d *Disk) Truncate(n *Inode, size int64) error {
	f := n.file
	if f == nil {
		return syscall.EINVAL
	}
	saved, err := d.saveTail(f, size)
	if err == nil {
		err = f.blob.Truncate(size)
	}
	if err != nil {
		return err
	}
	if size < f.size {
		for start, p := range f.dirty {
			sectorsLeft := min(max(0, size-start+SectorSize-1), pageSize) / SectorSize
			p.written &= uint8(1<<sectorsLeft - 1)
			f.dirty[start] = p
		}
	}
	f.size, f.resizedTo, f.minSize = size, size, min(f.minSize, size)
	if !saved {
		d.writeBack(f)
	}
	return nil
}

// saveTail saves the synced bytes from an offset on. It returns false if they are too many to track.
func (d *Disk) saveTail(f *file, from int64) (bool, error) {
	end := min(f.minSize, f.zerosFrom) // a log that is cut short at each start must not pay for its empty space
	if from >= end {
		return true, nil
	}
	block := make([]byte, 64*pageSize)
	for at := from - from%pageSize; at < end; at += int64(len(block)) {
		if err := readPadded(f.blob, block, at); err != nil {
			return false, err
		}
		for i := int64(0); i < int64(len(block)) && at+i < end; i += pageSize {
			synced := block[i : i+pageSize]
			if _, dirty := f.dirty[at+i]; dirty || isZero(synced) {
				continue // zeros come back by themselves when the file regains its size
			}
			if d.dirtyPages >= d.limits.Pages {
				return false, nil
			}
			s, err := d.undo.save(synced)
			if err != nil {
				return false, err
			}
			d.setPage(f, at+i, page{synced: s})
		}
	}
	return true, nil
}

// Allocate reserves space, as fallocate(2) does. Unless keepSize is set, the file grows to cover it.
func (d *Disk) Allocate(n *Inode, offset, length int64, keepSize bool) error {
	if n.file == nil {
		return syscall.EINVAL
	}
	if err := n.file.blob.Reserve(offset, length); err != nil || keepSize || offset+length <= n.file.size {
		return err
	}
	return d.Truncate(n, offset+length)
}

// Zero clears the part of a range that lies within the file.
func (d *Disk) Zero(n *Inode, offset, length int64) error {
	for end := min(offset+length, n.Size()); offset < end; offset += pageSize - offset%pageSize {
		if err := d.Write(n, zeros[:min(pageSize-offset%pageSize, end-offset)], offset); err != nil {
			return err
		}
	}
	return nil
}

func (d *Disk) syncFile(f *file) {
	for _, p := range f.dirty {
		d.undo.free(p.synced)
	}
	d.dirtyPages -= len(f.dirty)
	f.dirty, f.syncedSize, f.minSize, f.resizedTo = nil, f.size, f.size, f.size
}

func (d *Disk) writeBack(f *file) {
	d.syncFile(f)
	d.writeBacks++
}

// limitPages writes back the files with the most unsynced pages, until the rest are within the limit.
func (d *Disk) limitPages() {
	for d.dirtyPages > d.limits.Pages {
		var most *Inode
		for _, n := range d.inodes {
			if n.file == nil {
				continue
			}
			// The inode number breaks ties, so that the order of the map decides nothing.
			if most == nil || len(n.file.dirty) > len(most.file.dirty) ||
				len(n.file.dirty) == len(most.file.dirty) && n.id < most.id {
				most = n
			}
		}
		d.writeBack(most.file)
	}
}

var zeros [pageSize]byte

func isZero(page []byte) bool { return bytes.Equal(page, zeros[:]) }

// readPadded fills p, with zeros past the end of the blob.
func readPadded(b Blob, p []byte, offset int64) error {
	n, err := b.ReadAt(p, offset)
	clear(p[n:])
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
