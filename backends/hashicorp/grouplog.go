package hashicorp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/cockroachdb/pebble"
	"github.com/hashicorp/raft"
)

// A key is a kind, the group, and then an entry's index or the name of a value.
const (
	entryKind = 'e'
	valueKind = 'v'
)

const (
	readAheadEntries = 256
	readAheadBytes   = 64 << 10
)

// groupLog is one group's part of a sharedLog.
type groupLog struct {
	shared *sharedLog
	group  uint16

	mu          sync.Mutex
	first, last uint64 // both 0 if there are no entries
	// The library reads entries one by one, and a seek in Pebble visits many files. So a read fetches the entries after
	// it too. Each follower that catches up reads at a place of its own.
	ahead     [4][]raft.Log
	nextAhead int
}

func (s *sharedLog) group(group int) (*groupLog, error) {
	l := &groupLog{shared: s, group: uint16(group)}
	entries := l.scan(0, math.MaxUint64)
	if entries.First() {
		l.first = indexOf(entries.Key())
	}
	if entries.Last() {
		l.last = indexOf(entries.Key())
	}
	return l, entries.Close()
}

func (l *groupLog) entryKey(buf []byte, index uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint16(append(buf, entryKind), l.group), index)
}

func indexOf(key []byte) uint64 { return binary.BigEndian.Uint64(key[3:]) }

func (l *groupLog) valueKey(name []byte) []byte {
	return append(binary.BigEndian.AppendUint16([]byte{valueKind}, l.group), name...)
}

func (l *groupLog) scan(from, before uint64) *pebble.Iterator {
	return l.shared.db.NewIter(&pebble.IterOptions{LowerBound: l.entryKey(nil, from), UpperBound: l.entryKey(nil, before)})
}

// IsMonotonic has the library delete the whole log when it installs a snapshot, as it does with raft-wal.
func (*groupLog) IsMonotonic() bool { return true }

func (l *groupLog) FirstIndex() (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.first, nil
}

func (l *groupLog) LastIndex() (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last, nil
}

func (l *groupLog) GetLog(index uint64, log *raft.Log) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if index == 0 || index < l.first || index > l.last {
		return raft.ErrLogNotFound
	}
	for i, run := range l.ahead {
		if len(run) > 0 && index-run[0].Index < uint64(len(run)) {
			*log = run[index-run[0].Index]
			if index == run[len(run)-1].Index {
				l.ahead[i] = nil
			}
			return nil
		}
	}
	return l.shared.use(func() error {
		run, err := l.readFrom(index)
		if err != nil {
			return err
		}
		*log = run[0]
		if len(run) > 1 {
			l.ahead[l.nextAhead], l.nextAhead = run, (l.nextAhead+1)%len(l.ahead)
		}
		return nil
	})
}

// readFrom returns at least one entry, and consecutive ones.
func (l *groupLog) readFrom(index uint64) (run []raft.Log, err error) {
	entries := l.scan(index, min(index+readAheadEntries, l.last+1))
	size := 0
	for ok := entries.First(); ok && err == nil && size < readAheadBytes && indexOf(entries.Key()) == index; ok = entries.Next() {
		d := decoder{rest: bytes.Clone(entries.Value())}
		size += len(d.rest)
		run = append(run, d.entry(index))
		err = d.finish()
		index++
	}
	if err = errors.Join(err, entries.Close()); err != nil {
		return nil, fmt.Errorf("reading the log: %w", err)
	}
	if len(run) == 0 {
		return nil, raft.ErrLogNotFound
	}
	return run, nil
}

func (l *groupLog) StoreLog(log *raft.Log) error { return l.StoreLogs([]*raft.Log{log}) }

func (l *groupLog) StoreLogs(logs []*raft.Log) error {
	err := l.shared.write(func(batch *pebble.Batch) {
		key, value := make([]byte, 0, 16), make([]byte, 0, 256)
		for _, log := range logs {
			value = appendEntry(value[:0], log)
			_ = batch.Set(l.entryKey(key, log.Index), value, nil)
		}
	})
	if err != nil || len(logs) == 0 {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.first == 0 {
		l.first = logs[0].Index
	}
	l.last = logs[len(logs)-1].Index
	return nil
}

// DeleteRange takes the start of the log, its end, or all of it.
func (l *groupLog) DeleteRange(from, to uint64) error {
	err := l.shared.write(func(batch *pebble.Batch) {
		_ = batch.DeleteRange(l.entryKey(nil, from), l.entryKey(nil, to+1), nil)
	})
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.ahead[:])
	switch {
	case from <= l.first && to >= l.last:
		l.first, l.last = 0, 0
	case from <= l.first:
		l.first = max(l.first, to+1)
	default:
		l.last = min(l.last, from-1)
	}
	return nil
}

func (l *groupLog) Set(name, value []byte) error {
	return l.shared.write(func(batch *pebble.Batch) { _ = batch.Set(l.valueKey(name), value, nil) })
}

// Get returns nothing, and no error, for a value that was never set.
func (l *groupLog) Get(name []byte) (value []byte, err error) {
	err = l.shared.use(func() error {
		found, release, err := l.shared.db.Get(l.valueKey(name))
		if errors.Is(err, pebble.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		value = bytes.Clone(found)
		return release.Close()
	})
	return value, err
}

func (l *groupLog) SetUint64(name []byte, value uint64) error {
	return l.Set(name, binary.AppendUvarint(nil, value))
}

func (l *groupLog) GetUint64(name []byte) (uint64, error) {
	value, err := l.Get(name)
	n, _ := binary.Uvarint(value)
	return n, err
}
