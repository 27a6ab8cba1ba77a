package nats

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/raftbench/raftbench/backends"
)

const codeNotMember jetstream.ErrorCode = 10044

// AddServer has nothing to do: a server joins the cluster by connecting to it.
func (*product) AddServer(_ context.Context, c backends.Cluster, _, _ backends.Server) error {
	if len(c.Members) == 1 {
		return errors.New("a lone NATS server does not run in clustered mode")
	}
	return nil
}

// PromoteServer gives the bucket one more replica, which only the new server can take.
func (p *product) PromoteServer(ctx context.Context, c backends.Cluster, leader, s backends.Server) error {
	if err := p.setReplicas(ctx, c, leader, othersThan(c, s)+1); err != nil {
		return err
	}
	r, err := p.replicaOn(ctx, c, leader)
	if err == nil && leader.ID != s.ID && !slices.Contains(r.Cluster.Replicas, peer{Name: s.Name, Current: true}) {
		return fmt.Errorf("%s has not caught up", s.Name)
	}
	return err
}

// RemoveServer takes the server out of the cluster, and then lowers the bucket's replicas to those that remain. In
// the other order, NATS would choose which replica to drop.
func (p *product) RemoveServer(ctx context.Context, c backends.Cluster, leader, s backends.Server) error {
	system, err := p.asSystem(c, leader)
	if err != nil {
		return err
	}
	if err := p.moveMetadataLeader(ctx, c, system, leader, s); err != nil {
		return err
	}
	if err := call(ctx, system, "SERVER.REMOVE", fmt.Sprintf(`{"peer": %q}`, s.Name)); err != nil && !hasCode(err, codeNotMember) {
		return err
	}
	r, err := p.replicaOn(ctx, c, leader)
	if err != nil {
		return err
	}
	if leader.ID == s.ID || slices.ContainsFunc(r.Cluster.Replicas, func(p peer) bool { return p.Name == s.Name }) {
		return fmt.Errorf("the bucket still has a replica on %s", s.Name)
	}
	return p.setReplicas(ctx, c, leader, othersThan(c, s))
}

// moveMetadataLeader returns nil once a server other than the leaving one leads the cluster's metadata. One that
// removes itself may stop before it has taken its replicas out of their groups, and then they stay listed for ever.
func (p *product) moveMetadataLeader(ctx context.Context, c backends.Cluster, system jetstream.JetStream, via, leaving backends.Server) error {
	page, err := p.reportOf(ctx, c, via)
	if err != nil {
		return err
	}
	switch page.Meta.Leader {
	case "":
		return errors.New("the cluster's metadata has no leader")
	case leaving.Name:
		err := call(ctx, system, "META.LEADER.STEPDOWN", "")
		select { // or the next attempt could depose its successor too
		case <-time.After(300 * time.Millisecond):
		case <-ctx.Done():
		}
		return errors.Join(fmt.Errorf("%s leads the cluster's metadata", leaving.Name), err)
	}
	return nil
}

// othersThan counts the voters beside a server.
func othersThan(c backends.Cluster, s backends.Server) (n int) {
	for _, m := range c.Members {
		if m.ID != s.ID && !m.Learner {
			n++
		}
	}
	return n
}

func (p *product) setReplicas(ctx context.Context, c backends.Cluster, via backends.Server, replicas int) error {
	js, err := p.to(c, via)
	if err != nil {
		return err
	}
	stream, err := js.Stream(ctx, streamName)
	if err != nil {
		return err
	}
	if config := stream.CachedInfo().Config; config.Replicas != replicas {
		config.Replicas = replicas
		if _, err := js.UpdateStream(ctx, config); err != nil {
			return fmt.Errorf("give the bucket %d replicas: %w", replicas, err)
		}
	}
	return nil
}
