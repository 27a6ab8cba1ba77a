package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/results"
)

// reliabilityCharts draws the detector's scores, for the trials in which some node was suspected.
func (r *Report) reliabilityCharts() []figure {
	var figures []figure
	r.eachTypical(func(c *compare.Case, t *results.Trial) {
		nodes := scores(t)
		if !slices.ContainsFunc(nodes, func(node []results.Reliability) bool { return suspected(t, node) }) {
			return
		}
		timeline, err := results.ReadTimeline(t.Dir)
		if err != nil { // the timeline's own figure says so
			timeline = &results.Timeline{}
		}
		events := slices.DeleteFunc(eventsOf(t, timeline, nil), func(e event) bool {
			return e.Class != "fault" && e.Text != results.ConvictionEvent && e.Text != results.RecoveryEvent
		})
		plot := chart{Label: "Reliability of each node: " + t.Label, Height: mediumPlot + 40, Notes: notesOf(events)}
		for _, node := range nodes {
			l := line{Style: "quiet"}
			if suspected(t, node) {
				l = line{Style: r.style(t.Label) + " solid", Name: fmt.Sprintf("node %d", node[0].Node)}
			}
			for _, s := range node {
				l.Path = append(l.Path, point{s.AtMillis / 1e3, s.Score})
			}
			l.Path = thin(l.Path)
			plot.Lines = append(plot.Lines, l)
		}
		xs, ys := extent(&plot)
		plot.X, plot.Y = timeAxis(max(highest(xs), t.WindowMillis/1e3)), linearAxis("reliability (score)", highest(ys), 4)
		figures = append(figures, figure{
			Title: c.Title, Legend: []cell{r.backend(t.Label)}, Charts: []chart{plot}, Caption: "Nodes that were never suspected are grey.",
		})
	})
	return figures
}

// suspected reports whether a node's score ever fell, or it was convicted.
func suspected(t *results.Trial, node []results.Reliability) bool {
	return !slices.IsSortedFunc(node, func(a, b results.Reliability) int { return cmp.Compare(a.Score, b.Score) }) ||
		slices.ContainsFunc(t.BFT.Convicted, func(c results.Conviction) bool { return c.Node == node[0].Node })
}
