package results_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/results"
)

func TestAMovedFolderReadsTheSame(t *testing.T) {
	dir, moved := filepath.Join(t.TempDir(), "run"), filepath.Join(t.TempDir(), "elsewhere")
	summary := &results.Summary{Format: results.Format, Name: "n", Planned: 3, Trials: []results.Trial{
		{Dir: "001", Backend: "b", Label: "l", Status: results.OK, Throughput: new(0.0)},
		{Dir: "002", Backend: "b", Label: "l", Status: results.Interrupted},
	}}
	timeline := &results.Timeline{Format: results.Format, StepMillis: 100, Series: []results.Point{{Arrived: 7}}}
	err := errors.Join(os.MkdirAll(filepath.Join(dir, "001"), 0o755), results.Write(dir, summary),
		results.WriteTimeline(filepath.Join(dir, "001"), timeline), os.Rename(dir, moved))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := results.Read(moved); err != nil || !reflect.DeepEqual(got, summary) {
		t.Errorf("summary: got %+v, %v", got, err)
	}
	if got, err := results.ReadTimeline(filepath.Join(moved, "001")); err != nil || !reflect.DeepEqual(got, timeline) {
		t.Errorf("timeline: got %+v, %v", got, err)
	}
	if _, err := results.ReadTimeline(filepath.Join(moved, "002")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing timeline gave %v", err)
	}
	for _, near := range []string{filepath.Dir(moved), filepath.Join(moved, "001")} {
		if _, err := results.Read(near); err == nil || !strings.Contains(err.Error(), "did you mean "+moved) {
			t.Errorf("reading %s gave %v", near, err)
		}
	}
}

func TestARunWithNoTrialYetIsReadable(t *testing.T) {
	dir := t.TempDir()
	if err := results.Write(dir, &results.Summary{}); err != nil {
		t.Fatal(err)
	}
	if s, err := results.Read(dir); err != nil || s.Format != results.Format {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestReadNamesWhatIsWrong(t *testing.T) {
	for content, want := range map[string]string{
		``:                               "is damaged",
		`{"format": 1, "trials": [{"dir`: "is damaged",
		`{"format": 1, "trials": 3}`:     "is damaged",
		`{"format": 1}`:                  "no list of trials",
		`{"trials": []}`:                 "names no format",
		`{"format": 3, "trials": {}}`:    "use a newer raftbench",
		`{"format": 1, "trials": [{"backend": "b", "status": "fine"}]}`:                       `unknown status "fine"`,
		`{"format": 1, "trials": [{"status": "ok"}]}`:                                         "names no backend",
		`{"format": 1, "trials": [{"backend": "b", "status": "ok", "dir": "../x"}]}`:          "outside the result folder",
		`{"format": 1, "trials": [{"backend": "b", "status": "ok", "throughput_per_s": -1}]}`: "negative",
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, results.SummaryFile), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := results.Read(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}

func TestFilesPastTheLimitsAreRefused(t *testing.T) {
	dir := t.TempDir()
	trial := results.Trial{Ops: &results.Ops{Intended: 1}}
	for name, read := range map[string]func() error{
		results.SummaryFile:  func() error { _, err := results.Read(dir); return err },
		results.CapacityFile: func() error { _, err := results.ReadCapacity(dir); return err },
		results.TimelineFile: func() error { _, err := results.ReadTimeline(dir); return err },
		results.LatencyFile:  func() error { return trial.ReadHistograms(dir) },
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.WriteFile(path, nil, 0o644), os.Truncate(path, 3<<30)); err != nil { // sparse
			t.Fatal(err)
		}
		if err := read(); err == nil || !strings.Contains(err.Error(), "3072 MiB, and the limit") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	for trials, want := range map[int]string{200_000: "the limit is 100000", 3_000_000: "past the limit"} {
		text := `{"format": 2, "trials": [` + strings.Repeat("{},", trials) + "{}]}"
		if err := os.WriteFile(filepath.Join(dir, results.SummaryFile), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := results.Read(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%d empty trials: got %v", trials, err)
		}
	}
}
