package compare

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/results"
)

var figures = regexp.MustCompile(`\d[\d.,]*\s?(ns|µs|us|ms|s)?\b`)

// Warnings returns each kind of warning once, with the trials that it concerns. Warnings that differ only in their
// figures are one kind, and the first stands for them.
func Warnings(trials []results.Trial) []string {
	type kind struct {
		text   string
		varies bool
		labels []string
		trials map[int]bool
	}
	var kinds []*kind
	byShape := map[string]*kind{}
	for i, t := range trials {
		for _, w := range t.Warnings {
			shape := figures.ReplaceAllString(w, "#")
			k := byShape[shape]
			if k == nil {
				k = &kind{text: w, trials: map[int]bool{}}
				byShape[shape] = k
				kinds = append(kinds, k)
			}
			k.trials[i], k.varies = true, k.varies || w != k.text
			if !slices.Contains(k.labels, t.Label) {
				k.labels = append(k.labels, t.Label)
			}
		}
	}
	var lines []string
	for _, k := range kinds {
		where := "every trial"
		if len(k.trials) < len(trials) {
			where = fmt.Sprintf("%d of %d trials: %s", len(k.trials), len(trials), strings.Join(k.labels, ", "))
		}
		if k.varies {
			where += "; figures of the first"
		}
		lines = append(lines, fmt.Sprintf("%s (%s).", strings.TrimSuffix(k.text, "."), where))
	}
	return lines
}
