package check

import (
	"bytes"
	"errors"
	"fmt"
	"html"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/raftbench/raftbench/backends"
)

const (
	drawTimeout = 10 * time.Second
	quotedRunes = 80 // of a key or value in a message
	citedItems  = 5  // of a scan in a message
)

// describer puts events into words.
type describer struct{ source }

func quote(text string) string {
	if runes := []rune(text); len(runes) > quotedRunes {
		text = string(runes[:quotedRunes]) + "…"
	}
	return strconv.Quote(text)
}

func (d describer) keyName(key int32) string { return quote(d.keys().names[key]) }

func (d describer) cite(e *event) string { return d.refName(e.ref) + " (" + d.describe(e) + ")" }

func (d describer) describe(e *event) string {
	var text string
	switch e.kind {
	case backends.Scan:
		return d.describeScan(e)
	case backends.Get:
		text = "get"
		if e.ofScan {
			text = "scan"
		}
	case backends.Put:
		text = "put " + d.valueName(e.value)
	case backends.Delete:
		text = "delete"
	case backends.CAS:
		text = "cas " + d.valueName(e.expect) + " to " + d.valueName(e.value)
	}
	switch {
	case e.outcome == backends.Failed:
		return text + ", failed"
	case e.outcome == backends.Unknown:
		return text + ", may have happened"
	case e.kind == backends.CAS && e.swapped:
		text += ", swapped"
	case e.kind == backends.CAS:
		text += ", not swapped"
	}
	if !e.blind {
		text += ", saw " + d.valueName(e.seen)
	}
	if e.hasRevision {
		text += ", at revision " + strconv.FormatUint(e.position, 10)
	}
	if e.damaged {
		text += ", damaged"
	}
	return text
}

func (d describer) describeScan(e *event) string {
	var items []string
	for i, it := range e.scan.items {
		if i == citedItems {
			items = append(items, fmt.Sprintf("%d more", len(e.scan.items)-i))
			break
		}
		items = append(items, d.keyName(it.key)+": "+d.valueName(it.value))
	}
	return "scan from " + d.keyName(e.key) + ", saw [" + strings.Join(items, ", ") + "]"
}

func (d describer) describeState(state any, keys []int32) string {
	s, whole := state.(store)
	if !whole {
		if state == anything {
			return "any value"
		}
		return d.valueName(state.(uint64))
	}
	var present []string
	for slot, key := range keys {
		if s.get(slot) != absent && len(present) < 10*citedItems {
			present = append(present, d.keyName(key)+": "+d.valueName(s.get(slot)))
		}
	}
	return "{" + strings.Join(present, ", ") + "}"
}

// Draw writes porcupine's drawing of the operations behind a verdict of No, as a page that needs no other file.
func (v *Verdict) Draw(path string) error {
	if v.violation == nil {
		return errors.New("there is no counterexample to draw")
	}
	d, model := v.describer, keyModel(v.violation.initial)
	var keys []int32
	if table := d.keys(); v.violation.store {
		keys = table.keysOf(table.group(v.violation.events[0].key))
		model = storeModel(table, keys)
	}
	// The page shows operations as text, but states as HTML.
	model.DescribeState = func(state any) string { return html.EscapeString(d.describeState(state, keys)) }
	model.DescribeOperation = func(input, _ any) string {
		e := input.(*event)
		return d.refName(e.ref) + ", key " + d.keyName(e.key) + ": " + d.describe(e)
	}
	events := slices.SortedFunc(slices.Values(v.violation.events), byStart)
	_, info := porcupine.CheckOperationsVerbose(model, operations(events), drawTimeout)
	var page bytes.Buffer
	err := porcupine.Visualize(model, info, &page)
	if err == nil {
		err = os.WriteFile(path, page.Bytes(), 0o644)
	}
	if err != nil {
		return fmt.Errorf("drawing the counterexample: %w", err)
	}
	v.Drawing = path
	return nil
}
