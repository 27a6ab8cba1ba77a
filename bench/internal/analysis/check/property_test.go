package check

import (
	"bytes"
	"encoding/json"
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/raftbench/raftbench/backends"
)

var seeds = flag.Int("seeds", 2000, "how many random histories each property test tries")

const smallKeys = 3

// oracle asks porcupine about the whole store, with a model that shares nothing with the package's. With values
// above zero it judges the history as asLines writes it: writes name nothing, and there are that many values.
func oracle(s *service, ops []Op, values uint64) bool {
	type state [smallKeys]uint64
	model := porcupine.Model{
		Init: func() any { return state{} },
		Step: func(before, input, _ any) (bool, any) {
			cells, op := before.(state), input.(Op)
			key := slices.IndexFunc(s.keys, func(k []byte) bool { return bytes.Equal(k, op.Key) })
			held, unknown := cells[key], op.Outcome == backends.Unknown
			named := unknown || values > 0 || op.Blind || op.Seen == held
			switch op.Kind {
			case backends.Get:
				return fold(op.Seen, values) == held && (values > 0 || held == 0 || op.Sum == sumOf(held)), cells
			case backends.Put:
				cells[key] = fold(op.ID, values)
			case backends.Delete:
				cells[key] = 0
			case backends.CAS:
				swaps := held == fold(op.Expect, values)
				if named = named && (unknown || swaps == op.Swapped); swaps {
					cells[key] = fold(op.ID, values)
				}
			case backends.Scan:
				want := Op{Limit: op.Limit}
				(&service{keys: s.keys, cells: cells[:]}).scan(&want, key)
				return slices.EqualFunc(want.Items, op.Items, func(a, b Item) bool {
					return bytes.Equal(a.Key, b.Key) && a.ID == fold(b.ID, values)
				}), cells
			}
			return named, cells
		},
	}
	var history []porcupine.Operation
	for _, op := range ops {
		if op.Outcome == backends.OK {
			history = append(history, porcupine.Operation{Input: op, Call: op.Start, Return: op.End})
		} else if op.Outcome == backends.Unknown && op.Kind != backends.Get && op.Kind != backends.Scan {
			history = append(history, porcupine.Operation{Input: op, Call: op.Start, Return: math.MaxInt64})
		}
	}
	return porcupine.CheckOperations(model, history)
}

func fold(id, values uint64) uint64 {
	if id == 0 || values == 0 {
		return id
	}
	return 1 + id%values
}

func asLines(t *testing.T, ops []Op, values uint64, positions bool) *bytes.Buffer {
	value := func(id uint64) any {
		if id == 0 {
			return nil
		}
		return strconv.FormatUint(fold(id, values), 10)
	}
	var text bytes.Buffer
	for _, op := range ops {
		items := []map[string]any{}
		for _, it := range op.Items {
			items = append(items, map[string]any{"key": string(it.Key), "value": value(it.ID)})
		}
		l := map[string]any{
			"op": opNames[op.Kind-1], "outcome": outcomeNames[op.Outcome-1], "key": string(op.Key), "start_ns": op.Start,
			"end_ns": op.End, "value": value(op.ID), "expect": value(op.Expect), "swapped": op.Swapped,
			"limit": op.Limit, "items": items,
		}
		if op.Kind == backends.Get {
			l["value"] = value(op.Seen)
		}
		if positions {
			l["position"] = op.Position
		}
		must(t, json.NewEncoder(&text).Encode(l))
	}
	return &text
}

func mutate(rng *rand.Rand, ops []Op) {
	op, other := &ops[rng.IntN(len(ops))], ops[rng.IntN(len(ops))]
	switch rng.IntN(9) {
	case 0, 1:
		if op.Seen = other.Seen; op.Kind == backends.Get {
			op.Sum = sumOf(op.Seen)
		}
	case 2:
		op.Position = other.Position
	case 3:
		op.Start, op.End = other.Start, other.End
	case 4:
		op.End = op.Start
	case 5:
		op.Start = op.End
	case 6:
		op.Outcome = backends.Failed + backends.Outcome(rng.IntN(2))
	case 7:
		op.Swapped = op.Kind == backends.CAS && !op.Swapped
	case 8:
		op.Items = other.Items
	}
}

func smallHistory(seed uint64) (s *service, ops []Op, mutated bool) {
	kinds := [][]backends.Op{allKinds, allKinds[:4], allKinds[:2]}[seed%3]
	s = newService(seed, 1+int(seed/3%smallKeys), 1+int(seed/9%4), kinds...)
	s.latency, s.revisions, s.noReadBack = 6, seed%2 == 0, true
	count := 4 + s.rng.IntN(14)
	if s.unknown = 0.25; seed%7 == 0 { // long enough to be cut into pieces
		count, s.unknown = 120, 0.03
	}
	ops = s.history(count)
	for range seed % 5 {
		mutate(s.rng, ops)
	}
	return s, ops, seed%5 > 0
}

// inMemory passes operations through the file's coding, without the file.
type inMemory struct {
	listing
	names spool
}

func (m *inMemory) valueName(value uint64) string { return m.names.valueName(value) }

func transcode(t *testing.T, ops []Op, e *encoder, d *decoder) *inMemory {
	m := &inMemory{}
	d.table = &m.table
	for _, op := range ops {
		e.block, d.open = e.block[:0], op.Outcome != backends.OK
		e.record(&op)
		var err error
		if d.open {
			m.others, err = d.block(e.block, m.others)
		} else {
			m.ok, err = d.block(e.block, m.ok)
		}
		must(t, err)
	}
	return m
}

func TestAgreesWithPorcupineOnRandomHistories(t *testing.T) {
	e, d := encoder{}, &decoder{}
	tally := map[string]int{}
	for seed := range uint64(*seeds) {
		s, ops, mutated := smallHistory(seed)
		legal := oracle(s, ops, 0)
		src := transcode(t, ops, &e, d)
		r, err := runReplay(t.Context(), src)
		must(t, err)
		if r.proven() && !legal {
			t.Fatalf("seed %d: the fast path accepts what porcupine rejects", seed)
		}
		if !mutated && !r.proven() {
			t.Fatalf("seed %d: an honest history needed more than the fast path", seed)
		}
		verdict, err := judge(t.Context(), src, 0)
		must(t, err)
		if verdict.Linearizable != yesOrNo(legal) {
			t.Fatalf("seed %d: %s (%s), but porcupine says %s", seed, verdict.Linearizable, verdict.Reason, yesOrNo(legal))
		}
		if v := verdict.violation; v != nil && !v.store && porcupine.CheckOperations(keyModel(v.initial), operations(v.events)) {
			t.Fatalf("seed %d: the drawing shows nothing wrong for: %s", seed, v.reason)
		}
		tally[verdict.Linearizable+strconv.FormatBool(r.proven())]++
	}
	for _, kind := range []string{"yestrue", "yesfalse", "nofalse"} {
		if tally[kind] < *seeds/50 {
			t.Errorf("too few cases of some kind to mean anything: %v", tally)
		}
	}
}

func TestAgreesWithPorcupineWhenValuesRepeat(t *testing.T) {
	for seed := range uint64(*seeds) {
		s, ops, _ := smallHistory(seed)
		values := []uint64{2, 5, 1000}[s.rng.IntN(3)]
		verdict, err := Lines(t.Context(), "random", asLines(t, ops, values, s.rng.IntN(2) == 0), Options{})
		must(t, err)
		if want := yesOrNo(oracle(s, ops, values)); verdict.Linearizable != want {
			t.Fatalf("seed %d: %s (%s), but porcupine says %s", seed, verdict.Linearizable, verdict.Reason, want)
		}
	}
}

func yesOrNo(legal bool) string {
	if legal {
		return Yes
	}
	return No
}
