package logstore

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/raftbench/raftbench/internal/disk"
)

const (
	// The first segment is small because Open has to wait for it.
	firstSegmentBytes = 1 << 20
	// Zeros are synced in pieces, so that a log sync never queues behind many.
	preallocateStepBytes = 256 << 10
	// maxSpares covers the log between two snapshots at the default settings.
	maxSpares = 32
)

// pool keeps the next segment ready, and turns compacted segments into future
// ones. A sync of blocks that were written before changes no metadata, which
// makes it about twice as fast.
type pool struct {
	folder        folder
	segmentBytes  int64
	sync          func(disk.File) error
	wake          chan struct{} // nil when there is no goroutine
	done          chan struct{}
	preallocating atomic.Bool

	// These belong to whoever runs work.
	nextSeq uint64
	spares  []uint64
	zeros   []byte

	mu      sync.Mutex
	ready   []*segment
	retired []uint64
	closed  bool
	err     error
}

func (p *pool) start(inline bool) error {
	if !inline {
		p.wake, p.done = make(chan struct{}, 1), make(chan struct{})
		go func() {
			defer close(p.done)
			for range p.wake {
				if p.work() != nil {
					return // failure reports it
				}
			}
		}()
	}
	return p.signal()
}

func (p *pool) signal() error {
	if p.wake == nil {
		return p.work()
	}
	select {
	case p.wake <- struct{}{}:
	default:
	}
	return nil
}

// take returns the next segment, or nil if there is none with that many bytes
// preallocated.
func (p *pool) take(preallocated int64) (*segment, error) {
	p.mu.Lock()
	if err := p.err; err != nil || len(p.ready) == 0 || p.ready[0].preallocated < preallocated {
		p.mu.Unlock()
		return nil, err
	}
	next := p.ready[0]
	p.ready = p.ready[1:]
	p.mu.Unlock()
	return next, p.signal()
}

// failure returns the error that stopped the background work, if any.
func (p *pool) failure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}

// setPreallocating says whether new segments are to be preallocated.
func (p *pool) setPreallocating(on bool) error {
	p.preallocating.Store(on)
	return p.signal()
}

// retire takes over the log's oldest segments.
func (p *pool) retire(old []sealedSegment) error {
	p.mu.Lock()
	for _, s := range old {
		p.retired = append(p.retired, s.seq)
	}
	err := p.err
	p.mu.Unlock()
	if err != nil {
		return err
	}
	return p.signal()
}

// work works until there is nothing to do.
func (p *pool) work() error {
	for job := p.nextJob(); job != nil; job = p.nextJob() {
		if err := job(); err != nil {
			p.mu.Lock()
			p.err = err
			p.mu.Unlock()
			return err
		}
	}
	return nil
}

func (p *pool) nextJob() func() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted := len(p.ready) == 0 && !p.closed
	switch {
	case len(p.retired) > 0 && (!wanted || len(p.spares) == 0): // retiring may supply what is wanted
		old := p.retired[0]
		p.retired = p.retired[1:]
		return func() error { return p.recycle(old) }
	case wanted:
		return p.prepare
	case len(p.ready) > 0 && p.ready[0].preallocated < p.segmentBytes && p.preallocating.Load():
		// The whole queue is taken, so that the log cannot skip this segment.
		queue := p.ready
		p.ready = nil
		return func() error {
			defer p.enqueue(queue...)
			return p.preallocate(queue[0], p.segmentBytes)
		}
	}
	return nil
}

// recycle takes a segment out of the log. They go one durable step at a time,
// oldest first, so that a crash leaves no gap.
func (p *pool) recycle(seq uint64) error {
	path := p.folder.path(seq, extSegment)
	size, err := p.folder.size(path)
	if err != nil {
		return err
	}
	if len(p.spares) >= maxSpares || size < p.segmentBytes || size > 4*p.segmentBytes {
		return p.folder.remove(path)
	}
	p.spares = append(p.spares, seq)
	return p.folder.rename(path, p.folder.path(seq, extSpare))
}

// prepare makes the next segment. Reuse is only a change of name: the new
// sequence number voids every batch in the file.
func (p *pool) prepare() error {
	seq := p.nextSeq
	if n := len(p.spares); n > 0 {
		spare := p.folder.path(p.spares[n-1], extSpare)
		p.spares = p.spares[:n-1]
		current, err := p.folder.isCurrentSegment(spare)
		if err != nil {
			return err
		}
		if !current { // its preamble cannot be changed in place, since a crash could ruin that block
			if err := p.folder.remove(spare); err != nil {
				return err
			}
			return p.prepare()
		}
		if err := p.folder.rename(spare, p.folder.path(seq, extSegment)); err != nil {
			return err
		}
	} else if err := p.folder.createSegment(seq); err != nil {
		return err
	}
	p.nextSeq++
	return p.openAndEnqueue(seq)
}

// preallocate extends an empty segment with zeros, up to size or until that is no longer wanted.
func (p *pool) preallocate(s *segment, size int64) error {
	if p.zeros == nil {
		p.zeros = disk.Contiguous(roundUp(int(min(p.segmentBytes, preallocateStepBytes)), s.block), s.block)
	}
	for s.preallocated < size && p.preallocating.Load() {
		at := roundUp(s.preallocated, s.block)
		n := roundUp(int(min(max(size-at, 1), int64(len(p.zeros)))), s.block)
		if _, err := s.file.WriteAt(p.zeros[:n], at); err != nil {
			return err
		}
		if err := p.sync(s.file); err != nil {
			return err
		}
		s.preallocated = at + int64(n)
	}
	return nil
}

// openAndEnqueue queues an empty segment for use.
func (p *pool) openAndEnqueue(seq uint64) error {
	s, err := openSegment(p.folder, seq, preambleBytes)
	if err == nil {
		p.enqueue(s)
	}
	return err
}

func (p *pool) enqueue(segments ...*segment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ready = append(p.ready, segments...)
}

// close finishes retiring segments, and cuts short the preallocation of a new one.
func (p *pool) close() error {
	p.preallocating.Store(false)
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	if p.wake != nil {
		close(p.wake)
		<-p.done
	}
	err := p.err
	for _, s := range p.ready {
		err = errors.Join(err, s.file.Close())
	}
	return err
}
