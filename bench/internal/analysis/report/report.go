// Package report renders result folders: for a terminal, as one HTML page, and in formats that other tools read.
package report

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/internal/suggest"
	"github.com/raftbench/raftbench/results"
)

// Report is one or more result folders, ready to be written.
type Report struct {
	// Problems lists the trials' files that could not be read. The page does without them, and says so.
	Problems []string

	runs []run
	// trials are those of all runs. Each Dir is a path, and with several runs each label names its run.
	trials []results.Trial
	cases  []*compare.Case // without the probes of capacity searches
	sweeps []*compare.Sweep
	labels []string
	styles map[string]string // by label
}

type run struct {
	name    string
	dir     string
	summary *results.Summary
	study   *results.CapacityStudy
	suffix  string          // of its labels
	trials  []results.Trial // its part of the report's
	// comparison is against the first run. The only run of a report may have its own ranking here.
	comparison *compare.Comparison
}

// Load reads result folders.
func Load(dirs ...string) (*Report, error) {
	var runs []run
	for _, dir := range dirs {
		summary, err := compare.Read(dir)
		if err != nil {
			return nil, err
		}
		study, err := results.ReadCapacity(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if study != nil && study.Format == 1 {
			withdrawFalseCapacities(study, summary)
		}
		path, err := filepath.Abs(dir)
		if err != nil {
			return nil, fmt.Errorf("find %s: %w", dir, err)
		}
		name := filepath.Base(path)
		if slices.ContainsFunc(runs, func(r run) bool { return r.name == name }) {
			name += fmt.Sprintf(" #%d", len(runs)+1)
		}
		runs = append(runs, run{name: name, dir: dir, summary: summary, study: study})
	}
	r := newReport(runs...)
	r.readForRules()
	return r, nil
}

func newReport(runs ...run) *Report {
	r := &Report{runs: runs, styles: map[string]string{}}
	var plain []results.Trial
	var backends []string
	backendOf := map[string]int{} // by label
	for i := range runs {
		run := &runs[i]
		if len(runs) > 1 {
			run.suffix = " (" + run.name + ")"
		}
		for _, t := range run.summary.Trials {
			if !slices.Contains(backends, t.Label) {
				backends = append(backends, t.Label)
			}
			backend := slices.Index(backends, t.Label)
			t.Label += run.suffix
			backendOf[t.Label], r.styles[t.Label] = backend, styleOf(backend, i, len(runs))
			t.Dir = filepath.Join(run.dir, t.Dir)
			r.trials = append(r.trials, t)
			if run.study == nil {
				plain = append(plain, t)
			}
			if !slices.Contains(r.labels, t.Label) {
				r.labels = append(r.labels, t.Label)
			}
		}
	}
	for i, rest := 0, r.trials; i < len(runs); i++ {
		n := len(runs[i].summary.Trials)
		runs[i].trials, rest = rest[:n], rest[n:]
	}
	r.cases = compare.Cases(plain)
	for _, c := range r.cases { // a backend's runs stand side by side
		slices.SortStableFunc(c.Groups, func(a, b *compare.Group) int { return backendOf[a.Label] - backendOf[b.Label] })
	}
	r.sweeps = compare.Sweeps(r.cases)
	return r
}

func (r *Report) title() string {
	var names []string
	for _, run := range r.runs {
		if !slices.Contains(names, run.summary.Name) {
			names = append(names, run.summary.Name)
		}
	}
	return strings.Join(names, ", ")
}

// Formats are the names that [Report.Write] takes.
var Formats = []string{"html", "md", "csv", "json", "benchfmt", "junit"}

// Write renders the report. Nothing reaches w unless all of it could be rendered.
func (r *Report) Write(w io.Writer, format string) error {
	write := map[string]func(io.Writer) error{
		"html": r.html, "md": r.markdown, "csv": r.csv, "json": r.json, "benchfmt": r.benchfmt, "junit": r.junit,
	}[format]
	if write == nil {
		return suggest.Unknown("format", format, Formats)
	}
	return render(w, format, write)
}

func render(w io.Writer, format string, write func(io.Writer) error) error {
	var out bytes.Buffer
	if err := write(&out); err != nil {
		return fmt.Errorf("render the report as %s: %w", format, err)
	}
	_, err := out.WriteTo(w)
	return err
}

// WriteHTML writes dir/report.html from what dir holds.
func WriteHTML(dir string) error {
	r, err := Load(dir)
	if err != nil {
		return err
	}
	var page bytes.Buffer
	if err := r.Write(&page, "html"); err != nil {
		return err
	}
	path := filepath.Join(dir, results.ReportFile)
	if err := renameio.WriteFile(path, page.Bytes(), 0o644, renameio.WithTempDir(dir)); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// Table prints the metrics of a run and what they say. It uses no colour, and leaves warnings to the caller.
func Table(w io.Writer, s *results.Summary) error {
	r := newReport(run{summary: s})
	var out strings.Builder
	r.overview().text(&out)
	if regions := r.latencyByRegion(); !regions.empty() {
		out.WriteString("\n")
		regions.text(&out)
	}
	for _, s := range slices.Concat(r.sweepFindings(), r.findings(), r.hotGroups(), r.errors(), r.notPassed()) {
		if len(r.cases) == 1 { // its title is right above
			s.Case = ""
		}
		out.WriteString("\n" + wrap(s.String()))
	}
	_, err := io.WriteString(w, out.String()+"\n")
	return err
}
