package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// Capacity prints what the capacity searches found.
func (r *Report) Capacity(w io.Writer) error {
	var out strings.Builder
	for _, sentence := range r.capacityFindings() {
		out.WriteString(wrap(sentence) + "\n\n")
	}
	r.capacities().text(&out)
	if plans := r.plans(); len(plans.Blocks) > 0 {
		out.WriteString("\n")
		plans.text(&out)
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func (r *Report) studies() []run {
	return slices.DeleteFunc(slices.Clone(r.runs), func(run run) bool { return run.study == nil })
}

// isLowerBound reports whether the search stopped at a limit that is not the backend's.
func isLowerBound(c results.Capacity) bool {
	return c.LimitedBy == "generator" || c.LimitedBy == "clients"
}

func capacityRate(c results.Capacity) string {
	switch {
	case c.Rate == nil:
		return absent
	case isLowerBound(c):
		return "at least " + units.Rate(*c.Rate)
	}
	return units.Rate(*c.Rate)
}

func clusterName(label string, nodes int) string { return label + " on " + units.Nodes(nodes) }

// capacityFindings gives the rate to plan for: each cluster's least over the conditions.
func (r *Report) capacityFindings() []string {
	var sentences []string
	for _, run := range r.studies() {
		study, slo := run.study, strings.Join(run.study.SLO, " and ")
		for _, p := range study.Plans {
			sentences = append(sentences, run.planSentences(p)...)
		}
		var clusters []string
		byCluster := map[string][]results.Capacity{}
		for _, c := range study.Capacities {
			name := clusterName(c.Label+run.suffix, c.Nodes)
			if c.Status == results.Unsupported || len(study.Plans) > 0 {
				continue
			}
			if byCluster[name] = append(byCluster[name], c); len(byCluster[name]) == 1 {
				clusters = append(clusters, name)
			}
		}
		for _, name := range clusters {
			sentences = append(sentences, clusterFinding(name, slo, byCluster[name]))
		}
		if load := run.searchedLoad(); load != "" {
			sentences = append(sentences, "The load was "+load+".")
		}
		for _, c := range study.Capacities {
			if errors := compare.Errors(run.confirmingParts(c)); errors != "" {
				sentences = append(sentences, fmt.Sprintf("At the rate to plan with when %s, %s had errors in %s.", c.Condition, clusterName(c.Label+run.suffix, c.Nodes), errors))
			}
		}
	}
	return sentences
}

// searchedLoad states the work of the probes, apart from what the search varies.
func (run run) searchedLoad() string {
	for _, c := range run.study.Capacities {
		if len(c.Probes) > 0 && run.trial(c.Probes[0].Dir) != nil {
			return compare.Title(run.trial(c.Probes[0].Dir), "scenario", "rate", "nodes", "duration")
		}
	}
	return ""
}

func capital(word string) string { return cases.Title(language.English).String(word) }

func clusterFinding(name, slo string, list []results.Capacity) string {
	if i := slices.IndexFunc(list, func(c results.Capacity) bool { return c.Rate == nil }); i >= 0 {
		return fmt.Sprintf("%s has no capacity to plan for: its %s search %s.", name, list[i].Condition, verb(list[i].Status))
	}
	least := tightest(list)
	if *least.Rate == 0 {
		return fmt.Sprintf("%s met %s at no rate when %s: %s.", name, slo, least.Condition, least.Reason)
	}
	text := fmt.Sprintf("%s holds %s up to %s", name, slo, units.Rate(*least.Rate))
	if least.SafeRate != nil {
		text = fmt.Sprintf("%s safely holds %s up to %s", name, slo, units.Rate(*least.SafeRate))
	}
	if isLowerBound(least) {
		text += " or more"
	}
	if len(list) == 1 {
		text += " when " + least.Condition + "."
	} else {
		text += fmt.Sprintf(" in all %d conditions; the tightest is %s.", len(list), least.Condition)
	}
	return strings.TrimSpace(text + " " + edgeSentence(least))
}

// planningRate is the safe rate, or in format 1 the capacity. The search must have found one.
func planningRate(c results.Capacity) float64 { return *cmp.Or(c.SafeRate, c.Rate) }

func tightest(list []results.Capacity) results.Capacity {
	return slices.MinFunc(list, func(a, b results.Capacity) int {
		return cmp.Or(cmp.Compare(planningRate(a), planningRate(b)), cmp.Compare(*a.Rate, *b.Rate))
	})
}

func capacityInterval(c results.Capacity) string {
	if c.CILow == nil || *c.Rate == 0 {
		return absent
	}
	return units.Number(*c.CILow) + "–" + units.Rate(*c.CIHigh)
}

// edgeSentence says how sure a capacity is.
func edgeSentence(c results.Capacity) string {
	if capacityInterval(c) == absent {
		return ""
	}
	text := fmt.Sprintf("The edge, where half of all runs miss, is %s (95%% interval %s)", capacityRate(c), capacityInterval(c))
	if drift := speedChange(c); drift > notableDrift {
		text += fmt.Sprintf("; the interval allows for the machines' speed, which moved by %s", units.Percent(drift))
	}
	return text + "."
}

const notableDrift = 0.1

func speedChange(c results.Capacity) float64 {
	if len(c.Speeds) == 0 {
		return 0
	}
	return slices.Max(c.Speeds)/max(slices.Min(c.Speeds), 1) - 1
}

// shakySearches lists the searches whose rate is missing, shaky, or not the backend's own limit.
func (r *Report) shakySearches(run run) []string {
	var lines []string
	for _, c := range run.study.Capacities {
		name := clusterName(c.Label+run.suffix, c.Nodes) + ", " + c.Condition
		if c.Status != results.OK {
			lines = append(lines, fmt.Sprintf("%s, %s: %s.", name, verb(c.Status), c.Reason))
		} else if isLowerBound(c) {
			lines = append(lines, fmt.Sprintf("%s, may carry more: %s.", name, c.Reason))
		}
		stray := func(p results.Probe) bool { return !p.Met && c.Rate != nil && p.Rate < planningRate(c) }
		if i := slices.IndexFunc(c.Probes, stray); i >= 0 {
			lines = append(lines, fmt.Sprintf("%s, also missed at %s, below the rate to plan with: stalls, not load, may be setting the rate. "+
				"Search again on a quieter machine, or with more --repeat and --duration.", name, units.Rate(c.Probes[i].Rate)))
		}
	}
	return lines
}

// capacityWarnings takes warnings only from the probes that the capacities rest on. Overloaded ones are meant to go wrong.
func (r *Report) capacityWarnings(run run) []string {
	atCapacity := map[string]bool{}
	for _, c := range run.study.Capacities {
		for _, t := range run.confirmingParts(c) {
			atCapacity[t.Dir] = true
		}
	}
	all := &results.Summary{Warnings: run.summary.Warnings, Trials: run.trials}
	return append(r.shakySearches(run), compare.WarningsOf(all, func(t *results.Trial) bool { return atCapacity[t.Dir] })...)
}

// confirming returns the probes that confirmed the rate to plan with.
func (run run) confirming(c results.Capacity) (trials []*results.Trial) {
	for _, p := range c.Probes {
		if t := run.trial(p.Dir); t != nil && c.Rate != nil && p.Rate == planningRate(c) && (p.Confirms || c.SafeRate == nil) {
			trials = append(trials, t)
		}
	}
	return trials
}

// confirmingParts adds the second trial of each of those probes that was put together.
func (run run) confirmingParts(c results.Capacity) []*results.Trial {
	trials := run.confirming(c)
	for _, p := range c.Probes {
		if p.Composed == nil || !slices.Contains(trials, run.trial(p.Dir)) {
			continue
		}
		if t := run.trial(p.Composed.Dir); t != nil {
			trials = append(trials, t)
		}
	}
	return trials
}

// withdrawFalseCapacities takes back what a search of format 1 confirmed by a latency that was over the timeout.
func withdrawFalseCapacities(study *results.CapacityStudy, s *results.Summary) {
	unanswered := func(p results.Probe) bool {
		i := slices.IndexFunc(s.Trials, func(t results.Trial) bool { return t.Dir == p.Dir })
		return i >= 0 && slices.ContainsFunc(study.SLO, func(text string) bool {
			rule, err := suite.ParseThreshold(text)
			return err == nil && rule.Judge(&s.Trials[i]).Observed == results.OverTimeout
		})
	}
	for i := range study.Capacities {
		c := &study.Capacities[i]
		if c.Rate == nil || !slices.ContainsFunc(c.Probes, func(p results.Probe) bool { return p.Met && p.Rate == *c.Rate && unanswered(p) }) {
			continue
		}
		c.Status, c.Reason = results.Undecided, fmt.Sprintf("at %s a latency of the SLO was %s, so search again", units.Rate(*c.Rate), results.OverTimeout)
		c.Rate, c.Low, c.High, c.LimitedBy = nil, nil, nil, ""
		for j := range study.Plans {
			if p := &study.Plans[j]; p.Label == c.Label && p.Nodes == c.Nodes && p.Verdict == "yes" {
				p.Verdict, p.Reason, p.Figures = "undecided", c.Reason, nil
			}
		}
	}
	if study.Verdict == "yes" && !slices.ContainsFunc(study.Plans, func(p results.Plan) bool { return p.Verdict == "yes" }) {
		study.Verdict = "undecided"
	}
}

// atCapacity makes a case of each condition and size, from the probes at each backend's own capacity. They are for
// drawing only: their rates differ, so they cannot be ranked.
func (r *Report) atCapacity() []*compare.Case {
	var list []*compare.Case
	for _, run := range r.studies() {
		for _, c := range run.study.Capacities {
			g := &compare.Group{Label: c.Label + run.suffix, Trials: run.confirming(c)}
			if len(g.Trials) == 0 {
				continue
			}
			title := fmt.Sprintf("%s, %s, each backend at its capacity", c.Condition, units.Nodes(c.Nodes))
			if c.SafeRate != nil {
				title = strings.Replace(title, "capacity", "safe rate", 1)
			}
			i := slices.IndexFunc(list, func(c *compare.Case) bool { return c.Title == title })
			if i < 0 {
				i, list = len(list), append(list, &compare.Case{Title: title})
			}
			list[i].Groups = append(list[i].Groups, g)
		}
	}
	return list
}

func (run run) trial(dir string) *results.Trial {
	if i := slices.IndexFunc(run.summary.Trials, func(t results.Trial) bool { return t.Dir == dir }); i >= 0 {
		return &run.trials[i]
	}
	return nil
}

func (r *Report) capacities() *grid {
	g := newGrid("backend", ">nodes", "condition", ">safe rate", ">capacity", ">95% interval", ">low", ">high", "limited by", ">probes")
	for _, run := range r.studies() {
		heading, top := "SLO: "+strings.Join(run.study.SLO, " and "), 0.0
		if load := run.searchedLoad(); load != "" {
			heading = load + "; " + heading
		}
		for _, c := range run.study.Capacities {
			if c.Rate != nil {
				top = max(top, *c.Rate)
			}
		}
		for _, c := range run.study.Capacities {
			rate, limit, condition := cell{Text: capacityRate(c)}, cell{Text: c.LimitedBy, Small: c.Reason}, c.Condition
			if c.Rate != nil && top > 0 {
				rate.Class, rate.Style, rate.Bar = "best", r.style(c.Label+run.suffix), units.Round(100**c.Rate/top)
			}
			if c.Status != results.OK {
				limit = statusCell(c.Status)
			}
			if c.LostNode != 0 {
				condition += fmt.Sprintf(" (node %d)", c.LostNode)
			}
			nodes := absent
			if c.Nodes > 0 {
				nodes = strconv.Itoa(c.Nodes)
			}
			g.add(heading, r.backend(c.Label+run.suffix), cell{Text: nodes}, cell{Text: condition}, optionalRate(c.SafeRate), rate,
				cell{Text: capacityInterval(c)}, optionalRate(c.Low), optionalRate(c.High), limit, cell{Text: strconv.Itoa(len(c.Probes))})
		}
	}
	g.Note = "Of the rates that were probed, low is the nearest under the capacity that always met the SLO, and high the nearest over it that missed."
	others := 0
	for _, run := range r.studies() {
		others += len(run.trials)
		for _, c := range run.study.Capacities {
			others -= len(c.Probes)
		}
	}
	if others > 0 {
		g.Note += " Beside the probes, " + units.Count(others, "trial") + " watched the machines' speed, completed a probe's cycle, or measured for the plan."
	}
	return g.trim()
}

func optionalRate(rate *float64) cell {
	if rate == nil {
		return cell{Text: absent}
	}
	return cell{Text: units.Rate(*rate)}
}
