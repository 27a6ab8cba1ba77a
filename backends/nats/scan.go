package nats

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/raftbench/raftbench/backends"
)

// sortedCopy answers scans from a copy of the leader's whole bucket, which it reads anew whenever that has changed.
// That is too slow for a workload, and is meant for reading the store back after the load.
type sortedCopy struct {
	mu       sync.Mutex
	revision uint64
	items    []backends.Item
}

func (c *sortedCopy) scan(ctx context.Context, js jetstream.JetStream, from []byte, limit int) (backends.Reply, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refresh(ctx, js); err != nil {
		return backends.Reply{}, err
	}
	first, _ := slices.BinarySearchFunc(c.items, from, func(item backends.Item, key []byte) int { return bytes.Compare(item.Key, key) })
	return backends.Reply{Position: c.revision, Items: c.items[first:min(first+limit, len(c.items))]}, nil
}

// refresh returns once the leader's last revision is that of the copy.
func (c *sortedCopy) refresh(ctx context.Context, js jetstream.JetStream) error {
	for {
		// Just after a restart NATS may drop a request without a reply, so one attempt must not take all the time.
		attempt, cancel := context.WithTimeout(ctx, answerTimeout)
		stream, err := js.Stream(attempt, streamName)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			continue
		}
		if errors.Is(err, jetstream.ErrStreamNotFound) { // it has vanished, so every write counts as lost
			c.revision, c.items = 0, nil
			return nil
		}
		if err != nil {
			return err
		}
		info, leader := stream.CachedInfo(), ""
		if info.Cluster != nil {
			if leader = info.Cluster.Leader; leader == "" {
				return jetstream.ErrNoStreamResponse
			}
		}
		if info.State.LastSeq == c.revision {
			return nil
		}
		var items []backends.Item
		err = readReplica(ctx, js, leader, func(r backends.Record) {
			if len(r.Value) > 0 { // only the marker of a delete has no stamp
				items = append(items, backends.Item{Key: r.Key, ID: backends.StampedID(r.Value), Value: r.Value})
			}
		})
		if err != nil {
			return err
		}
		slices.SortFunc(items, func(a, b backends.Item) int { return bytes.Compare(a.Key, b.Key) })
		c.revision, c.items = info.State.LastSeq, items
	}
}
