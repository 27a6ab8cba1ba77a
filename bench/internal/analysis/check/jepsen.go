package check

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"olympos.io/encoding/edn"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/suggest"
)

// jepsenOp is one entry of a Jepsen history: an invocation or a completion. The fields are what a decoder built.
type jepsenOp struct{ Type, F, Process, Value, Key, Index any }

// Clojure prints these in exceptions and in a nemesis's values, though they are not EDN: an object's address, a ratio,
// and a number that is not finite. Strings are matched too, so that they can be left as they are.
var notEDN = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[\s\[(]-?(?:0x[0-9a-f]+|\d+/\d+|##-?[A-Za-z]+)`)

// decodeEDN returns false for an entry that #_ discards.
func decodeEDN(text []byte) (op jepsenOp, found bool, err error) {
	var entry any
	if err = edn.Unmarshal(text, &entry); errors.Is(err, io.EOF) {
		return op, false, nil
	} else if err != nil {
		err = edn.Unmarshal(notEDN.ReplaceAllFunc(text, func(match []byte) []byte {
			if match[0] == '"' {
				return match
			}
			return fmt.Appendf(nil, "%c%q", match[0], match[1:])
		}), &entry)
	}
	if tagged, ok := entry.(edn.Tag); ok {
		entry = tagged.Value
	}
	fields, isMap := entry.(map[any]any)
	if err != nil || !isMap {
		return op, false, fmt.Errorf("not valid EDN for an operation: %w", cmp.Or(err, errors.New("it is no map")))
	}
	get := func(name edn.Keyword) any { return fields[name] }
	if _, has := fields[edn.Keyword("value")]; !has && get("type") == edn.Keyword("ok") && get("process") != edn.Keyword("nemesis") {
		return op, false, errors.New(":value is missing: write nil for a register that has none")
	}
	return jepsenOp{get("type"), get("f"), get("process"), get("value"), get("key"), get("index")}, true, nil
}

func isJepsenJSON(text []byte) bool {
	var first struct{ Op, Type, F json.RawMessage }
	return json.Unmarshal(text, &first) == nil && first.Op == nil && first.Type != nil && first.F != nil
}

func decodeJepsenJSON(text []byte) (op jepsenOp, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err = decoder.Decode(&op); err == nil && decoder.More() {
		err = errors.New("each line must be one JSON object")
	}
	return op, err
}

// scalar returns the text of a value that is not nil and no collection.
func scalar(v any) (string, bool) {
	switch v := v.(type) {
	case string, int64, float64, bool, json.Number, edn.Keyword, edn.Symbol:
		return fmt.Sprint(v), true
	case big.Int:
		return v.String(), true
	case edn.Tag: // such as a #uuid
		return scalar(v.Value)
	}
	return "", false
}

// word returns a keyword or a string without its colon.
func word(v any) string {
	text, _ := scalar(v)
	return strings.ToLower(strings.TrimPrefix(text, ":"))
}

func pair(v any) (first, second any, ok bool) {
	if list, _ := v.([]any); len(list) == 2 {
		return list[0], list[1], true
	}
	return nil, nil, false
}

var (
	jepsenKinds    = map[string]backends.Op{"read": backends.Get, "get": backends.Get, "write": backends.Put, "put": backends.Put, "cas": backends.CAS}
	jepsenOutcomes = map[string]backends.Outcome{"ok": backends.OK, "fail": backends.Failed, "info": backends.Unknown}
)

// jepsen pairs each invocation with its process's next entry, which completes it. As in Jepsen's own checker, time is the
// order of the entries.
type jepsen struct {
	*listing
	pending map[string]event // by process
	keyed   bool             // values are [key value], as jepsen.independent writes them
	chosen  bool             // the file is a Jepsen history
	started bool
	index   int64 // the last :index, plus one
}

func (j *jepsen) add(op jepsenOp, ref uint64) error {
	if index, err := strconv.ParseInt(word(op.Index), 10, 64); err == nil {
		if index < j.index {
			return fmt.Errorf("the :index goes back to %d: the entries must be those of one history, in order", index)
		}
		j.index = index + 1
	}
	process, stage := word(op.Process), word(op.Type)
	kind, known := jepsenKinds[word(op.F)]
	outcome, completes := jepsenOutcomes[stage]
	e, running := j.pending[process]
	switch {
	case process == "nemesis":
		return nil
	case process == "":
		return errors.New(":process is missing")
	case !completes && stage != "invoke":
		return suggest.Unknown(":type", stage, []string{"invoke", "ok", "fail", "info"})
	case !known:
		return fmt.Errorf(":f is %s, but only registers can be checked: :read, :write and :cas", quote(word(op.F)))
	case running && !completes:
		return fmt.Errorf("process %.40s invokes an operation before its last one has completed", process)
	case !running && completes || running && e.kind != kind:
		return fmt.Errorf("process %.40s completes a %s that it has not invoked", process, word(op.F))
	case !completes:
		e = event{kind: kind, outcome: backends.Unknown, start: int64(ref), end: never, ref: ref, blind: true}
		err := j.readValue(&e, op)
		j.pending[process] = e
		return err
	}
	delete(j.pending, process)
	if e.outcome = outcome; outcome == backends.OK {
		if err := j.complete(&e, op, int64(ref)); err != nil {
			return err
		}
	}
	j.keep(e)
	return nil
}

func (j *jepsen) complete(e *event, op jepsenOp, end int64) error {
	invoked := *e
	if err := j.readValue(e, op); err != nil {
		return err
	}
	if e.key != invoked.key || e.value != invoked.value || e.expect != invoked.expect {
		return errors.New("the completion has another key or argument than its invocation")
	}
	e.end, e.blind, j.unplaced = end, e.kind == backends.Put, true
	if e.kind == backends.CAS { // one that did not swap is recorded as :fail
		e.seen, e.swapped = e.expect, true
	}
	return nil
}

// readValue fills in the key and the values. The first operation shows whether the history has keys.
func (j *jepsen) readValue(e *event, op jepsenOp) error {
	key, value := op.Key, op.Value
	first, second, keyed := pair(value)
	if e.kind == backends.CAS {
		_, _, keyed = pair(second)
	}
	if !j.started {
		j.keyed, j.started = keyed, true
	}
	if keyed != j.keyed {
		return errors.New("some values are [key value] and some are not, but a register must hold a number, a string or a keyword")
	} else if keyed {
		key, value = first, second
	}
	name, ok := scalar(key)
	if key == nil {
		name, ok = "register", true
	}
	e.key = j.table.number([]byte(name))
	number := func(v any) uint64 {
		text, isScalar := scalar(v)
		if ok = ok && (isScalar || v == nil); v == nil {
			return absent
		}
		return j.valueNumber(text)
	}
	switch old, next, isPair := pair(value); {
	case e.kind == backends.Get && e.outcome == backends.OK:
		e.seen = number(value)
	case e.kind == backends.Put:
		e.value = number(value)
	case e.kind == backends.CAS && (!isPair || next == nil):
		return errors.New("the value of a cas is [old new], and new cannot be nil")
	case e.kind == backends.CAS:
		e.expect, e.value = number(old), number(next)
	}
	if !ok {
		return errors.New("a key or a value must be a number, a string or a keyword: only plain registers can be checked")
	}
	return nil
}

func (j *jepsen) keep(e event) {
	if e.kind == backends.Put && e.value == absent {
		e.kind = backends.Delete
	}
	j.listing.keep(e)
}

// finish keeps the operations that never completed. They may have taken effect.
func (j *jepsen) finish() {
	for _, e := range slices.SortedFunc(maps.Values(j.pending), byStart) {
		j.keep(e)
	}
}
