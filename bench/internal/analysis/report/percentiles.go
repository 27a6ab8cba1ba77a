package report

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// percentileChart draws latency against the number of nines, from each backend's merged histograms.
func (r *Report) percentileChart(c *compare.Case) (figure, bool) {
	f := figure{Title: c.Title}
	plot := chart{Label: "Latency by percentile: " + c.Title, Height: tallChart}
	for _, g := range c.Groups {
		h := r.merged(g)
		if h == nil {
			continue
		}
		plot.Lines = append(plot.Lines, percentileLine(*h, r.style(g.Label)))
		f.Legend = append(f.Legend, r.legend(g))
	}
	xs, ys := plot.extent()
	plot.X = axis{Title: "percentile (%)", Max: max(math.Ceil(highest(xs)), 2)}
	for nines, text := range []string{"0", "90", "99", "99.9", "99.99", "99.999"}[:int(plot.X.Max)+1] {
		plot.X.Ticks = append(plot.X.Ticks, tick{float64(nines), text})
	}
	plot.Y = logAxis("latency (log scale)", ys, 8, units.Micros)
	f.Charts = []chart{plot}
	return f, len(plot.Lines) > 0
}

// percentileLine stops where the samples run out: a thousand of them say nothing about the 99.99th percentile.
func percentileLine(h results.Histogram, style string) line {
	const perNine, mostNines = 16, 5
	l := line{Style: style}
	for i := 1; i <= perNine*mostNines; i++ {
		nines := float64(i) / perNine
		if i > 1 && math.Pow(10, nines) > float64(h.TotalCount()) {
			break
		}
		p := point{nines, h.At(100 - 100*math.Pow(10, -nines))}
		if l.Path = append(l.Path, p); i%perNine == 0 {
			l.plot(p, !results.IsOverTimeout(p.Y))
		}
	}
	return l
}

// merged adds up the histograms of a backend's repeats. It returns nil unless it has every one of them, since the
// missing one could be the slow one.
func (r *Report) merged(g *compare.Group) *results.Histogram {
	sum := results.NewHistogram()
	for _, t := range g.Finished() {
		if err := t.ReadHistograms(t.Dir); err != nil {
			r.problem(t, results.LatencyFile, err)
			return nil
		}
		if h, found := t.Histograms[""]; found {
			sum.Add(h)
		}
	}
	if sum.TotalCount() == 0 {
		return nil
	}
	return &sum
}

func (r *Report) problem(t *results.Trial, file string, err error) {
	cause := err.Error()
	if errors.Is(err, os.ErrNotExist) {
		cause = "it is missing"
	}
	r.Problems = append(r.Problems, fmt.Sprintf("%s is left out of the charts: %s", filepath.Join(filepath.Base(t.Dir), file), cause))
}
