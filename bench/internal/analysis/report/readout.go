package report

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/results"
)

// readout holds a timeline's values for page.js, which shows those of the step under the pointer or the keyboard's cursor.
type readout struct {
	Axis    float64         `json:"axis"` // the seconds that the charts span
	Times   json.RawMessage `json:"times"`
	Columns []readoutColumn `json:"columns"`
	Events  []readoutEvent  `json:"events"`

	steps             []step
	length, usualRate float64 // for the scales
}

type readoutColumn struct {
	Name   string          `json:"name"` // empty if it continues the column before it
	Unit   string          `json:"unit"`
	Values json.RawMessage `json:"values"`
}

type readoutEvent struct {
	From float64 `json:"from"`
	To   float64 `json:"to"`
	Text string  `json:"text"`
}

func newReadout(t *results.Trial, steps []step) *readout {
	const mostSteps = 600 // more than a chart has pixels
	out := &readout{length: t.WindowMillis / 1e3, Events: []readoutEvent{}}
	var rates []float64
	for _, s := range steps {
		out.length, rates = max(out.length, s.middle), append(rates, s.rate())
		if compare.OpenLoop(t) { // bursts that were offered belong on the scale
			out.usualRate = max(out.usualRate, float64(s.Ops.Intended)/s.length)
		}
	}
	if slices.Sort(rates); len(rates) > 0 {
		out.usualRate = max(out.usualRate, rates[len(rates)*3/4])
	}
	for stretch := range slices.Chunk(steps, len(steps)/mostSteps+1) {
		slowest := stretch[0]
		for _, s := range stretch {
			if p99Of(s.Latency) > p99Of(slowest.Latency) {
				slowest = s
			}
		}
		out.steps = append(out.steps, slowest)
	}
	out.Times = out.values(7, func(s step) float64 { return s.middle })
	return out
}

func (out *readout) add(name, unit string, of func(step) float64) {
	out.Columns = append(out.Columns, readoutColumn{name, unit, out.values(3, of)})
}

// values writes null for what was not measured, and -1 for what is over the timeout. Large values keep every whole digit.
func (out *readout) values(digits int, of func(step) float64) json.RawMessage {
	list := []byte{'['}
	for i, s := range out.steps {
		if i > 0 {
			list = append(list, ',')
		}
		switch v := of(s); {
		case math.IsNaN(v):
			list = append(list, "null"...)
		case math.IsInf(v, 0):
			list = append(list, "-1"...)
		case v >= math.Pow10(digits-1):
			list = strconv.AppendFloat(list, v, 'f', 0, 64)
		default:
			list = strconv.AppendFloat(list, v, 'g', digits, 64)
		}
	}
	return append(list, ']')
}

func (out *readout) addEvents(events []event) {
	for _, e := range events {
		out.Events = append(out.Events, readoutEvent{e.From, e.To, e.words()})
	}
}

// JSON is what the page holds.
func (out *readout) JSON() (string, error) {
	data, err := json.Marshal(out)
	return string(data), err
}
