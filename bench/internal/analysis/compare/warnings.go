package compare

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// quantity matches a number that stands alone, with its unit of time if it has one. The 99 of p99 is not one.
var quantity = regexp.MustCompile(`\b(\d(?:[\d.,]*\d)?)(?:\s?(ns|µs|us|ms|s)\b|%)?`)

var secondsIn = map[string]float64{"ns": 1e-9, "µs": 1e-6, "us": 1e-6, "ms": 1e-3}

// warningKind is the warnings that differ only in their numbers.
type warningKind struct {
	texts    []string
	labels   []string
	trials   map[int]bool
	relevant bool
}

// Warnings returns the run's own warnings, and then each kind of its trials' warnings once, with the trials that it
// concerns.
func Warnings(s *results.Summary) []string {
	return WarningsOf(s, func(*results.Trial) bool { return true })
}

// WarningsOf leaves out the kinds of warning that no relevant trial has. It still counts over all trials.
func WarningsOf(s *results.Summary, relevant func(*results.Trial) bool) []string {
	var kinds []*warningKind
	byShape := map[string]*warningKind{}
	for i := range s.Trials {
		t := &s.Trials[i]
		for _, w := range t.Warnings {
			if slices.Contains(s.Warnings, w) {
				continue
			}
			shape := quantity.ReplaceAllString(w, "\x00")
			k := byShape[shape]
			if k == nil {
				k = &warningKind{trials: map[int]bool{}}
				byShape[shape], kinds = k, append(kinds, k)
			}
			k.trials[i], k.texts, k.relevant = true, append(k.texts, w), k.relevant || relevant(t)
			if !slices.Contains(k.labels, t.Label) {
				k.labels = append(k.labels, t.Label)
			}
		}
	}
	lines := slices.Clone(s.Warnings)
	for _, k := range slices.DeleteFunc(kinds, func(k *warningKind) bool { return !k.relevant }) {
		where := "every trial"
		if len(k.trials) < len(s.Trials) {
			where = fmt.Sprintf("%d of %d trials: %s", len(k.trials), len(s.Trials), strings.Join(k.labels, ", "))
		}
		lines = append(lines, fmt.Sprintf("%s (%s).", strings.TrimSuffix(k.text(), "."), where))
	}
	return lines
}

// text gives each number that varies as its range. The first trial's number alone would contradict the tables' medians.
func (k *warningKind) text() string {
	var places [][][]string // for each number of the sentence, its match in every text
	for _, text := range k.texts {
		for i, match := range quantity.FindAllStringSubmatch(text, -1) {
			if i == len(places) {
				places = append(places, nil)
			}
			places[i] = append(places[i], match)
		}
	}
	size := func(match []string) float64 {
		n, _ := strconv.ParseFloat(strings.ReplaceAll(match[1], ",", ""), 64) // an address or a version counts as 0
		return n * cmp.Or(secondsIn[match[2]], 1)
	}
	return quantity.ReplaceAllStringFunc(k.texts[0], func(string) string {
		matches := places[0]
		places = places[1:]
		slices.SortStableFunc(matches, func(a, b []string) int { return cmp.Compare(size(a), size(b)) })
		if least, most := matches[0][0], matches[len(matches)-1][0]; least != most {
			return least + " to " + most
		}
		return matches[0][0]
	})
}

// Errors names the errors of some trials, such as "12 of 2,000 operations (0.6%): 10 timeout, 2 not sent". It returns
// "" if there were none.
func Errors(trials []*results.Trial) string {
	var sum results.Ops
	causes, explained := map[string]int64{}, int64(0)
	for _, t := range trials {
		if t.Ops == nil {
			continue
		}
		sum.Intended, sum.Failed, sum.Unknown = sum.Intended+t.Ops.Intended, sum.Failed+t.Ops.Failed, sum.Unknown+t.Ops.Unknown
		for cause, n := range t.ErrorCauses {
			causes[cause], explained = causes[cause]+n, explained+n
		}
	}
	if sum.Errors() <= 0 || sum.Intended <= 0 {
		return ""
	}
	if explained != sum.Errors() { // format 1 has no causes
		causes = map[string]int64{"failed": sum.Failed, "unknown": sum.Unknown}
	}
	return fmt.Sprintf("%s of %s (%s): %s", units.Number(float64(sum.Errors())), units.Count(int(sum.Intended), "operation"),
		units.Percent(float64(sum.Errors())/float64(sum.Intended)), Causes(causes))
}

// Causes lists counts of errors by cause, the commonest first.
func Causes(counts map[string]int64) string {
	names := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(counts[b], counts[a]) })
	var parts []string
	for _, name := range names {
		if counts[name] > 0 {
			parts = append(parts, units.Number(float64(counts[name]))+" "+name)
		}
	}
	return strings.Join(parts, ", ")
}
