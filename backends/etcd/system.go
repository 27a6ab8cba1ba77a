package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/raftbench/raftbench/backends"
)

// system is the cluster, prepared for one trial.
type system struct {
	*settings
	cluster *memberList
	admin   *clientv3.Client
	guard   *guard
	fence   fence
	demand  backends.Demand
	leaders leaderLog
	targets []*backends.ClientTarget

	halt   chan error
	halted atomic.Bool
	spent  int64

	stopWatching context.CancelFunc
	watching     sync.WaitGroup
}

func connect(ctx context.Context, options backends.Options, demand backends.Demand) (backends.System, error) {
	settings, err := parseSettings(options)
	if err != nil {
		return nil, err
	}
	s := &system{settings: settings, demand: demand, halt: make(chan error, 1)}
	if err := s.prepare(ctx); err != nil {
		s.disconnect()
		return nil, fmt.Errorf("etcd: %w", err)
	}
	ctx, s.stopWatching = context.WithCancel(context.WithoutCancel(ctx))
	for i, m := range s.cluster.members {
		s.leaders.note(s.cluster, m.first)
		s.watching.Go(func() { s.watch(ctx, i) })
	}
	return s, nil
}

// watch polls one member until ctx ends.
func (s *system) watch(ctx context.Context, i int) {
	m, interval := s.cluster.members[i], pollInterval
	if m.scraped {
		interval = scrapeInterval
	}
	for sleep(ctx, interval) {
		if status, err := m.status(ctx); err == nil {
			s.guard.correct(i, status)
			s.leaders.note(s.cluster, status)
		}
	}
}

func (s *system) prepare(ctx context.Context) (err error) {
	if s.cluster, err = s.findMembers(ctx); err != nil {
		return err
	}
	if s.guard, err = newGuard(s.cluster, s.demand, s.settings, s.stop); err != nil {
		return err
	}
	if s.admin, err = s.dial(s.endpoints...); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // a claim that was cut short might hold, with nobody to give it back
	if err := s.claim(ctx); err != nil {
		return err
	}
	if err := s.grantLease(ctx); err != nil {
		_, deleteErr := s.deleteKeys(ctx)
		return errors.Join(err, deleteErr)
	}
	return nil
}

// firstKey and endKey bound the trial's keys. The key that is the bare prefix holds the claim.
func (s *system) firstKey() string { return s.prefix + "\x00" }
func (s *system) endKey() string   { return clientv3.GetPrefixRangeEnd(s.prefix) }

// claim takes the prefix if it is empty, in one step, so that two runs can never delete each other's keys.
func (s *system) claim(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	// The count comes first because the comparison loads every key that it covers.
	held, err := s.admin.Get(ctx, s.prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil {
		return fmt.Errorf("read the prefix %q: %w", s.prefix, explain(err))
	}
	if held.Count == 0 {
		claimed, err := s.admin.Txn(ctx).
			If(clientv3.Compare(clientv3.CreateRevision(s.prefix).WithPrefix(), "=", 0)).
			Then(clientv3.OpPut(s.prefix, "in use by raftbench since "+time.Now().UTC().Format(time.RFC3339))).Commit()
		if err != nil {
			return fmt.Errorf("claim the prefix %q: %w", s.prefix, explain(err))
		}
		if claimed.Succeeded {
			s.fence.claim = &pb.Compare{
				Key: []byte(s.prefix), Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: claimed.Header.GetRevision()},
			}
			return nil
		}
	}
	return fmt.Errorf("the prefix %q already holds keys (%d): choose another with --etcd-prefix, "+
		"or if a killed run left them, delete them with etcdctl del --prefix", s.prefix, max(held.Count, 1))
}

func (s *system) Describe() (backends.Description, int) {
	d := description()
	var versions []string
	for _, m := range s.cluster.members {
		versions = append(versions, m.first.Version)
	}
	slices.Sort(versions)
	d.Version = strings.Join(slices.Compact(versions), ", ")
	if s.tls != nil {
		d.Transport += " with TLS"
	}
	return d, len(s.cluster.ids)
}

func (s *system) Dial(deliver func([]backends.Reply)) (backends.Target, error) {
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	pool, err := newPool(ctx, s.settings, s.endpoints, s.demand.Connections)
	if err != nil {
		return nil, fmt.Errorf("etcd: open %d connections: %w", s.demand.Connections, err)
	}
	inner := &client{pool: pool, prefix: s.prefix, fence: s.fence, previous: !s.demand.Unchecked}
	target := backends.NewClientTarget(guarded{inner, s}, deliver)
	s.targets = append(s.targets, target)
	return target, nil
}

// Leaders implements backends.LeaderWatcher.
func (s *system) Leaders() []backends.LeaderChange { return s.leaders.all() }

// Spent implements backends.SpaceMeter.
func (s *system) Spent() (service string, bytes int64) { return s.cluster.name, s.spent }

func (s *system) Halt() <-chan error { return s.halt }

// stop lets no more writes out. The first reason is the one reported.
func (s *system) stop(reason error) {
	if !s.halted.Swap(true) {
		s.halt <- reason
	}
}

func (s *system) Close(ctx context.Context) (notes []string, err error) {
	defer s.disconnect()
	s.stopWatching()
	s.watching.Wait()
	for _, t := range s.targets {
		err = errors.Join(err, t.Close())
	}
	s.spent = s.guard.spent()
	revision, deleteErr := s.deleteKeys(ctx)
	if deleteErr != nil {
		return nil, errors.Join(err, fmt.Errorf("keys are left in etcd under %q; delete them with etcdctl del --prefix: %w", s.prefix, deleteErr))
	}
	reclaimErr := s.reclaim(ctx, revision)
	if reclaimErr == nil && s.compact { // the next trial reuses the space
		s.spent = 0
	}
	notes = []string{s.leftBehind(ctx)}
	if names := s.cluster.unwatched; len(names) > 0 {
		notes = append(notes, "the quota of these members of etcd was not watched, since they are not in --endpoints and "+
			"did not answer without a login: "+strings.Join(names, ", "))
	}
	return notes, errors.Join(err, reclaimErr)
}

func (s *system) disconnect() {
	s.cluster.close()
	if s.admin != nil {
		s.admin.Close()
	}
}
