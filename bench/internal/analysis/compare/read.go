package compare

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/results"
)

// Read returns the summary of a result folder, with verdicts that can be relied on. The build that wrote format 1
// took an error for a latency, and so passed trials that answered nothing. Those are judged again; the file stays as it is.
func Read(dir string) (*results.Summary, error) {
	s, err := results.Read(dir)
	if err == nil && s.Format == 1 {
		for i := range s.Trials {
			judgeAgain(&s.Trials[i])
		}
	}
	return s, err
}

func judgeAgain(t *results.Trial) {
	if t.Ops == nil || t.Ops.Errors() == 0 || t.Status == results.Interrupted {
		return
	}
	var reasons []string
	if t.Ops.OK == 0 {
		reasons = append(reasons, "no operation succeeded")
	}
	for i, stored := range t.Thresholds {
		rule, err := suite.ParseThreshold(stored.Rule)
		if err != nil || rule.Judge(t).Observed != results.OverTimeout {
			continue
		}
		t.Thresholds[i] = rule.Judge(t)
		if stored.Held != nil && *stored.Held {
			reasons = append(reasons, stored.Rule+" did not hold: it was "+results.OverTimeout)
		}
	}
	if len(reasons) > 0 {
		t.Status, t.Reason = results.Failed, strings.TrimSuffix(strings.Join(reasons, "; ")+"; "+t.Reason, "; ")
	}
}

// ReadHistograms reads the latency logs of a folder's trials, if one of the tolerances needs them.
func ReadHistograms(dir string, s *results.Summary, tolerances []Tolerance) error {
	var kinds []string
	for _, t := range tolerances {
		if t.Metric.NeedsHistogram {
			kinds = append(kinds, t.Metric.Kind)
		}
	}
	for i := 0; i < len(s.Trials) && len(kinds) > 0; i++ {
		t := &s.Trials[i]
		if err := t.ReadHistograms(filepath.Join(dir, t.Dir), kinds...); err != nil && t.Status == results.OK {
			return fmt.Errorf("this percentile is read from %s: %w", filepath.Join(dir, t.Dir, results.LatencyFile), err)
		}
	}
	return nil
}
