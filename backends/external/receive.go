package external

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/external/internal/frame"
)

// inbound is the state of the goroutine that reads the program's frames. Only that goroutine calls the state machine.
type inbound struct {
	opened    bool
	applied   uint64 // the last index; 0 after a restore
	entries   []backends.Entry
	views     map[uint64]*view
	writers   sync.WaitGroup // one for each view
	restoring *restore       // nil between restores
}

var receivers = map[frame.Type]struct {
	capability string
	receive    func(*replica, *frame.Body) error
}{
	frame.Done:    {"", (*replica).receiveDone},
	frame.Apply:   {"", (*replica).receiveApply},
	frame.Leader:  {"", (*replica).receiveLeader},
	frame.Dropped: {"", (*replica).receiveDropped},
	frame.Syncs:   {"", (*replica).receiveSyncs},
	frame.Members: {frame.CanMembership, (*replica).receiveMembers},
	frame.Freeze:  {frame.CanSnapshots, (*replica).receiveFreeze},
	frame.Pull:    {frame.CanSnapshots, (*replica).receivePull},
	frame.Release: {frame.CanSnapshots, (*replica).receiveRelease},
	frame.Restore: {frame.CanSnapshots, (*replica).receiveRestore},
}

// receive acts on one frame. Every receiver checks the whole frame before it acts.
func (r *replica) receive(kind frame.Type, body *frame.Body) error {
	receiver, known := receivers[kind]
	switch {
	case !known:
		return violationf("%s, which it may not send here", kind)
	case receiver.capability != "" && !r.declared.can(receiver.capability):
		return violationf("%s without the capability %s", kind, receiver.capability)
	case r.restoring != nil && (kind == frame.Apply || kind == frame.Freeze):
		return violationf("%s before the empty piece that ends `restore`", kind)
	}
	if err := receiver.receive(r, body); err != nil {
		return violationf("a bad %s: %w", kind, err)
	}
	return nil
}

func (r *replica) receiveDone(body *frame.Body) error {
	id, code, index, message := body.Number(), body.Number(), body.Number(), body.Bytes()
	if err := body.End(); err != nil {
		return err
	}
	var outcome error
	switch code {
	case frame.Success:
	case frame.NotLeader:
		outcome = backends.ErrNotLeader
	case frame.Busy:
		outcome = backends.ErrBusy
	case frame.Failure:
		const longest = 1000
		outcome = errors.New(strings.ToValidUTF8(string(message[:min(len(message), longest)]), "?"))
	default:
		return fmt.Errorf("there is no code %d", code)
	}
	done := r.takeCall(id)
	if done == nil {
		return fmt.Errorf("call %d was never made, or has been answered", id)
	}
	done(index, outcome)
	return nil
}

func (r *replica) receiveApply(body *frame.Body) error {
	entries := r.entries[:0]
	for body.More() {
		entries = append(entries, backends.Entry{Index: body.Number(), Data: body.Bytes()})
	}
	r.entries = entries
	if err := body.End(); err != nil {
		return err
	}
	for _, e := range entries {
		if e.Index <= r.applied {
			return fmt.Errorf("index %d follows index %d", e.Index, r.applied)
		}
		if len(e.Data) == 0 {
			return fmt.Errorf("the command at index %d is empty", e.Index)
		}
		r.applied = e.Index
	}
	entries, reads, err := r.logReads.split(entries)
	if err != nil {
		return err
	}
	if len(entries) > 0 {
		r.cfg.Machine.Apply(entries)
	}
	r.logReads.finish(reads, nil)
	return nil
}

func (r *replica) receiveDropped(body *frame.Body) error {
	certain := body.Flag()
	var entries []backends.Entry
	for body.More() {
		entries = append(entries, backends.Entry{Data: body.Bytes()})
	}
	if err := body.End(); err != nil {
		return err
	}
	entries, reads, err := r.logReads.split(entries)
	if err != nil {
		return err
	}
	for _, e := range entries {
		r.cfg.Dropped(e.Data, certain)
	}
	r.logReads.finish(reads, backends.ErrBusy)
	return nil
}

func (r *replica) receiveLeader(body *frame.Body) error {
	leader, term := backends.NodeID(body.Number()), body.Number()
	if err := body.End(); err != nil {
		return err
	}
	r.mu.Lock()
	changed := leader != r.status.Leader || leader != 0 && term != r.status.Term
	r.status.Leader, r.status.Term = leader, term
	r.mu.Unlock()
	if changed {
		r.leads.Store(leader == r.cfg.ID)
		r.cfg.LeaderChanged(leader, term)
		r.logReads.failAll(backends.ErrNotLeader)
	}
	return nil
}

func (r *replica) receiveSyncs(body *frame.Body) error {
	syncs := body.Number()
	if err := body.End(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status.Syncs = syncs
	return nil
}

func (r *replica) receiveMembers(body *frame.Body) error {
	changing, members := body.Flag(), byID(body.Members())
	if err := body.End(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status.Changing, r.status.Members = changing, members
	return nil
}
