package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/bench/internal/trial/system/choose"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

type plannedTrial struct {
	Dir         string            `json:"dir"`
	Backend     string            `json:"backend"`
	Label       string            `json:"label"`
	Workload    string            `json:"workload"`
	Scenario    string            `json:"scenario"`
	Nodes       int               `json:"nodes"`
	Groups      int               `json:"groups"`
	Rate        float64           `json:"rate,omitempty"`
	Clients     int               `json:"clients"`
	Connections int               `json:"connections"`
	Work        map[string]string `json:"work"`
	Settings    map[string]string `json:"settings"`
	Swept       map[string]string `json:"swept,omitempty"`
}

type runPlan struct {
	Name     string         `json:"name"`
	Estimate float64        `json:"estimate_s"`
	Trials   []plannedTrial `json:"trials"`
}

// printPlan is --dry-run.
func (a *app) printPlan(w io.Writer, s *suite.Suite) error {
	took, _ := s.Estimate()
	plan := runPlan{Name: s.Name, Estimate: took.Seconds()}
	var lines strings.Builder
	for _, t := range s.Trials {
		p := plannedTrial{t.Dir, t.Backend, t.Label, t.WorkloadName, t.Scenario, a.systemOf(t).Describe().Nodes, max(t.Groups, 1), 0, t.Clients, t.Connections, t.Work, t.Settings, t.Swept}
		load := fmt.Sprintf("closed loop of %d", t.Clients)
		if t.Pace != nil {
			p.Rate, load = t.Pace.Rate, fmt.Sprintf("%g a second, at most %d in flight", t.Pace.Rate, t.Clients)
		} else if t.Speed > 0 {
			load = fmt.Sprintf("recorded pace times %g", t.Speed)
		}
		plan.Trials = append(plan.Trials, p)
		cluster := units.Nodes(p.Nodes)
		for _, s := range compare.TopologyOf(&results.Trial{Groups: t.Groups, Work: t.Work}).Settings() {
			if !s.IsDefault {
				cluster += ", " + s.Words
			}
		}
		fmt.Fprintf(&lines, "#   %s: %s, %s, over %s\n", t.Dir, cluster, load, units.Count(t.Connections, "connection"))
	}
	if a.json {
		return printJSON(w, plan)
	}
	_, err := fmt.Fprintf(w, "# %s:\n%s%s", extent(s), &lines, s.YAML())
	return err
}

// extent says how many trials a suite has, and how long they take.
func extent(s *suite.Suite) string {
	took, exact := s.Estimate()
	about := "about"
	if !exact {
		about = "at least"
	}
	return fmt.Sprintf("%s, %s %s", units.Count(len(s.Trials), "trial"), about, roughly(took))
}

func roughly(d time.Duration) time.Duration { return max(time.Second, d.Round(time.Second)) }

// systemOf returns a trial's system, to ask what it is and what it can do. It starts nothing.
func (a *app) systemOf(t suite.Trial) system.System {
	f, _ := t.Factory(a.backends) // the suite has checked the name
	return choose.System(t, f)
}
