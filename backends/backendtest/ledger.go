package backendtest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/raftbench/raftbench/backends"
)

// command is the number of a proposal. Every attempt gets a new one, so none may be applied twice.
// The upper half holds its group.
type command uint64

const groupShift = 32

// encode repeats the number, so that a receiver can tell damaged bytes.
func (c command) encode() []byte {
	words := 1 + int(c%8)
	if c%1000 == 0 {
		words = 16 << 10
	}
	return bytes.Repeat(binary.LittleEndian.AppendUint64(nil, uint64(c)), words)
}

func decodeCommand(data []byte) (command, bool) {
	if len(data) < 8 {
		return 0, false
	}
	c := command(binary.LittleEndian.Uint64(data))
	return c, bytes.Equal(data, c.encode())
}

// record is one applied command.
type record struct {
	Index   uint64
	Command command
}

// ledger holds what all replicas of a group have done, and notes the first violation of the contract. Callbacks
// write to it from any goroutine; the case's own goroutine reports the violation.
type ledger struct {
	mu        sync.Mutex
	violation error
	issued    command
	log       []record // the state of every replica must be a prefix of this
	position  map[command]int
	never     map[command]bool // the adapter promised not to apply these
	dropped   map[command]bool
	leaders   map[uint64]backends.NodeID // by term
}

func newLedger(group int) *ledger {
	return &ledger{
		issued:   command(group) << groupShift,
		position: map[command]int{},
		never:    map[command]bool{},
		dropped:  map[command]bool{},
		leaders:  map[uint64]backends.NodeID{},
	}
}

func (l *ledger) failf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failLocked(format, args...)
}

func (l *ledger) failLocked(format string, args ...any) {
	if l.violation == nil {
		l.violation = fmt.Errorf(format, args...)
	}
}

// takeViolation returns a violation once.
func (l *ledger) takeViolation() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.violation
	l.violation = nil
	return err
}

func (l *ledger) issue() command {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.issued++
	return l.issued
}

// length is the number of commands that any replica has applied.
func (l *ledger) length() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.log)
}

// applied notes that a node's state holds r at the given position.
func (l *ledger) applied(node backends.NodeID, position int, r record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, repeated := l.position[r.Command]
	switch {
	case r.Command>>groupShift != l.issued>>groupShift:
		l.failLocked("node %d applied a command of group %d", node, r.Command>>groupShift+1)
	case position < len(l.log):
		if l.log[position] != r {
			l.failLocked("the log was lost or has diverged: node %d applied %+v in place %d, where %+v had been applied",
				node, r, position, l.log[position])
		}
	case repeated:
		l.failLocked("node %d applied command %d twice", node, r.Command)
	case l.never[r.Command]:
		l.failLocked("node %d applied command %d, which was reported as certainly not applied", node, r.Command)
	case position > 0 && r.Index <= l.log[len(l.log)-1].Index:
		l.failLocked("node %d applied index %d after index %d", node, r.Index, l.log[len(l.log)-1].Index)
	default:
		l.position[r.Command] = position
		l.log = append(l.log, r)
	}
}

func (l *ledger) drop(c command, certain bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c>>groupShift != l.issued>>groupShift {
		l.failLocked("Dropped was given a command of group %d", c>>groupShift+1)
	}
	l.dropped[c] = true
	if !certain {
		return
	}
	l.never[c] = true
	if _, ok := l.position[c]; ok {
		l.failLocked("command %d was applied, and then reported as certainly not applied", c)
	}
}

// outcomes counts the commands that some replica has applied, and those that are neither applied nor dropped.
func (l *ledger) outcomes(cmds []command) (applied, open int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range cmds {
		if _, ok := l.position[c]; ok {
			applied++
		} else if !l.dropped[c] {
			open++
		}
	}
	return applied, open
}

func (l *ledger) elected(leader backends.NodeID, term uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if other, ok := l.leaders[term]; ok && other != leader {
		l.failLocked("LeaderChanged named both node %d and node %d for term %d", other, leader, term)
	}
	l.leaders[term] = leader
}
