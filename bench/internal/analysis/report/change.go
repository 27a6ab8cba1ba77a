package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// comparisons returns the runs after the first, each judged against the first. A capacity search has no repeats of
// equal work, and so is not compared.
func (r *Report) comparisons() (later []run) {
	for i := 1; i < len(r.runs); i++ {
		first, run := r.runs[0], &r.runs[i]
		if run.comparison == nil && first.study == nil && run.study == nil {
			run.comparison, _ = compare.Runs(first.summary, run.summary, nil) // it fails only for a run with no trials
		}
		if run.comparison != nil {
			later = append(later, *run)
		}
	}
	return later
}

func (r *Report) differentWork() bool {
	return slices.ContainsFunc(r.comparisons(), func(later run) bool { return later.comparison.DifferentWork != "" })
}

// changes says what got slower or faster from the first run to each later one, by how much and how surely.
func (r *Report) changes() (sentences []sentence) {
	for _, run := range r.comparisons() {
		c, span := run.comparison, fmt.Sprintf("%s to %s", r.runs[0].name, run.name)
		if c.Verdict != "" {
			verdict := map[compare.Verdict]string{compare.Pass: "passed", compare.Fail: "failed", compare.Undecided: "is undecided"}[c.Verdict]
			sentences = slices.Concat(sentences, general("The gate "+verdict), atMost(gateReasons(c), fewSentences))
		}
		if c.DifferentWork != "" {
			sentences = append(sentences, general(fmt.Sprintf("%s and %s are not like for like, since %s. A change between them may be due to that alone.",
				r.runs[0].name, run.name, c.DifferentWork))...)
		}
		sentences = append(sentences, changesOf(c, span)...)
	}
	return sentences
}

func changesOf(c *compare.Comparison, span string) (sentences []sentence) {
	var changed [][]compare.Row // the clear rows of each backend in each case
	var largest *compare.Row
	for i, row := range c.Rows {
		if row.P != nil && (largest == nil || changeSize(row) > changeSize(*largest)) {
			largest = &c.Rows[i]
		}
		if row.Finding != compare.Better && row.Finding != compare.Worse {
			continue
		}
		if n := len(changed); n == 0 || changed[n-1][0].Case != row.Case || changed[n-1][0].Label != row.Label {
			changed = append(changed, nil)
		}
		changed[len(changed)-1] = append(changed[len(changed)-1], row)
	}
	slices.SortStableFunc(changed, func(a, b []compare.Row) int { return cmp.Compare(worstLoss(b), worstLoss(a)) })
	for _, rows := range changed {
		var parts []string
		for i, row := range rows {
			if i < 3 || row.Finding != rows[0].Finding { // the table has the rest
				parts = append(parts, describeChange(row))
			}
		}
		sentences = append(sentences, sentence{fmt.Sprintf("From %s, %s %s: %s", span, pairName(rows[0]), direction(rows), strings.Join(parts, "; ")), rows[0].Case})
	}
	switch {
	case len(changed) > 0:
		return atMost(sentences, fewSentences)
	case largest == nil:
		return general(fmt.Sprintf("From %s, nothing can be compared: no backend passed the same work in both.", span))
	case c.RepeatsNeeded > 0:
		sentences = general(fmt.Sprintf("From %s, there are too few repeats to tell a change from noise: use --repeat %d.", span, c.RepeatsNeeded))
	default:
		sentences = general(fmt.Sprintf("From %s, nothing got clearly slower or faster.", span))
	}
	if changeSize(*largest) > 0 {
		sentences = append(sentences, sentence{fmt.Sprintf("The largest change, which may be noise, was in %s: %s", pairName(*largest), describeChange(*largest)), largest.Case})
	}
	return sentences
}

// changeSize is the same for a halving as for a doubling, and infinite where there is no ratio.
func changeSize(row compare.Row) float64 {
	switch {
	case row.Base.Median == row.Value.Median:
		return 0
	case row.Ratio == nil:
		return math.Inf(1)
	}
	return math.Abs(math.Log(*row.Ratio))
}

func worstLoss(rows []compare.Row) (size float64) {
	for _, row := range rows {
		if row.Finding == compare.Worse {
			size = max(size, changeSize(row))
		}
	}
	return size
}

func direction(rows []compare.Row) string {
	ofSpeed := slices.ContainsFunc(rows, func(row compare.Row) bool { return metricOf(row).Latency || row.Metric == results.Throughput.Name })
	switch mixed := slices.ContainsFunc(rows, func(row compare.Row) bool { return row.Finding != rows[0].Finding }); {
	case mixed:
		return "got better in some ways and worse in others"
	case !ofSpeed:
		return "got " + rows[0].Finding
	case rows[0].Finding == compare.Worse:
		return "got slower"
	}
	return "got faster"
}

func describeChange(row compare.Row) string {
	m, verb := metricOf(row), "rose"
	if row.Value.Median < row.Base.Median {
		verb = "fell"
	}
	if row.Ratio != nil {
		verb += " " + units.Percent(math.Abs(*row.Ratio-1))
	}
	evidence := strings.TrimSpace(ratio(row) + ", p = " + pValue(row))
	evidence = strings.Replace(strings.TrimPrefix(evidence, ", "), "= <", "< ", 1)
	return fmt.Sprintf("%s %s, from %s to %s (%s)", m.Title, verb, middle(m, row.Base), middle(m, row.Value), evidence)
}
