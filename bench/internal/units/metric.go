package units

import "github.com/raftbench/raftbench/results"

var formats = map[results.Unit]func(float64) string{
	results.PerSecond: Rate, results.Micros: Micros, results.Millis: Millis,
	results.Bytes: Bytes, results.Share: Percent, results.Count: Number,
}

// Format writes a value of a metric.
func Format(m results.Metric, v float64) string {
	if results.IsOverTimeout(v) {
		return results.OverTimeout
	}
	return formats[m.Unit](v)
}
