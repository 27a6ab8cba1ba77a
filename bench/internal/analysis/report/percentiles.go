package report

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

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
		plot.Lines = append(plot.Lines, percentileLine(h, r.style(g.Label)))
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
func percentileLine(h *hdr.Histogram, style string) line {
	const perNine, mostNines = 16, 5
	l := line{Style: style}
	for i := 1; i <= perNine*mostNines; i++ {
		nines := float64(i) / perNine
		if i > 1 && math.Pow(10, nines) > float64(h.TotalCount()) {
			break
		}
		p := point{nines, float64(h.ValueAtPercentile(100-100*math.Pow(10, -nines))) / 1e3}
		if l.Path = append(l.Path, p); i%perNine == 0 {
			l.Points = append(l.Points, p)
		}
	}
	return l
}

// merged adds up the histograms of a backend's repeats. It returns nil unless it has every one of them, since the
// missing one could be the slow one.
func (r *Report) merged(g *compare.Group) *hdr.Histogram {
	var sum *hdr.Histogram
	for _, t := range g.Finished() {
		if t.Ops == nil || t.Ops.Intended == 0 {
			continue
		}
		h, err := readHistogram(t)
		if err != nil {
			r.problem(t, results.LatencyFile, err)
			return nil
		}
		sum = merge(sum, h)
	}
	return sum
}

func merge(sum, h *hdr.Histogram) *hdr.Histogram {
	if sum == nil {
		return h
	}
	if h.HighestTrackableValue() > sum.HighestTrackableValue() { // or its largest values would be dropped
		sum, h = h, sum
	}
	sum.Merge(h)
	return sum
}

func readHistogram(t *results.Trial) (*hdr.Histogram, error) {
	file, err := os.Open(filepath.Join(t.Dir, results.LatencyFile))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var sum *hdr.Histogram
	for log := hdr.NewHistogramLogReader(file); ; {
		h, err := log.NextIntervalHistogram()
		if err != nil {
			return nil, fmt.Errorf("it is damaged: %w", err)
		}
		if h == nil {
			break
		}
		sum = merge(sum, h)
	}
	if sum == nil {
		return nil, errors.New("it is damaged: it holds no histogram")
	}
	if sum.TotalCount() != t.Ops.Intended {
		return nil, fmt.Errorf("it is damaged: it counts %d operations, and the summary %d", sum.TotalCount(), t.Ops.Intended)
	}
	return sum, nil
}

func (r *Report) problem(t *results.Trial, file string, err error) {
	cause := err.Error()
	if errors.Is(err, os.ErrNotExist) {
		cause = "it is missing"
	}
	r.Problems = append(r.Problems, fmt.Sprintf("%s is left out of the charts: %s", filepath.Join(filepath.Base(t.Dir), file), cause))
}
