package results_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/raftbench/raftbench/results"
)

// The folders under testdata are real results of each release. Every later version must open them, so they are never made again.
func TestEveryReleasedFormatOpensWhole(t *testing.T) {
	for format, connections := range map[string]int{"testdata/format-1": 1, "testdata/format-2": 4} {
		run, capacity := filepath.Join(format, "run"), filepath.Join(format, "capacity")
		for _, dir := range []string{run, capacity} {
			summary := opensWhole(t, results.Read, dir, results.SummaryFile)
			if len(summary.Trials) == 0 {
				t.Fatalf("%s has no trials", dir)
			}
			for _, trial := range summary.Trials {
				if want := min(connections, trial.Clients); trial.Connections != want {
					t.Errorf("%s/%s reads as %d connections, want %d", dir, trial.Dir, trial.Connections, want)
				}
				if dir == run {
					opensWhole(t, results.ReadTimeline, filepath.Join(dir, trial.Dir), results.TimelineFile)
				}
			}
		}
		opensWhole(t, results.ReadCapacity, capacity, results.CapacityFile)
	}
}

func opensWhole[T results.Summary | results.Timeline | results.CapacityStudy](
	t *testing.T, read func(string) (*T, error), dir, file string,
) *T {
	t.Helper()
	doc, err := read(dir)
	if err != nil {
		t.Fatal(err)
	}
	stored, err := os.ReadFile(filepath.Join(dir, file))
	if err != nil {
		t.Fatal(err)
	}
	opened, err := json.Marshal(doc)
	if err != nil {
		t.Fatal(err)
	}
	keeps(t, filepath.Join(dir, file), opened, stored)
	return doc
}

// keeps checks that every stored value is in opened, which may have gained fields.
func keeps(t *testing.T, path string, opened, stored json.RawMessage) {
	t.Helper()
	var wantFields, gotFields map[string]json.RawMessage
	var wantItems, gotItems []json.RawMessage
	var wantText, gotText string
	both := func(want, got error) bool { return want == nil && got == nil }
	switch {
	case both(json.Unmarshal(stored, &wantFields), json.Unmarshal(opened, &gotFields)):
		for name, want := range wantFields {
			keeps(t, path+"."+name, gotFields[name], want)
		}
	case both(json.Unmarshal(stored, &wantItems), json.Unmarshal(opened, &gotItems)) && len(wantItems) == len(gotItems):
		for i := range wantItems {
			keeps(t, path+"[]", gotItems[i], wantItems[i])
		}
	case both(json.Unmarshal(stored, &wantText), json.Unmarshal(opened, &gotText)) && wantText == gotText:
	case !bytes.Equal(stored, opened):
		t.Errorf("%s was stored as %s, but opens as %s", path, stored, opened)
	}
}

// The run's own suite.yaml repeats it with this many, and a gate refuses runs whose connections differ.
func TestAStoredRunOnEtcdKeepsItsConnections(t *testing.T) {
	const etcd = `{"backend": "etcd", "status": "ok", "clients": 64, "options": {"connections": "4", "endpoints": "a:1,b:1,c:1"}}`
	for trials, want := range map[string]int{etcd + "," + etcd: 12, etcd + `, {"backend": "custom", "status": "ok", "clients": 64}`: 1} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, results.SummaryFile), []byte(`{"format": 1, "trials": [`+trials+`]}`), 0o600); err != nil {
			t.Fatal(err)
		}
		if s, err := results.Read(dir); err != nil || s.Trials[0].Connections != want || s.Trials[1].Connections != want {
			t.Errorf("got %+v, %v; want %d connections", s, err, want)
		}
	}
}
