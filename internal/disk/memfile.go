package disk

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
)

// sectorBytes is the unit in which a write is torn. It is far smaller than a
// real sector so that the small writes of tests tear too.
const sectorBytes = 16

// MemBlockBytes is the block size of a Mem. It is small for the same reason.
const MemBlockBytes = 512

type inode struct {
	data    []byte
	durable int // the length at the last sync
	writes  []unsyncedWrite
	cut     []unsyncedWrite // ends that were cut off since the last sync; a loss of power brings them back
}

// unsyncedWrite holds the bytes that a write replaced, so that it can be undone.
type unsyncedWrite struct {
	offset int
	before []byte
}

func (n *inode) grow(size int) {
	if size > len(n.data) {
		n.data = append(n.data, make([]byte, size-len(n.data))...)
	}
}

func (n *inode) write(p []byte, offset int) {
	n.grow(offset + len(p))
	// A synced write leaves its buffer behind in the slice, to be used again.
	n.writes = slices.Grow(n.writes, 1)[:len(n.writes)+1]
	w := &n.writes[len(n.writes)-1]
	w.offset, w.before = offset, append(w.before[:0], n.data[offset:offset+len(p)]...)
	copy(n.data[offset:], p)
}

func (n *inode) sync() { n.writes, n.cut, n.durable = n.writes[:0], nil, len(n.data) }

func (n *inode) losePower(rng *rand.Rand) (garbled bool) {
	for _, c := range slices.Backward(n.cut) {
		n.grow(c.offset + len(c.before))
		copy(n.data[c.offset:], c.before)
	}
	after := make([][]byte, len(n.writes))
	for i, w := range slices.Backward(n.writes) {
		after[i] = slices.Clone(n.data[w.offset : w.offset+len(w.before)])
		copy(n.data[w.offset:], w.before)
	}
	size := n.durable
	if rng != nil {
		for i, w := range n.writes {
			tear(n.data[w.offset:], after[i], rng)
		}
		if garbled = len(n.writes) > 0 && rng.IntN(4) == 0; garbled {
			w := n.writes[rng.IntN(len(n.writes))]
			n.garble(w.offset+rng.IntN(max(len(w.before), 1)), rng)
		}
		// The new length may or may not have reached the disk, whatever the bytes did.
		size = len(n.data)
		if size > n.durable && rng.IntN(2) == 0 {
			size = n.durable + rng.IntN(size-n.durable)
		}
	}
	n.data = n.data[:size]
	n.sync()
	return garbled
}

// garble fills the block that holds offset with random bytes, or with zeros.
func (n *inode) garble(offset int, rng *rand.Rand) {
	start := offset - offset%MemBlockBytes
	block := n.data[start:min(start+MemBlockBytes, len(n.data))]
	if clear(block); rng.IntN(4) > 0 {
		for i := range block {
			block[i] = byte(rng.Uint32())
		}
	}
}

// tear copies all, none, a prefix or some sectors of a write to the disk.
func tear(disk, write []byte, rng *rand.Rand) {
	switch rng.IntN(4) {
	case 0:
		copy(disk, write)
	case 1:
		// The cut falls mostly near the end of the data, where the newest bytes are. In the padding it would test nothing.
		used := len(bytes.TrimRight(write, "\x00"))
		copy(disk, write[:used-rng.IntN(min(used, 4<<rng.IntN(10))+1)])
	case 2:
		for at := 0; at < len(write); at += sectorBytes {
			if rng.IntN(4) > 0 {
				copy(disk[at:], write[at:min(at+sectorBytes, len(write))])
			}
		}
	}
}

type memFile struct {
	fs    *Mem
	file  *inode
	boot  int
	block int
}

var errUnaligned = errors.New("direct I/O is not aligned")

func (f *memFile) aligned(p []byte, offset int64) bool {
	return len(p)%f.block == 0 && int(offset)%f.block == 0
}

func (f *memFile) ReadAt(p []byte, offset int64) (int, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.boot != f.fs.boot {
		return 0, ErrFailed
	}
	if !f.aligned(p, offset) {
		return 0, errUnaligned
	}
	n := copy(p, f.file.data[min(int(offset), len(f.file.data)):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *memFile) WriteAt(p []byte, offset int64) (int, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err := f.spend(); err != nil {
		return 0, err
	}
	if !f.aligned(p, offset) {
		return 0, errUnaligned
	}
	f.file.write(p, int(offset))
	return len(p), nil
}

func (f *memFile) Truncate(size int64) error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err := f.spend(); err != nil {
		return err
	}
	n := f.file
	n.cut, n.data = append(n.cut, unsyncedWrite{int(size), slices.Clone(n.data[size:])}), n.data[:size]
	return nil
}

func (f *memFile) Sync() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err := f.spend(); err != nil {
		return err
	}
	f.file.sync()
	return nil
}

func (f *memFile) spend() error {
	if f.boot != f.fs.boot {
		return ErrFailed
	}
	return f.fs.spend()
}

func (f *memFile) Size() (int64, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	return int64(len(f.file.data)), nil
}

func (f *memFile) Close() error { return nil }
