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
