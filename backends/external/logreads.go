package external

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"sync"

	"github.com/raftbench/raftbench/backends"
)

// logReads gives read barriers to a program that has none. A barrier is a marker that the node proposes, and it passes
// when that marker is applied. A first byte tells markers from commands. The methods of a nil *logReads do nothing.
type logReads struct {
	mu      sync.Mutex
	last    uint64 // starts at random, so that the markers of other nodes and of earlier runs match none of ours
	waiting map[uint64]func(error)
}

const (
	commandTag byte = iota
	markerTag
)

var commandPrefix = []byte{commandTag}

func newLogReads() *logReads {
	return &logReads{last: rand.Uint64(), waiting: map[uint64]func(error){}}
}

func (l *logReads) commandPrefix() []byte {
	if l == nil {
		return nil
	}
	return commandPrefix
}

// readThroughLog registers the barrier before it checks who leads, so that a change of leader cannot miss it.
func (r *replica) readThroughLog(done func(error)) {
	l := r.logReads
	l.mu.Lock()
	l.last++
	id := l.last
	l.waiting[id] = done
	l.mu.Unlock()
	if _, err := r.propose([]byte{markerTag}, [][]byte{binary.LittleEndian.AppendUint64(nil, id)}); err != nil {
		l.finish([]uint64{id}, err)
	}
}

// split takes the markers out of entries, and the tags off the commands.
func (l *logReads) split(entries []backends.Entry) (commands []backends.Entry, markers []uint64, err error) {
	if l == nil {
		return entries, nil, nil
	}
	commands = entries[:0]
	for _, e := range entries {
		switch {
		case len(e.Data) > 1 && e.Data[0] == commandTag:
			commands = append(commands, backends.Entry{Index: e.Index, Data: e.Data[1:]})
		case len(e.Data) == 9 && e.Data[0] == markerTag:
			markers = append(markers, binary.LittleEndian.Uint64(e.Data[1:]))
		default:
			return nil, nil, errors.New("it holds a command that no node proposed")
		}
	}
	return commands, markers, nil
}

// finish answers those of the markers' barriers that still wait here.
func (l *logReads) finish(markers []uint64, err error) {
	for _, id := range markers {
		l.mu.Lock()
		done := l.waiting[id]
		delete(l.waiting, id)
		l.mu.Unlock()
		if done != nil {
			done(err)
		}
	}
}

func (l *logReads) failAll(err error) {
	if l == nil {
		return
	}
	l.mu.Lock()
	waiting := l.waiting
	l.waiting = map[uint64]func(error){}
	l.mu.Unlock()
	for _, done := range waiting {
		done(err)
	}
}
