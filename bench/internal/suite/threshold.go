package suite

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// Threshold is a condition on one metric of a trial, such as "p99 < 50ms".
type Threshold struct {
	Rule   string  // as written
	Op     string  // the kind of operation that the metric is of, or "" for all
	Metric string  // its name in the registry, such as p99 or errors
	Limit  float64 // in the unit of Measures
	Share  bool    // the limit was written with %

	comparison string
}

// ruleForm takes any run of comparison signs, so that a wrong one is named as such.
var ruleForm = regexp.MustCompile(`^([^<>=!\s]+)\s*([<>=!]+)\s*(.+)$`)

// ParseThreshold reads one rule.
func ParseThreshold(rule string) (Threshold, error) {
	t := Threshold{Rule: strings.TrimSpace(rule)}
	if err := t.parse(); err != nil {
		return Threshold{}, fmt.Errorf("%.80q: %w", t.Rule, err)
	}
	return t, nil
}

func (t *Threshold) parse() error {
	parts := ruleForm.FindStringSubmatch(strings.NewReplacer("≤", "<=", "≥", ">=").Replace(strings.ToLower(t.Rule)))
	if parts == nil {
		return errors.New("a threshold is a metric, a comparison and a limit, such as 'p99 < 50ms' (quote it in a shell)")
	}
	m, err := results.ParseMetric(parts[1])
	if err != nil {
		return err
	}
	if !slices.Contains([]string{"<", "<=", ">", ">=", "==", "="}, parts[2]) {
		return fmt.Errorf("%s is not one of < <= > >= ==", parts[2])
	}
	t.Op, t.Metric, t.comparison = m.Kind, strings.TrimPrefix(m.Name, m.Kind+"."), parts[2]
	t.Share = strings.HasSuffix(parts[3], "%")
	t.Limit, err = parseLimit(t.Measures(), parts[3])
	return err
}

// Measures returns the metric that the rule limits, in the form that its limit is written in.
func (t Threshold) Measures() results.Metric {
	m, _ := results.ParseMetric(strings.TrimPrefix(t.Op+"."+t.Metric, ".")) // ParseThreshold has checked the name
	if m.Other != nil && t.Share != (m.Unit == results.Share) {
		return *m.Other
	}
	return m
}

func parseLimit(m results.Metric, text string) (float64, error) {
	switch m.Unit {
	case results.Micros:
		d, err := units.ParseDuration(text)
		return float64(d) / float64(time.Microsecond), err
	case results.Millis:
		d, err := units.ParseDuration(text)
		return float64(d) / float64(time.Millisecond), err
	case results.Bytes:
		n, err := humanize.ParseBytes(text)
		if err != nil || !sizeForm.MatchString(text) {
			return 0, fmt.Errorf("%.40q is not a size such as 512MiB or 1.5GB", text)
		}
		return float64(n), nil
	case results.Share:
		digits, percent := strings.CutSuffix(text, "%")
		if !percent {
			return 0, fmt.Errorf("%s is a share, written with %%", m.Name)
		}
		n, err := parseNumber(digits)
		return n / 100, err
	case results.PerSecond:
		return parseNumber(strings.TrimSuffix(text, "/s"))
	}
	n, err := parseNumber(text)
	if n != math.Trunc(n) {
		return 0, fmt.Errorf("%s is a count; only errors and throughput take a share, written with %%", m.Name)
	}
	return n, err
}

// Judge says whether the rule held. If the trial did not measure the metric, it says neither.
func (t Threshold) Judge(trial *results.Trial) results.Threshold {
	m := t.Measures()
	v := m.Of(trial)
	if v == nil {
		return results.Threshold{Rule: t.Rule}
	}
	return results.Threshold{Rule: t.Rule, Observed: units.Format(m, *v), Held: new(t.Holds(*v))}
}

// Holds reports whether a value meets the rule. One that is over the timeout is only a lower bound, and meets none.
func (t Threshold) Holds(v float64) bool {
	return !results.IsOverTimeout(v) && (v < t.Limit && strings.Contains(t.comparison, "<") ||
		v > t.Limit && strings.Contains(t.comparison, ">") ||
		v == t.Limit && strings.Contains(t.comparison, "="))
}
