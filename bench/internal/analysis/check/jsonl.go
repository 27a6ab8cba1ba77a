package check

import (
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/textfile"
)

// Lines checks a history in JSON Lines. Its lines may come in any order, so it is held in memory. Errors carry the
// name.
func Lines(ctx context.Context, name string, r io.Reader, options Options) (Verdict, error) {
	h, err := readLines(ctx, name, r, int64(options.Skew))
	if err != nil {
		return Verdict{}, err
	}
	verdict, err := judge(ctx, h, options.Budget)
	if err != nil {
		return Verdict{}, fmt.Errorf("%s: %w", name, err)
	}
	return verdict, nil
}

// listing is a history that was read from text.
type listing struct {
	ok, others []event
	table      keyTable
	values     keyTable // a value is its number here plus one
	unplaced   bool     // some ok operation has no position
}

func readLines(ctx context.Context, name string, r io.Reader, skew int64) (*listing, error) {
	h := &listing{}
	lines := textfile.NewLines(name, r)
	for text, more := lines.Next(); more; text, more = lines.Next() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		e, err := h.parse(text)
		if err != nil {
			return nil, lines.At(err)
		}
		e.ref = uint64(lines.Number())
		if e.outcome == backends.OK {
			e.end = widen(e.end, skew)
			h.ok = append(h.ok, e)
		} else {
			h.others = append(h.others, e)
		}
	}
	if h.unplaced {
		// The order of the replies is a guess that costs little, and that the replay verifies like any other.
		for i := range h.ok {
			h.ok[i].position = uint64(h.ok[i].end) + 1<<63
		}
	}
	return h, lines.Err()
}

func (h *listing) open(ctx context.Context, visit func(*event)) error {
	for i := range h.others {
		visit(&h.others[i])
	}
	return ctx.Err()
}

func (h *listing) finished(ctx context.Context, visit func([]event, int64)) error {
	visit(h.ok, never)
	return ctx.Err()
}

func (h *listing) keys() *keyTable { return &h.table }

func (h *listing) valueName(value uint64) string {
	if value == absent {
		return "null"
	}
	return quote(h.values.names[value-1])
}

func (h *listing) refName(ref uint64) string { return "line " + strconv.FormatUint(ref, 10) }
