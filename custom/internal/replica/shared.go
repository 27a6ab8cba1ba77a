package replica

import (
	"fmt"
	"time"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/internal/logstore"
)

// Shared is the storage of a host, whose replicas of many groups have one log. Whoever drives it calls Reclaim while
// WantsReclaim is true.
type Shared struct {
	*logstore.Shared
	changes []logstore.Change // Persist's scratch space
}

// OpenShared recovers the log in dir, or starts a new one.
func OpenShared(dir string, opts logstore.Options) (*Shared, error) {
	log, err := logstore.OpenShared(dir, opts)
	if err != nil {
		return nil, err
	}
	return &Shared{Shared: log}, nil
}

// Open recovers the server of one group, or starts a new one. No other Replica of that group may be in use.
func (s *Shared) Open(group uint64, cfg core.Config, now time.Duration) (*Replica, error) {
	log := s.Group(group)
	r := &Replica{log: log, group: log}
	found, err := log.Recover(r.replayer(cfg))
	if err == nil {
		err = r.start(cfg, found, now)
	}
	if err != nil {
		return nil, fmt.Errorf("recover group %d: %w", group, err)
	}
	return r, nil
}

// Pending is a Write that a replica's NextWrite returned.
type Pending struct {
	Replica *Replica
	Write   *core.Write
}

// Persist carries out the Writes of different groups with one write and one sync. One call runs at a time. After an
// error every group must stop, and not call Saved.
func (s *Shared) Persist(writes []Pending) error {
	s.changes = s.changes[:0]
	for _, p := range writes {
		s.changes = append(s.changes, logstore.Change{Group: p.Replica.group, Batch: p.Replica.batch(p.Write), Compact: p.Write.Compact})
	}
	err := s.Append(s.changes)
	for _, p := range writes {
		clear(p.Replica.parts)
	}
	if err != nil {
		return err
	}
	return s.Sync()
}
