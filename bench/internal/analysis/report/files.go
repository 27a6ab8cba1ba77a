package report

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/results"
)

// readEach reads one file of each trial, on all cores. A file that cannot be read becomes one of the report's problems.
func (r *Report) readEach(trials []*results.Trial, file string, read func(i int) error) {
	errs := make([]error, len(trials))
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for i := range trials {
		readers.Go(func() error {
			errs[i] = read(i)
			return nil
		})
	}
	_ = readers.Wait() // the errors are in errs
	for i, err := range errs {
		if errors.Is(err, os.ErrNotExist) {
			err = errors.New("it is missing")
		}
		if err == nil {
			continue
		}
		problem := fmt.Sprintf("%s is left out of the charts: %v", filepath.Join(filepath.Base(trials[i].Dir), file), err)
		if !slices.Contains(r.Problems, problem) {
			r.Problems = append(r.Problems, problem)
		}
	}
}

// readHistograms reads the latency logs that have not been read yet, with the given kinds of operation.
func (r *Report) readHistograms(trials []*results.Trial, kinds ...string) {
	trials = slices.DeleteFunc(trials, func(t *results.Trial) bool { return t.Histograms != nil })
	r.readEach(trials, results.LatencyFile, func(i int) error { return trials[i].ReadHistograms(trials[i].Dir, kinds...) })
}

// readForRules reads the latency logs if a threshold or an SLO is on a percentile that only they have.
func (r *Report) readForRules() {
	trials := finished(r.cases)
	limits := rules(&compare.Group{Trials: trials})
	for _, run := range r.studies() {
		limits = append(limits, parseRules(run.study.SLO)...)
		for i := range run.trials {
			trials = append(trials, &run.trials[i])
		}
	}
	var kinds []string
	for _, rule := range limits {
		if rule.Measures().NeedsHistogram {
			kinds = append(kinds, rule.Op)
		}
	}
	if kinds != nil {
		r.readHistograms(trials, kinds...)
	}
}

// parseRules leaves out a rule that this build cannot read.
func parseRules(texts []string) (parsed []suite.Threshold) {
	for _, text := range texts {
		if rule, err := suite.ParseThreshold(text); err == nil {
			parsed = append(parsed, rule)
		}
	}
	return parsed
}

func finished(cases []*compare.Case) (trials []*results.Trial) {
	for _, c := range cases {
		for _, g := range c.Groups {
			trials = append(trials, g.Finished()...)
		}
	}
	return trials
}

// suiteFile is a run's effective suite, which the page holds so that the run can be repeated from it alone.
type suiteFile struct{ Name, Text string }

func (r *Report) suites() (files []suiteFile) {
	const longest = 1 << 20
	for _, run := range r.runs {
		path := filepath.Join(run.dir, results.SuiteFile)
		// Pages get passed around, so a link must not bring another of the reader's files into one.
		if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() > longest {
			continue
		}
		if text, err := os.ReadFile(path); err == nil {
			files = append(files, suiteFile{results.SuiteFile + run.suffix, string(text)})
		}
	}
	return files
}
