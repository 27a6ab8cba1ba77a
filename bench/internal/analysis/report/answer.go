package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

const (
	// fewCases is how many cases get a sentence each. More are summed up.
	fewCases = 3
	// fewSentences is how many of one kind an answer has. The tables have the rest.
	fewSentences = 6
)

// sentence is a statement without its full stop, and the work that it is about. The page sets the two apart.
type sentence struct{ Text, Case string }

func (s sentence) String() string {
	if s.Case == "" {
		return s.Text + "."
	}
	return s.Text + " (" + s.Case + ")."
}

// general makes sentences that are about no single case.
func general(lines ...string) (sentences []sentence) {
	for _, line := range lines {
		sentences = append(sentences, sentence{Text: strings.TrimSuffix(line, ".")})
	}
	return sentences
}

func texts(sentences []sentence) (lines []string) {
	for _, s := range sentences {
		lines = append(lines, s.String())
	}
	return lines
}

func atMost(sentences []sentence, n int) []sentence {
	if len(sentences) <= n {
		return sentences
	}
	return append(sentences[:n:n], general(fmt.Sprintf("There are %d more like these, further down", len(sentences)-n))...)
}

// answer is what a reader should know before any table. Several runs are there to be compared, so that comes first.
func (r *Report) answer() []sentence {
	failures := slices.Concat(general(r.outcomes()...), atMost(r.notPassed(), fewSentences))
	closing := slices.Concat(atMost(r.hotGroups(), fewCases), r.errors(), general(r.safety()))
	if changes := r.changes(); changes != nil {
		return slices.Concat(changes, failures, general(r.capacityFindings()...), closing)
	}
	findings, stories := slices.Concat(r.sweepFindings(), r.findings()), r.stories()
	if slices.ContainsFunc(finished(r.cases), convicted) {
		return slices.Concat(failures, atMost(stories, fewSentences), findings, closing)
	}
	if len(r.sweeps) > 0 { // the sweep's own findings sum up its many trials
		stories = nil
	}
	return slices.Concat(failures, general(r.capacityFindings()...), findings, atMost(stories, fewSentences), closing)
}

// errors names the errors of every backend that had any: case by case, or with many cases over all of them.
func (r *Report) errors() (sentences []sentence) {
	byLabel := map[string][]*results.Trial{}
	for _, c := range r.cases {
		for _, g := range c.Groups {
			byLabel[g.Label] = append(byLabel[g.Label], g.Finished()...)
			if errors := compare.Errors(g.Finished()); errors != "" {
				sentences = append(sentences, sentence{g.Label + " had errors in " + errors, c.Title})
			}
		}
	}
	if len(sentences) <= fewSentences {
		return sentences
	}
	sentences = nil
	for _, label := range r.labels {
		if errors := compare.Errors(byLabel[label]); errors != "" {
			sentences = append(sentences, sentence{label + " had errors in " + errors, "over all cases"})
		}
	}
	return sentences
}

// findings says which backend led. A lone backend at a swept value is left to the findings of its sweep.
func (r *Report) findings() []sentence {
	cases := slices.DeleteFunc(slices.Clone(r.cases), func(c *compare.Case) bool {
		return len(c.Groups) == 1 && c.InSweep(r.sweeps)
	})
	if len(cases) > fewCases {
		return general(r.tally()...)
	}
	var sentences []sentence
	untestable := false
	for _, c := range cases {
		m := c.Deciding()
		ranked := c.Ranked(m)
		var parts []string
		if len(ranked) > 0 {
			parts = append(parts, finding(m, ranked, contested(r.ranking(), c, m)))
		}
		for _, g := range c.Groups {
			if e := g.Estimate(m); e != nil && results.IsOverTimeout(e.Median) {
				parts = append(parts, fmt.Sprintf("%s had a %s %s", named(g), m.Title, results.OverTimeout))
			}
		}
		if len(parts) > 0 {
			sentences = append(sentences, sentence{strings.Join(parts, "; "), c.Title})
		}
		untestable = untestable || len(ranked) > 1 && !testable(m, ranked)
	}
	if untestable {
		sentences = append(sentences, general(tooFew)...)
	}
	return sentences
}

var tooFew = fmt.Sprintf("There are too few repeats to tell a difference from noise: use --repeat %d.", compare.EnoughRepeats)

func testable(m results.Metric, ranked []*compare.Group) bool {
	return compare.CanDiffer(len(ranked[0].Values(m)), len(ranked[1].Values(m)))
}

// clearLead reports whether the first group is significantly better than every other.
func clearLead(m results.Metric, ranked []*compare.Group) bool {
	return len(ranked) > 1 && !slices.ContainsFunc(ranked[1:], func(g *compare.Group) bool {
		_, clear := compare.Differ(ranked[0].Values(m), g.Values(m))
		return !clear
	})
}

// contested reports whether the rows of a ranking, whose p-values are corrected, leave a case's lead in doubt.
func contested(rows []compare.Row, c *compare.Case, m results.Metric) bool {
	return slices.ContainsFunc(rows, func(row compare.Row) bool {
		return row.Case == c.Title && row.Metric == m.Name && row.Rank > 1 && row.Finding != compare.Worse
	})
}

func superlative(m results.Metric) string {
	if m.HigherIsBetter {
		return "highest " + m.Title
	}
	return "lowest " + m.Title
}

// named keeps a backend that promises less, or does more, from passing for an equal of the others.
func named(g *compare.Group) string {
	switch t := g.Trials[0]; {
	case t.Implementation.Caveat != "":
		return g.Label + " (weaker guarantees)"
	case t.WholeProduct:
		return g.Label + " (a whole product)"
	}
	return g.Label
}

func finding(m results.Metric, ranked []*compare.Group, contested bool) string {
	first, best := named(ranked[0]), ranked[0].Estimate(m).Median
	if len(ranked) == 1 {
		return fmt.Sprintf("%s had a %s of %s", first, m.Title, units.Format(m, best))
	}
	second, next := named(ranked[1]), ranked[1].Estimate(m).Median
	switch {
	case units.Format(m, best) == units.Format(m, next):
		return fmt.Sprintf("%s and %s had the same %s, %s", first, second, m.Title, units.Format(m, best))
	case clearLead(m, ranked) && !contested:
		return fmt.Sprintf("%s had the %s, %s, clearly ahead of %s at %s", first, superlative(m), units.Format(m, best), second, units.Format(m, next))
	case testable(m, ranked):
		return fmt.Sprintf("No clear winner in %s; %s had %s and %s had %s", m.Title, first, units.Format(m, best), second, units.Format(m, next))
	}
	return fmt.Sprintf("%s had the %s, %s; next was %s at %s", first, superlative(m), units.Format(m, best), second, units.Format(m, next))
}

// tally sums up many cases: for each metric that decides some, who led how often.
func (r *Report) tally() []string {
	var sentences []string
	untestable := false
	for _, m := range []results.Metric{results.Throughput, results.P99, results.Downtime} {
		leads, cases, clear := map[string]int{}, 0, 0
		var leaders []string
		for _, c := range r.cases {
			ranked := c.Ranked(m)
			if c.Deciding().Name != m.Name || len(ranked) < 2 {
				continue
			}
			cases++
			untestable = untestable || !testable(m, ranked)
			if clearLead(m, ranked) && !contested(r.ranking(), c, m) {
				clear++
			}
			leader := named(ranked[0])
			if ranked[0].Estimate(m).Median == ranked[1].Estimate(m).Median {
				leader = "a tie"
			}
			if leads[leader]++; leads[leader] == 1 {
				leaders = append(leaders, leader)
			}
		}
		if cases == 0 {
			continue
		}
		slices.SortStableFunc(leaders, func(a, b string) int { return leads[b] - leads[a] })
		for i, leader := range leaders {
			leaders[i] = fmt.Sprintf("%s in %d", leader, leads[leader])
		}
		sentences = append(sentences, fmt.Sprintf("The %s, over %s: %s. The lead was clear of noise in %d.",
			superlative(m), units.Count(cases, "case"), strings.Join(leaders, ", "), clear))
	}
	if untestable {
		sentences = append(sentences, tooFew)
	}
	return sentences
}

// outcomes counts the trials that did not pass.
func (r *Report) outcomes() []string {
	var parts []string
	for _, status := range []results.Status{results.Failed, results.Undecided} {
		if n := r.count(func(t results.Trial) bool { return t.Status == status }); n > 0 {
			parts = append(parts, fmt.Sprintf("%d of %s %s.", n, units.Count(len(r.trials), "trial"),
				map[results.Status]string{results.Failed: "failed", results.Undecided: "could not be decided"}[status]))
		}
	}
	return parts
}

func (r *Report) count(is func(results.Trial) bool) (n int) {
	for _, t := range r.trials {
		if is(t) {
			n++
		}
	}
	return n
}

// safety claims only what was checked.
func (r *Report) safety() string {
	lost := func(t results.Trial) bool { return t.LostWrites != nil && *t.LostWrites > 0 }
	ran := r.count(func(t results.Trial) bool { return t.Status != results.Unsupported && t.Status != results.Interrupted })
	safe := r.count(func(t results.Trial) bool {
		return t.Status != results.Interrupted && t.Linearizable == "yes" && !lost(t)
	})
	unsafe := r.count(func(t results.Trial) bool { return t.Linearizable == "no" || lost(t) })
	switch {
	case ran == 0:
		return "No trial ran to its end."
	case safe == ran:
		return fmt.Sprintf("Every operation of %s was checked, and is linearizable.", units.Count(ran, "trial"))
	}
	text := fmt.Sprintf("%d of %s had a history that was checked and found linearizable", safe, units.Count(ran, "trial"))
	if unsafe > 0 {
		text += fmt.Sprintf("; %d broke linearizability or lost writes", unsafe)
	}
	return text + "."
}
