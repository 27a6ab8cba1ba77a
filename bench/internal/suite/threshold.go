package suite

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/internal/suggest"
	"github.com/raftbench/raftbench/results"
)

// Threshold is a condition on one figure of a trial, such as "p99 < 50ms".
type Threshold struct {
	Rule   string  // as written
	Op     string  // the kind of operation that the figure is of, or "" for all
	Metric string  // such as p99, p999 or errors
	Limit  float64 // microseconds for a time; with Share, a share of one
	Share  bool    // errors as a share of the operations, or throughput as a share of what was offered

	comparison string
}

var latencies = map[string]func(results.Latency) float64{
	"mean":   func(l results.Latency) float64 { return l.Mean },
	"stddev": func(l results.Latency) float64 { return l.StdDev },
	"p50":    func(l results.Latency) float64 { return l.P50 },
	"p90":    func(l results.Latency) float64 { return l.P90 },
	"p95":    func(l results.Latency) float64 { return l.P95 },
	"p99":    func(l results.Latency) float64 { return l.P99 },
	"p999":   func(l results.Latency) float64 { return l.P999 },
	"max":    func(l results.Latency) float64 { return l.Max },
}

var (
	metrics = append(slices.Sorted(maps.Keys(latencies)), "throughput", "errors", "downtime", "elections", "lost_writes", "cpu")
	// ruleForm takes any run of comparison signs, so that a wrong one is named as such.
	ruleForm = regexp.MustCompile(`^([^<>=!\s]+)\s*([<>=!]+)\s*(.+)$`)
)

// ParseThreshold reads one rule.
func ParseThreshold(rule string) (Threshold, error) {
	t := Threshold{Rule: strings.TrimSpace(rule)}
	if err := t.parse(); err != nil {
		return Threshold{}, fmt.Errorf("%.80q: %w", t.Rule, err)
	}
	return t, nil
}

func (t *Threshold) parse() error {
	m := ruleForm.FindStringSubmatch(strings.NewReplacer("≤", "<=", "≥", ">=").Replace(strings.ToLower(t.Rule)))
	if m == nil {
		return errors.New("a threshold is a figure, a comparison and a limit, such as 'p99 < 50ms' (quote it in a shell)")
	}
	t.Metric, t.comparison = strings.NewReplacer("p99.9", "p999", "median", "p50").Replace(m[1]), m[2]
	if op, metric, ok := strings.Cut(t.Metric, "."); ok && slices.Contains(kindNames(), op) {
		t.Op, t.Metric = op, metric
	}
	switch comparisons := []string{"<", "<=", ">", ">=", "==", "="}; {
	case !slices.Contains(metrics, t.Metric):
		return suggest.Unknown("figure", t.Metric, metrics)
	case !slices.Contains(comparisons, t.comparison):
		return fmt.Errorf("%s is not one of < <= > >= ==", t.comparison)
	case t.Op != "" && latencies[t.Metric] == nil && t.Metric != "errors":
		return fmt.Errorf("%s is not measured for each kind of operation", t.Metric)
	}
	return t.parseLimit(m[3])
}

func (t *Threshold) isTime() bool {
	return latencies[t.Metric] != nil || t.Metric == "downtime" || t.Metric == "cpu"
}

func (t *Threshold) parseLimit(text string) (err error) {
	if t.isTime() {
		d, err := units.ParseDuration(text)
		t.Limit = float64(d) / float64(time.Microsecond)
		return err
	}
	if t.Metric == "throughput" || t.Metric == "errors" {
		text, t.Share = strings.CutSuffix(strings.TrimSuffix(text, "/s"), "%")
	}
	switch t.Limit, err = parseNumber(text); {
	case t.Share:
		t.Limit /= 100
	case t.Metric != "throughput" && t.Limit != math.Trunc(t.Limit):
		return fmt.Errorf("%s is a count; only errors and throughput take a share, written with %%", t.Metric)
	}
	return err
}

// Judge says whether the rule held. If the trial lacks the figure, it says neither.
func (t Threshold) Judge(trial *results.Trial) results.Threshold {
	v, measured := t.observe(trial)
	if !measured {
		return results.Threshold{Rule: t.Rule}
	}
	held := v < t.Limit && strings.Contains(t.comparison, "<") ||
		v > t.Limit && strings.Contains(t.comparison, ">") ||
		v == t.Limit && strings.Contains(t.comparison, "=")
	format := units.Number
	switch {
	case t.Share:
		format = units.Percent
	case t.isTime():
		format = units.Micros
	case t.Metric == "throughput":
		format = units.Rate
	}
	return results.Threshold{Rule: t.Rule, Observed: format(v), Held: &held}
}

func (t Threshold) observe(trial *results.Trial) (float64, bool) {
	ops, latency := trial.Ops, trial.Latency
	if t.Op != "" {
		stats := trial.ByOp[t.Op]
		ops, latency = &stats.Ops, &stats.Latency
	}
	ran := ops != nil && ops.Intended > 0
	switch {
	case latencies[t.Metric] != nil && latency != nil && (ran || ops == nil):
		return latencies[t.Metric](*latency), true
	case t.Metric == "errors" && ran && t.Share:
		return float64(ops.Failed+ops.Unknown) / float64(ops.Intended), true
	case t.Metric == "errors" && ran:
		return float64(ops.Failed + ops.Unknown), true
	case t.Metric == "throughput" && !t.Share:
		return scaled(trial.Throughput, 1)
	case t.Metric == "throughput" && ran && trial.WindowMillis > 0:
		return scaled(trial.Throughput, trial.WindowMillis/1000/float64(ops.Intended))
	case t.Metric == "downtime":
		return scaled(trial.DowntimeMillis, 1000)
	case t.Metric == "elections":
		return scaled(trial.Elections, 1)
	case t.Metric == "lost_writes":
		return scaled(trial.LostWrites, 1)
	case t.Metric == "cpu" && trial.CPUPerOp != nil:
		return scaled(trial.CPUPerOp.Nodes, 1)
	}
	return 0, false
}

func scaled[T int | int64 | float64](figure *T, factor float64) (float64, bool) {
	if figure == nil {
		return 0, false
	}
	return float64(*figure) * factor, true
}
