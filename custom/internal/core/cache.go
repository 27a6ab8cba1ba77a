package core

import (
	"math/bits"
	"slices"
	"sort"
)

// maxSpareChunks bounds the buffers that wait for reuse.
const maxSpareChunks = 8

// cache holds the bytes of the newest entries, back to back in large buffers. A buffer is only ever appended to, so
// a write or an apply can read from it while the log moves on.
type cache struct {
	chunkBytes int
	grownBytes int      // the size of a new buffer, up to chunkBytes
	chunks     []*chunk // in log order, with no gap and none empty
	spare      []*chunk
	total      int64 // bytes ever added; an offset in this count measures distances in the log
}

type chunk struct {
	data   []byte
	marks  []mark
	last   uint64
	offset int64 // of data[0]
	// cut is set once entries were truncated from the chunk. A write may still be reading them, so it is neither
	// appended to nor reused.
	cut bool
}

// mark is where a batch starts in its chunk.
type mark struct {
	first, term uint64
	at          int
	kind        Kind
}

func (c *chunk) first() uint64 { return c.marks[0].first }

func (c *chunk) find(index uint64) int {
	// It is nearly always one of the newest, and a search would fetch old marks into the processor's cache.
	for i := len(c.marks) - 1; i >= max(len(c.marks)-4, 0); i-- {
		if c.marks[i].first <= index {
			return i
		}
	}
	return sort.Search(len(c.marks), func(i int) bool { return c.marks[i].first > index }) - 1
}

func (c *chunk) batch(i int) EntryBatch {
	m, next, end := c.marks[i], c.last+1, len(c.data)
	if i+1 < len(c.marks) {
		next, end = c.marks[i+1].first, c.marks[i+1].at
	}
	return EntryBatch{First: m.first, Count: next - m.first, Term: m.term, Kind: m.kind, Data: c.data[m.at:end]}
}

// open starts a batch at index first, in a chunk with room for at least size bytes. The caller appends to the chunk's
// data and calls close.
func (c *cache) open(first, term uint64, kind Kind, size int) *chunk {
	var tail *chunk
	if n := len(c.chunks); n > 0 {
		tail = c.chunks[n-1]
	}
	if tail == nil || tail.cut || cap(tail.data)-len(tail.data) < size {
		c.grow(size)
		if n := len(c.spare); n > 0 && size <= c.grownBytes {
			tail, c.spare = c.spare[n-1], c.spare[:n-1]
		} else {
			tail = &chunk{data: make([]byte, 0, max(size, c.grownBytes))}
		}
		tail.offset = c.total
		c.chunks = append(c.chunks, tail)
	}
	tail.marks = append(tail.marks, mark{first: first, term: term, at: len(tail.data), kind: kind})
	return tail
}

// grow sets the size of the next buffer. Buffers start small, and grow only until two hold all that is in flight. A
// host with hundreds of groups then goes through little enough memory to keep it in the processor's cache.
func (c *cache) grow(size int) {
	want := max(c.grownBytes, c.chunkBytes/256, 2*size)
	if len(c.chunks) > 2 {
		want = max(want, 2*c.grownBytes)
	}
	if want = min(1<<bits.Len(uint(want-1)), c.chunkBytes); want > c.grownBytes {
		c.grownBytes, c.spare = want, nil
	}
}

func (c *cache) close(tail *chunk, last uint64) {
	tail.last = last
	c.total = tail.offset + int64(len(tail.data))
}

// find returns the chunk that holds index, or nil.
func (c *cache) find(index uint64) *chunk {
	for _, ch := range slices.Backward(c.chunks) {
		if ch.first() <= index {
			if index > ch.last {
				return nil
			}
			return ch
		}
	}
	return nil
}

// read returns the longest contiguous batch within from..to and size bytes. It holds at least one entry.
func (c *chunk) read(from, to uint64, size int) EntryBatch {
	i := c.find(from)
	r := c.batch(i).slice(from, to).limitBytes(size)
	for i++; i < len(c.marks) && r.Kind == KindCommand && r.Last() < to; i++ {
		next := c.batch(i)
		if next.First != r.Last()+1 || next.Term != r.Term || next.Kind != r.Kind {
			break
		}
		if next = next.slice(next.First, to); len(r.Data)+len(next.Data) > size {
			break
		}
		r.Count += next.Count
		r.Data = r.Data[:len(r.Data)+len(next.Data)]
	}
	return r
}

// bytesAfter returns how many cached bytes follow index, counting the whole of a batch that it cuts.
func (c *cache) bytesAfter(index uint64) int {
	if len(c.chunks) == 0 || index >= c.chunks[len(c.chunks)-1].last {
		return 0
	}
	ch := c.find(index + 1)
	if ch == nil {
		return int(c.total - c.chunks[0].offset)
	}
	return int(c.total-ch.offset) - ch.marks[ch.find(index+1)].at
}

// truncate drops the entries from index on.
func (c *cache) truncate(index uint64) {
	c.chunks = slices.DeleteFunc(c.chunks, func(ch *chunk) bool { return ch.first() >= index })
	ch := c.find(index)
	if ch == nil {
		return
	}
	i := ch.find(index - 1)
	kept := ch.batch(i).slice(0, index-1)
	ch.marks, ch.data = ch.marks[:i+1], ch.data[:ch.marks[i].at+len(kept.Data)]
	ch.last, ch.cut = index-1, true
}

// evict drops the oldest chunk. Reuse is safe only when no write or apply can be reading it.
func (c *cache) evict(reuse bool) {
	ch := c.chunks[0]
	c.chunks = slices.Delete(c.chunks, 0, 1)
	if reuse && !ch.cut && cap(ch.data) == c.grownBytes && len(c.spare) < maxSpareChunks {
		ch.data, ch.marks = ch.data[:0], ch.marks[:0]
		c.spare = append(c.spare, ch)
	}
}

// release drops every buffer.
func (c *cache) release() { c.chunks, c.spare, c.grownBytes = nil, nil, 0 }
