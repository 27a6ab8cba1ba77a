package check

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/textfile"
)

// Lines checks a history in text: raftbench's operations as JSON, or Jepsen's as EDN or JSON. They stand one on each line
// or in one list. The history is held in memory. Errors carry the name.
func Lines(ctx context.Context, name string, r io.Reader, options Options) (Verdict, error) {
	h := &listing{skew: int64(options.Skew)}
	if err := h.read(ctx, name, r); err != nil {
		return Verdict{}, err
	}
	preset := h.preset(options.Initial)
	if h.unplaced {
		// The order of the replies is a guess that costs little, and that the replay verifies like any other.
		for i := range h.ok {
			h.ok[i].position = uint64(h.ok[i].end) + 1<<63
		}
	}
	verdict, err := judge(ctx, h, options.Budget)
	if err != nil {
		return Verdict{}, fmt.Errorf("%s: %w", name, err)
	}
	verdict.Operations -= preset
	return verdict, nil
}

// listing is a history that was read from text. An event's ref is the number of its entry, from 1.
type listing struct {
	ok, others []event
	table      keyTable
	values     keyTable // a value is its number here plus one
	unplaced   bool     // some ok operation has no position
	skew       int64
	lines      []int // of each entry
	crowded    bool  // some entries share a line
}

// An EDN history starts with a comment, a tag, a list in round brackets, or a map whose first key is a keyword.
var (
	startOfEDN  = regexp.MustCompile(`^[\s\[]*(;|#[a-z_]|\(|\{\s*:)`)
	startOfList = regexp.MustCompile(`^\s*(\[|\{\s*\n)`) // or objects that are spread over lines, as jq prints them
)

func (h *listing) read(ctx context.Context, name string, r io.Reader) error {
	in := bufio.NewReader(textfile.NewReader(r))
	head, _ := in.Peek(in.Size()) // a failure shows again at the first read
	isEDN, history := startOfEDN.Match(head), &jepsen{listing: h, pending: map[string]event{}}
	defer history.finish()
	if isEDN || startOfList.Match(head) {
		for entries := (&records{in: in}); ctx.Err() == nil; {
			text, err := entries.next()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err == nil {
				if err = h.add(text, entries.line, isEDN, history); err != nil && h.crowded {
					err = fmt.Errorf("entry %d: %w", len(h.lines), err)
				}
			}
			if err != nil {
				return fmt.Errorf("%s:%d: %w", name, entries.line, err)
			}
		}
		return ctx.Err()
	}
	lines := textfile.NewLines(name, in)
	for text, more := lines.Next(); more && ctx.Err() == nil; text, more = lines.Next() {
		if err := h.add(text, lines.Number(), false, history); err != nil {
			return lines.At(err)
		}
	}
	return errors.Join(ctx.Err(), lines.Err())
}

// add reads one entry. The first one shows whether a history in JSON is raftbench's or Jepsen's.
func (h *listing) add(text []byte, line int, isEDN bool, history *jepsen) error {
	h.crowded = h.crowded || len(h.lines) > 0 && h.lines[len(h.lines)-1] == line
	h.lines = append(h.lines, line)
	ref := uint64(len(h.lines))
	if ref == 1 {
		history.chosen = isEDN || isJepsenJSON(text)
	}
	switch {
	case bytes.HasPrefix(text, []byte(magic[:len(magic)-1])):
		return errors.New("this is one generator's part of a trial's history: name the trial's folder")
	case !utf8.Valid(text): // a decoder would make different values equal
		return errors.New("not UTF-8: save the file in that encoding")
	case history.chosen && h.skew > 0:
		return errors.New("a Jepsen history is ordered by its entries and not by clocks, so it takes no --skew")
	case isEDN:
		op, found, err := decodeEDN(text)
		if !found {
			return err
		}
		return history.add(op, ref)
	case history.chosen:
		op, err := decodeJepsenJSON(text)
		if err != nil {
			return err
		}
		return history.add(op, ref)
	}
	e, err := h.parse(text)
	e.ref = ref
	h.keep(e)
	return err
}

func (h *listing) keep(e event) {
	if e.outcome == backends.OK {
		e.end = widen(e.end, h.skew)
		h.ok = append(h.ok, e)
	} else {
		h.others = append(h.others, e)
	}
}

func (h *listing) valueNumber(text string) uint64 { return uint64(h.values.number([]byte(text))) + 1 }

// preset gives every key its initial value, by a write that ends before the history starts. It returns how many it added.
func (h *listing) preset(initial *string) int64 {
	if initial == nil || len(h.table.names) == 0 {
		return 0
	}
	before := max(slices.MinFunc(slices.Concat(h.ok, h.others), byStart).start, longAgo+1) - 1
	for key := range h.table.names {
		h.ok = append(h.ok, event{kind: backends.Put, outcome: backends.OK, start: before, end: before, key: int32(key), value: h.valueNumber(*initial), blind: true})
	}
	return int64(len(h.table.names))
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

func (h *listing) refName(ref uint64) string {
	switch {
	case ref == 0:
		return "the initial value"
	case h.crowded || ref > uint64(len(h.lines)):
		return "entry " + strconv.FormatUint(ref, 10)
	}
	return "line " + strconv.Itoa(h.lines[ref-1])
}
