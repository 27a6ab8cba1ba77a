package driver

import (
	"context"
	"fmt"
	"slices"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/workloads"
)

// pagesAtOnce is how many groups are read back at a time. One after another, thousands would take minutes across regions.
const pagesAtOnce = 128

// pages is a stream of scans, one for each group that has more to read.
type pages struct {
	from [][]byte // the first key of each
	size int
	next [][]byte // where the full ones ended
}

func (p *pages) Next(op *workloads.Op) bool {
	if len(p.from) == 0 {
		return false
	}
	*op = workloads.Op{Kind: workloads.Scan, Key: p.from[0], Size: p.size}
	p.from = p.from[1:]
	return true
}

func (*pages) Err() error   { return nil }
func (*pages) Close() error { return nil }

// readBack puts the final state of every group into the history, so that lost writes are counted, not assumed.
func (g *generator) readBack(ctx context.Context) error {
	ranges, router := g.load.Ranges, g.load.Ranges.Router()
	atOnce := min(ranges.Groups(), pagesAtOnce)
	pageBytes := min(1<<20, 16<<20/atOnce)
	valueBytes := max(g.load.Workload.Describe().MaxValueSize, 1)
	p := &pages{size: min(4096, max(1, pageBytes/valueBytes))}
	for group := range ranges.Groups() {
		p.next = append(p.next, ranges.First(group))
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ended := func(op *operation, r *backends.Reply) {
		if r.Outcome != backends.OK {
			stop(fmt.Errorf("reading the store back%s: no answer within %s", g.load.inGroup(op), setupTimeout))
		} else if len(r.Items) >= p.size {
			// A wrong reply could lead into another group, or backwards, and so round and round. The check reports it.
			after := append(slices.Clone(r.Items[len(r.Items)-1].Key), 0)
			if router.Group(after) == op.request.Group && slices.Compare(after, op.key) > 0 {
				p.next = append(p.next, after)
			}
		}
	}
	for len(p.next) > 0 {
		p.from, p.next = p.next, nil
		round := &phase{stream: p, share: Share{Of: 1}, end: never, clients: min(atOnce, max(1, 16<<20/valueBytes)),
			timeout: setupTimeout, readBack: true, ended: ended}
		if err := g.run(ctx, nil, round); err != nil {
			return err
		}
	}
	return nil
}

// inGroup names an operation's group in a message, if there are several.
func (l Load) inGroup(op *operation) string {
	if len(l.Ranges) == 0 {
		return ""
	}
	return fmt.Sprintf(" in group %d", op.request.Group+1)
}
