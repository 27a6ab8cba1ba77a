package etcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// deletePage keeps each deletion short, since it holds up all other writes of the cluster.
	deletePage = 5000
	// deleteAttempts outlast an election. An attempt that is caught in one takes up to answerTimeout.
	deleteAttempts = 4
	retryDelay     = 500 * time.Millisecond
	// maintenanceTimeout is for a compaction or a defragmentation, which rewrite the database.
	maintenanceTimeout = 5 * time.Minute
)

// deleteKeys shuts late writes out, deletes the trial's keys and then its claim, and returns the revision after that.
func (s *system) deleteKeys(ctx context.Context) (revision int64, err error) {
	err = retry(ctx, func(ctx context.Context) error {
		_, err := s.admin.Put(ctx, s.prefix, "being cleaned up by raftbench")
		return err
	})
	if errors.Is(err, rpctypes.ErrNoSpace) { // a full cluster takes no late put either, but still deletes
		err = nil
	}
	for more := true; more && err == nil; {
		err = retry(ctx, func(ctx context.Context) (err error) {
			more, err = s.deleteSome(ctx)
			return err
		})
	}
	if err == nil {
		err = retry(ctx, s.revokeLease)
	}
	if err != nil {
		return 0, err
	}
	err = retry(ctx, func(ctx context.Context) error {
		resp, err := s.admin.Delete(ctx, s.prefix)
		if err == nil {
			revision = resp.Header.GetRevision()
		}
		return err
	})
	return revision, err
}

// revokeLease comes after the deletions, since it would delete all of the lease's keys in one long step.
func (s *system) revokeLease(ctx context.Context) error {
	if s.fence.lease == 0 {
		return nil
	}
	_, err := s.admin.Revoke(ctx, clientv3.LeaseID(s.fence.lease))
	if errors.Is(err, rpctypes.ErrLeaseNotFound) { // an earlier attempt worked
		return nil
	}
	return err
}

func (s *system) deleteSome(ctx context.Context) (found bool, err error) {
	page, err := s.admin.Get(ctx, s.firstKey(), clientv3.WithRange(s.endKey()), clientv3.WithKeysOnly(), clientv3.WithLimit(deletePage))
	if err != nil || len(page.Kvs) == 0 {
		return false, err
	}
	_, err = s.admin.Delete(ctx, s.firstKey(), clientv3.WithRange(string(page.Kvs[len(page.Kvs)-1].Key)+"\x00"))
	return true, err
}

// retry repeats a call that is safe to repeat.
func retry(ctx context.Context, call func(context.Context) error) (err error) {
	for range deleteAttempts {
		attempt, cancel := context.WithTimeout(ctx, answerTimeout)
		err = call(attempt)
		cancel()
		if err == nil || !sleep(ctx, retryDelay) {
			break
		}
	}
	return explain(err)
}

// sleep returns false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// reclaim compacts and defragments, each only if it was asked for.
func (s *system) reclaim(ctx context.Context, revision int64) error {
	ctx, cancel := context.WithTimeout(ctx, maintenanceTimeout)
	defer cancel()
	if s.compact {
		if _, err := s.admin.Compact(ctx, revision, clientv3.WithCompactPhysical()); err != nil {
			return fmt.Errorf("compact etcd: %w", explain(err))
		}
	}
	if !s.defragment {
		return nil
	}
	for _, m := range s.cluster.members {
		// A physical compaction waits only for the member that was asked; its repeat is refused, but waits too.
		if s.compact {
			_, _ = pb.NewKVClient(m.client.ActiveConnection()).Compact(ctx, &pb.CompactionRequest{Revision: revision, Physical: true})
		}
		if _, err := pb.NewMaintenanceClient(m.client.ActiveConnection()).Defragment(ctx, &pb.DefragmentRequest{}); err != nil {
			return fmt.Errorf("defragment %s: %w", m.endpoint, explain(clientv3.ContextError(ctx, err)))
		}
	}
	return nil
}

// leftBehind says how much space the trial still takes, on the member that grew most.
func (s *system) leftBehind(ctx context.Context) string {
	sleep(ctx, 2*pollInterval) // for the deletions to show in the sizes
	var worst *member
	var now *pb.StatusResponse
	for _, m := range s.cluster.members {
		status, err := m.status(ctx)
		if err == nil && (worst == nil || status.DbSize-m.first.DbSize > now.DbSize-worst.first.DbSize) {
			worst, now = m, status
		}
	}
	if worst == nil {
		return "the trial's keys are deleted, but no member of etcd said how much space is left behind"
	}
	note := fmt.Sprintf("left behind in etcd: %s in use for old revisions, and a file grown by %s; %s now holds %s, %d%% of its quota of %s",
		size(inUse(now)-inUse(worst.first)), size(now.DbSize-worst.first.DbSize), worst.endpoint, size(now.DbSize),
		now.DbSize*100/worst.quota, size(worst.quota))
	if !s.compact || !s.defragment {
		note += " (--etcd-compact and --etcd-defragment give it back)"
	}
	return note
}
