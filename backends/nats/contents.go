package nats

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/raftbench/raftbench/backends"
)

// answerTimeout bounds each request of reading a replica, since NATS may drop one without a reply.
const answerTimeout = 3 * time.Second

// Contents implements backends.Product. A deleted key is a record too, with no value, as the stream keeps its marker.
func (p *product) Contents(ctx context.Context, c backends.Cluster, s backends.Server, visit func(backends.Record)) (uint64, error) {
	r, err := p.replicaOn(ctx, c, s)
	if err != nil {
		return 0, err
	}
	js, err := p.to(c, s)
	if err != nil {
		return 0, err
	}
	return r.State.LastSeq, readReplica(ctx, js, s.Name, visit)
}

// readReplica visits the copy of the bucket that the named server holds.
func readReplica(ctx context.Context, js jetstream.JetStream, server string, visit func(backends.Record)) error {
	consumer, err := consumerOn(ctx, js, server)
	if err != nil {
		return err
	}
	defer dismiss(ctx, js, consumer)
	messages, err := consumer.Messages(jetstream.PullMaxBytes(16 << 20))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for pending := consumer.CachedInfo().NumPending; pending > 0; {
		waiting, cancel := context.WithTimeout(ctx, answerTimeout)
		msg, err := messages.Next(jetstream.NextContext(waiting))
		cancel()
		if err != nil {
			return fmt.Errorf("read the bucket on %s: %w", server, err)
		}
		about, err := msg.Metadata()
		if err != nil {
			return err
		}
		pending = about.NumPending
		visit(backends.Record{Key: unescape(strings.TrimPrefix(msg.Subject(), subjectPrefix)), Value: msg.Data(), Revision: about.Sequence.Stream})
	}
	return nil
}

// consumerOn returns a consumer that runs on the named server, and so reads that server's copy. No request can name
// a replica, but NATS places an unreplicated consumer on one at random, so it asks until the right one comes up.
func consumerOn(ctx context.Context, js jetstream.JetStream, server string) (jetstream.Consumer, error) {
	const attempts = 200
	config := jetstream.ConsumerConfig{Replicas: 1, MemoryStorage: true, AckPolicy: jetstream.AckNonePolicy, InactiveThreshold: time.Minute}
	for range attempts {
		attempt, cancel := context.WithTimeout(ctx, answerTimeout)
		consumer, err := js.CreateConsumer(attempt, streamName, config)
		cancel()
		if err != nil {
			return nil, fmt.Errorf("create a consumer: %w", err)
		}
		if place := consumer.CachedInfo().Cluster; place == nil || place.Leader == server {
			return consumer, nil
		}
		dismiss(ctx, js, consumer)
	}
	return nil, fmt.Errorf("none of %d consumers was placed on %s", attempts, server)
}

func dismiss(ctx context.Context, js jetstream.JetStream, consumer jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = js.DeleteConsumer(ctx, streamName, consumer.CachedInfo().Name) // otherwise it expires
}
