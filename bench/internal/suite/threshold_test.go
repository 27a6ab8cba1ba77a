package suite

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/results"
)

func TestJudge(t *testing.T) {
	trial := &results.Trial{
		WindowMillis: 10000, Ops: &results.Ops{Intended: 10000, OK: 9990, Failed: 4, Unknown: 6}, Throughput: new(950.0),
		RSSPeak: &results.Split{Nodes: new(float64(300 << 20))},
		Latency: &results.Latency{P50: 800, P99: 50000, P999: 70000, Max: 90000}, DowntimeMillis: new(1500.0), Elections: new(1),
		ByOp: map[string]results.OpStats{"read": {Ops: results.Ops{Intended: 5, OK: 5}, Latency: results.Latency{P99: 900}}},
	}
	for rule, want := range map[string]string{
		"p99 < 50ms":        "false 50 ms",
		"P99<=50 ms":        "true 50 ms",
		"p99.9 < 0.1s":      "true 70 ms",
		"median ≤ 500µs":    "false 800 µs",
		"read.p99 < 1ms":    "true 900 µs",
		"med<1s":            "true 800 µs",
		"p99.0 < 1s":        "true 50 ms",
		"p(99.9) < 1s":      "true 70 ms",
		"p100 < 1h":         "false over the timeout",
		"mean > 1us":        "false over the timeout",
		"memory < 1GiB":     "true 300 MiB",
		"read.errors == 0":  "true 0",
		"errors < 0.1%":     "false 0.1%",
		"errors < 11":       "true 10",
		"throughput > 90%":  "true 95%",
		"throughput>=951/s": "false 950/s",
		"downtime < 2s":     "true 1.5 s",
		"elections = 0":     "false 1",
		"update.p99 < 1s":   "not measured",
		"lost_writes == 0":  "not measured",
		"cpu < 1s":          "not measured",
	} {
		threshold, err := ParseThreshold(rule)
		if err != nil {
			t.Fatal(err)
		}
		got := "not measured"
		if outcome := threshold.Judge(trial); outcome.Held != nil {
			got = fmt.Sprint(*outcome.Held, " ", outcome.Observed)
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", rule, got, want)
		}
		if threshold.Judge(&results.Trial{Ops: &results.Ops{}, Latency: &results.Latency{}}).Held != nil {
			t.Errorf("%s is judged on a trial with no operations", rule)
		}
	}
}

func TestBadThresholds(t *testing.T) {
	for rule, want := range map[string]string{
		"p99":                "quote it in a shell",
		"p99 < 50":           "needs a unit",
		"p99 =< 5ms":         "not one of",
		"downtme < 1s":       `did you mean "downtime"?`,
		"errors < 0.01":      "written with %",
		"elections < 5%":     "not a number",
		"read.downtime < 1s": "not measured for each kind",
		"memory < 1,5GiB":    "not a size",
		"p99<-1ms":           "negative",
	} {
		if _, err := ParseThreshold(rule); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", rule, err, want)
		}
	}
}

// The trials are made as the driver makes them, and the rule is judged against a count in whole numbers.
func TestNoLimitIsMetByAPercentileThatFallsOnAnError(t *testing.T) {
	random := rand.New(rand.NewPCG(14, 1))
	fell, held := 0, 0
	for range 3000 {
		count := 1 + random.Int64N(1<<(1+random.IntN(14)))
		errors := random.Int64N(1 + count>>random.IntN(11))
		h := results.NewHistogram()
		for left := count - errors; left > 0; {
			n := 1 + random.Int64N(left)
			_ = h.RecordValues(random.Int64N(2e9), n) // up to twice a timeout of a second
			left -= n
		}
		_ = h.RecordValues(max(h.Max(), 1e9), errors)
		h.Unanswered = errors
		failed := random.Int64N(errors + 1)
		ops := results.Ops{Intended: count, OK: count - errors, Failed: failed, Unknown: errors - failed}
		trial := &results.Trial{Ops: &ops, Latency: h.Latency(), ByOp: map[string]results.OpStats{"read": {Ops: ops, Latency: *h.Latency()}},
			Histograms: map[string]results.Histogram{"": h, "read": h}}

		hundredths := []int64{5000, 9000, 9500, 9900, 9990, 9999, 10000, 1 + random.Int64N(10000)}[random.IntN(8)]
		name := fmt.Sprintf("%sp(%d.%02d)", []string{"", "read."}[random.IntN(2)], hundredths/100, hundredths%100)
		if hundredths == 10000 {
			name = []string{"max", "mean", "stddev", name}[random.IntN(4)]
		}
		rule, err := ParseThreshold(name + []string{"< 1h", "<= 1h", ">= 0s"}[random.IntN(3)])
		if err != nil {
			t.Fatal(err)
		}
		outcome, fallsOnError := rule.Judge(trial), ops.OK*10000 < count*hundredths
		if outcome.Held == nil || *outcome.Held == fallsOnError || fallsOnError != (outcome.Observed == results.OverTimeout) {
			t.Fatalf("%s with %+v: %+v", rule.Rule, ops, outcome)
		}
		if fallsOnError {
			fell++
		} else {
			held++
		}
	}
	if min(fell, held) < 500 {
		t.Errorf("%d fell on an error and %d held: the trials cover too little", fell, held)
	}
}
