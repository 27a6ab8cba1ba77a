package observer

import (
	"context"
	"fmt"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/raftbench/raftbench/backends"
)

// Comparison is the result of reading every member's whole store.
type Comparison struct {
	Digest     string // of the leader's keys and values
	Difference string // the first that was found, or ""
}

// held is what is kept of one of the leader's records.
type held struct {
	revision, sum uint64
	seenBy        backends.NodeID // the last member that had the key
}

// Compare holds each of the cluster's members against the leader, record by record. A bug can damage one key on one
// follower, while every read through the leader looks right.
func Compare(ctx context.Context, p backends.Product, c backends.Cluster, leader backends.NodeID) (Comparison, error) {
	records := map[string]*held{}
	var digest uint64
	revision, err := p.Contents(ctx, c, c.Server(leader), func(r backends.Record) {
		records[string(r.Key)] = &held{revision: r.Revision, sum: xxh3.Hash(r.Value)}
		digest += xxh3.HashSeed(r.Value, xxh3.Hash(r.Key)) // a sum, as the records come in any order
	})
	if err != nil {
		return Comparison{}, fmt.Errorf("reading node %d: %w", leader, err)
	}
	for _, m := range c.Members {
		if m.ID == leader {
			continue
		}
		d := differences{node: m.ID, leader: leader}
		theirs, err := p.Contents(ctx, c, c.Server(m.ID), func(r backends.Record) { d.compare(r, records[string(r.Key)]) })
		if err != nil {
			return Comparison{}, fmt.Errorf("reading node %d: %w", m.ID, err)
		}
		for key, h := range records {
			if h.seenBy != m.ID {
				d.add(key, "is missing on node %d, and node %d has it at revision %d", m.ID, leader, h.revision)
			}
		}
		if text := d.describe(theirs, revision); text != "" {
			return Comparison{Difference: text}, nil
		}
	}
	return Comparison{Digest: fmt.Sprintf("%016x", digest)}, nil
}

// differences counts the keys in which a member differs from the leader, and describes the lowest.
type differences struct {
	node, leader backends.NodeID
	count        int
	key, text    string
}

func (d *differences) compare(r backends.Record, leaders *held) {
	if leaders == nil {
		d.add(string(r.Key), "is missing on node %d, and node %d has it at revision %d", d.leader, d.node, r.Revision)
		return
	}
	switch leaders.seenBy = d.node; {
	case r.Revision != leaders.revision:
		d.add(string(r.Key), "has revision %d on node %d, and %d on node %d", r.Revision, d.node, leaders.revision, d.leader)
	case xxh3.Hash(r.Value) != leaders.sum:
		d.add(string(r.Key), "has different values on node %d and node %d, both at revision %d", d.node, d.leader, r.Revision)
	}
}

func (d *differences) add(key, format string, args ...any) {
	if d.count++; d.count == 1 || key < d.key {
		d.key, d.text = key, fmt.Sprintf(format, args...)
	}
}

func (d *differences) describe(revision, leaders uint64) string {
	revisions := fmt.Sprintf("node %d is at revision %d, and the leader, node %d, at %d", d.node, revision, d.leader, leaders)
	if d.count == 0 && revision == leaders {
		return ""
	}
	if d.count == 0 {
		return revisions
	}
	const quoted = 80
	text := "key " + strconv.Quote(d.key[:min(len(d.key), quoted)]) + " " + d.text
	if d.count > 1 {
		text += fmt.Sprintf(" (%d keys differ)", d.count)
	}
	if revision != leaders {
		text += "; " + revisions
	}
	return text
}
