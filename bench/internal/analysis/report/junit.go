package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

type junitSuite struct {
	XMLName   xml.Name    `xml:"testsuite"`
	Name      string      `xml:"name,attr"`
	Tests     int         `xml:"tests,attr"`
	Failures  int         `xml:"failures,attr"`
	Errors    int         `xml:"errors,attr"`
	Skipped   int         `xml:"skipped,attr"`
	Time      string      `xml:"time,attr"`
	Timestamp string      `xml:"timestamp,attr"`
	Cases     []junitCase `xml:"testcase"`
	Output    string      `xml:"system-out,omitempty"`
}

type junitCase struct {
	Class   string     `xml:"classname,attr"`
	Name    string     `xml:"name,attr"`
	Time    string     `xml:"time,attr,omitempty"`
	Failure *junitNote `xml:"failure"`
	Error   *junitNote `xml:"error"`
	Skipped *junitNote `xml:"skipped"`
	Output  string     `xml:"system-out,omitempty"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// add counts what is undecided or interrupted as an error, so that a build cannot pass on it.
func (s *junitSuite) add(c junitCase, status results.Status, reason string) {
	first, _, _ := strings.Cut(reason, "\n")
	note := &junitNote{Message: strings.TrimSuffix(string(status)+": "+first, ": "), Text: reason}
	switch status {
	case results.OK:
	case results.Failed:
		c.Failure, s.Failures = note, s.Failures+1
	case results.Unsupported:
		c.Skipped, s.Skipped = note, s.Skipped+1
	default:
		c.Error, s.Errors = note, s.Errors+1
	}
	s.Cases, s.Tests = append(s.Cases, c), s.Tests+1
}

func (r *Report) junit(w io.Writer) error {
	var suites []junitSuite
	for _, run := range r.runs {
		suite := newJUnitSuite(run.summary.Name+run.suffix, run.summary)
		if run.study != nil {
			suite.addStudy(run)
		} else {
			suite.addTrials(run.summary)
		}
		suites = append(suites, suite)
	}
	return writeJUnit(w, suites...)
}

// comparisonJUnit has a test for each row of a gate, so that the file fails exactly when the gate does. Without a gate
// every row is a test, and only a failed trial fails it.
func (r *Report) comparisonJUnit(w io.Writer) error {
	c := r.comparison()
	suite := newJUnitSuite("compare "+r.title(), r.runs[len(r.runs)-1].summary)
	for _, row := range c.Rows {
		m := metricOf(row)
		outcome := fmt.Sprintf("%s is %s against %s: %s", m.Title, cmp.Or(middle(m, row.Value), absent), cmp.Or(middle(m, row.Base), absent), row.Finding)
		test := junitCase{Class: row.Label, Name: strings.TrimSpace(m.Title+" "+row.SweptValue) + ": " + row.Case, Output: outcome}
		if row.Gate != nil {
			status := map[compare.Verdict]results.Status{compare.Pass: results.OK, compare.Fail: results.Failed}[row.Gate.Verdict]
			suite.add(test, cmp.Or(status, results.Undecided), gateReason(row.Gate)+"; "+outcome)
		} else if c.Verdict == "" {
			suite.add(test, cmp.Or(row.Status, results.Unsupported), outcome)
		}
	}
	if c.Verdict == compare.Undecided && suite.Errors == 0 {
		suite.add(junitCase{Class: "raftbench", Name: "the gate has a row to judge"}, results.Undecided, "no trial is supported")
	}
	suite.Output = strings.Join(slices.Concat(c.Errors, c.Notes), "\n")
	return writeJUnit(w, suite)
}

func newJUnitSuite(name string, s *results.Summary) junitSuite {
	seconds := 0.0
	for _, t := range s.Trials {
		seconds += t.WindowMillis / 1e3
	}
	return junitSuite{Name: name, Time: fmt.Sprintf("%.3f", seconds), Timestamp: s.Started.UTC().Format("2006-01-02T15:04:05"),
		Output: strings.Join(s.Warnings, "\n")}
}

func writeJUnit(w io.Writer, suites ...junitSuite) error {
	doc := struct {
		XMLName  xml.Name `xml:"testsuites"`
		Tests    int      `xml:"tests,attr"`
		Failures int      `xml:"failures,attr"`
		Errors   int      `xml:"errors,attr"`
		Suites   []junitSuite
	}{Suites: suites}
	for _, suite := range suites {
		doc.Tests, doc.Failures, doc.Errors = doc.Tests+suite.Tests, doc.Failures+suite.Failures, doc.Errors+suite.Errors
	}
	text, err := xml.MarshalIndent(doc, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	return err
}

func (s *junitSuite) addTrials(summary *results.Summary) {
	for _, c := range compare.Cases(summary.Trials) {
		for _, g := range c.Groups {
			for _, t := range g.Trials {
				var lines []string
				for _, m := range results.Metrics() {
					if v := m.Of(t); v != nil {
						lines = append(lines, m.Title+": "+units.Format(m, *v))
					}
				}
				lines = append(lines, regionLines(t)...)
				if errors := compare.Errors([]*results.Trial{t}); errors != "" {
					lines = append(lines, "errors in "+errors)
				}
				s.add(junitCase{
					Class: g.Label, Name: fmt.Sprintf("%s, repeat %d", c.Title, t.RepeatIndex+1),
					Time: fmt.Sprintf("%.3f", t.WindowMillis/1e3), Output: strings.Join(append(lines, t.Warnings...), "\n"),
				}, t.Status, t.Reason)
			}
		}
	}
	if missing := summary.Planned - len(summary.Trials); missing > 0 {
		s.add(junitCase{Class: "raftbench", Name: "every trial ran"}, results.Interrupted, units.Count(missing, "trial")+" never ran")
	}
}

func (s *junitSuite) addStudy(run run) {
	study := run.study
	for _, c := range study.Capacities {
		name := fmt.Sprintf("capacity, %s, %s", units.Nodes(c.Nodes), c.Condition)
		s.add(junitCase{Class: c.Label, Name: name, Output: capacityRate(c) + ": " + run.searchedLoad()}, c.Status, c.Reason)
	}
	for _, p := range study.Plans {
		status := map[string]results.Status{"yes": results.OK, "no": results.Failed}[p.Verdict]
		name := fmt.Sprintf("carries %s on %s", units.Rate(study.Need), units.Nodes(p.Nodes))
		s.add(junitCase{Class: p.Label, Name: name}, cmp.Or(status, results.Undecided), p.Reason)
	}
}
