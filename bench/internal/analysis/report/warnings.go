package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// Warnings is all that undermines the answer, the gravest first.
func (r *Report) Warnings() []string { return append(texts(r.notPassed()), r.cautions()...) }

// cautions are the warnings that the answer does not have itself.
func (r *Report) cautions() (lines []string) {
	var plain results.Summary
	for _, run := range r.runs {
		s := run.summary
		if run.study != nil {
			lines = append(lines, r.capacityWarnings(run)...)
			continue
		}
		if compare.CutShort(s) {
			finished := len(slices.DeleteFunc(slices.Clone(s.Trials), func(t results.Trial) bool { return t.Status == results.Interrupted }))
			lines = append(lines, fmt.Sprintf("The run%s was cut short, or is still going: %d of %d trials finished.", run.suffix, finished, max(s.Planned, len(s.Trials))))
		}
		plain.Trials, plain.Warnings = append(plain.Trials, run.trials...), append(plain.Warnings, s.Warnings...)
	}
	if i := slices.IndexFunc(r.trials, func(t results.Trial) bool { return t.WholeProduct }); i >= 0 && len(r.labels) > 1 {
		lines = append(lines, r.trials[i].Label+" is a whole product, with its own client, server and store, so its results say little about its Raft library.")
	}
	if len(r.runs) > 1 {
		lines = append(lines, "These runs were made at different times, so a machine's drift may pass for a difference between them.")
	}
	return distinct(append(lines, compare.Warnings(&plain)...))
}

func distinct(lines []string) (kept []string) {
	for _, line := range lines {
		if !slices.Contains(kept, line) {
			kept = append(kept, line)
		}
	}
	return kept
}

// notPassed says which backends did not pass, and why.
func (r *Report) notPassed() (lines []sentence) {
	for _, c := range r.cases {
		for _, g := range c.Groups {
			if g.Status() != results.OK {
				outcome := strings.TrimSuffix(fmt.Sprintf("%s %s: %s", g.Label, verb(g.Status()), why(g)), ": ")
				lines = append(lines, sentence{outcome, c.Title})
			}
		}
	}
	return lines
}

// why states each broken threshold by the value that the tables show. A trial's own reason has only its own value.
func why(g *compare.Group) string {
	reason, _, _ := strings.Cut(g.Reason(), "\n") // the rest is the end of a node's log
	reasons := strings.Split(reason, "; ")
	for _, rule := range brokenRules(g) {
		reasons = slices.DeleteFunc(reasons, func(part string) bool { return part == "" || strings.HasPrefix(part, rule.Rule) })
		reasons = append(reasons, describeBreach(g, rule))
	}
	return strings.Join(reasons, "; ")
}

// rules returns the thresholds that the group's trials were held to.
func rules(g *compare.Group) []suite.Threshold {
	var all []string
	for _, t := range g.Trials {
		for _, stored := range t.Thresholds {
			all = append(all, stored.Rule)
		}
	}
	return parseRules(distinct(all))
}

func brokenRules(g *compare.Group) []suite.Threshold {
	return slices.DeleteFunc(rules(g), func(rule suite.Threshold) bool {
		return !slices.ContainsFunc(g.Finished(), func(t *results.Trial) bool { return breach(t, rule) != nil })
	})
}

// breach returns the trial's record of a rule if it was broken, and otherwise nil.
func breach(t *results.Trial, rule suite.Threshold) *results.Threshold {
	for i, stored := range t.Thresholds {
		if stored.Rule == rule.Rule && stored.Held != nil && !*stored.Held {
			return &t.Thresholds[i]
		}
	}
	return nil
}

func describeBreach(g *compare.Group, rule suite.Threshold) string {
	m, trials := rule.Measures(), g.Finished()
	var observed []string
	for _, t := range trials {
		if stored := breach(t, rule); stored != nil {
			observed = append(observed, stored.Observed)
		}
	}
	if len(trials) == 1 {
		return fmt.Sprintf("%s did not hold: it was %s", rule.Rule, observed[0])
	}
	text := fmt.Sprintf("%s did not hold in %d of %d repeats", rule.Rule, len(observed), len(trials))
	e := g.Estimate(m)
	if e != nil && !rule.Holds(e.Median) {
		return fmt.Sprintf("%s: the median was %s", text, units.Format(m, e.Median))
	}
	text += ": one had " + observed[0]
	if e != nil {
		text += fmt.Sprintf(". The median of %s is within the limit, but every repeat must be", units.Format(m, e.Median))
	}
	return text
}

func verb(status results.Status) string {
	if status == results.Failed {
		return "failed"
	}
	return "was " + string(status)
}
