package check

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/suggest"
)

// line is one operation as JSON. Fields stay raw to tell a missing one from null: a misspelt "value" must not be
// read as an absent key.
type line struct {
	Op, Outcome, Key, Value, Expect, Swapped, Position, Limit, Items json.RawMessage

	Start json.RawMessage `json:"start_ns"`
	End   json.RawMessage `json:"end_ns"`
}

// The names are in the order of backends.Op and backends.Outcome, which start at 1.
var (
	opNames      = []string{"get", "put", "delete", "cas", "scan"}
	outcomeNames = []string{"ok", "failed", "unknown"}
)

// fields reads the fields of one line, and keeps the first complaint.
type fields struct {
	*listing
	err error
}

func (h *listing) parse(text []byte) (event, error) {
	var l line
	if err := json.Unmarshal(text, &l); err != nil {
		if wrongType := (*json.UnmarshalTypeError)(nil); errors.As(err, &wrongType) {
			err = fmt.Errorf("found %s", wrongType.Value)
		}
		return event{}, fmt.Errorf("each line or entry must be one whole JSON object: %w", err)
	}
	f := fields{listing: h}
	e := event{
		kind:    backends.Op(f.choice("op", l.Op, opNames)),
		outcome: backends.Outcome(f.choice("outcome", l.Outcome, outcomeNames)),
		start:   f.integer("start_ns", l.Start),
		end:     never,
		blind:   true,
	}
	f.request(&e, &l)
	if e.outcome == backends.OK {
		f.reply(&e, &l)
	}
	return e, f.err
}

func (f *fields) request(e *event, l *line) {
	e.key = f.table.number([]byte(f.text("key", l.Key)))
	if e.kind == backends.CAS {
		e.expect = f.value("expect", l.Expect)
	}
	if e.kind == backends.Put || e.kind == backends.CAS {
		if e.value = f.value("value", l.Value); e.value == absent {
			f.complain(`a write's "value" cannot be null: removing a key is a delete`)
		}
	}
}

func (f *fields) reply(e *event, l *line) {
	if e.end = f.integer("end_ns", l.End); e.end < e.start {
		f.complain("end_ns %d is before start_ns %d", e.end, e.start)
	}
	if isNull(l.Position) {
		f.unplaced = true
	} else {
		e.position = uint64(f.count("position", l.Position))
	}
	switch e.kind {
	case backends.Get:
		e.seen, e.blind = f.value("value", l.Value), false
	case backends.CAS:
		if f.choice("swapped", l.Swapped, []string{"true", "false"}) == 1 {
			e.seen, e.swapped, e.blind = e.expect, true, false
		}
	case backends.Scan:
		e.scan = f.scan(l)
	}
}

func (f *fields) scan(l *line) *scan {
	s := &scan{limit: int(f.count("limit", l.Limit))}
	var items []struct{ Key, Value json.RawMessage }
	if json.Unmarshal(l.Items, &items) != nil {
		f.complain(`a scan needs "items", a list such as [{"key": "k", "value": "3"}]`)
	}
	for _, it := range items {
		key := f.table.number([]byte(f.text("key", it.Key)))
		s.items = append(s.items, item{key: key, value: f.value("value", it.Value)})
	}
	return s
}

func (f *fields) complain(format string, args ...any) {
	f.err = cmp.Or(f.err, fmt.Errorf(format, args...))
}

func isNull(raw json.RawMessage) bool { return raw == nil || string(raw) == "null" }

// text reads a string. A number or truth value counts as the text that spells it.
func (f *fields) text(name string, raw json.RawMessage) string {
	switch {
	case isNull(raw):
		f.complain("%q is missing", name)
	case raw[0] == '{' || raw[0] == '[':
		f.complain("%q must be a string or a number", name)
	case raw[0] == '"':
		var s string
		f.err = cmp.Or(f.err, json.Unmarshal(raw, &s))
		return s
	}
	return string(raw)
}

func (f *fields) value(name string, raw json.RawMessage) uint64 {
	if raw == nil {
		f.complain("%q is missing: write null for a key that has no value", name)
	}
	if isNull(raw) {
		return absent
	}
	return f.valueNumber(f.text(name, raw))
}

// choice returns the word's place among the valid ones, from 1.
func (f *fields) choice(name string, raw json.RawMessage, valid []string) int {
	word := strings.TrimSpace(f.text(name, raw))
	for i, v := range valid {
		if strings.EqualFold(word, v) {
			return i + 1
		}
	}
	f.err = cmp.Or(f.err, suggest.Unknown(name, word, valid))
	return 0
}

func (f *fields) integer(name string, raw json.RawMessage) int64 {
	text := strings.TrimSpace(f.text(name, raw))
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	// Data frames write a column with gaps as floats: 25.0, or 1.7e18.
	x, err := strconv.ParseFloat(text, 64)
	if err != nil || x != math.Trunc(x) || math.Abs(x) >= math.MaxInt64 {
		f.complain("%q must be a whole number that fits 64 bits, not %s", name, quote(text))
		return 0
	}
	return int64(x)
}

func (f *fields) count(name string, raw json.RawMessage) int64 {
	n := f.integer(name, raw)
	if n < 0 {
		f.complain("%q cannot be negative", name)
	}
	return n
}
