package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/bench/internal/machine/probe"
	"github.com/raftbench/raftbench/bft"
	"github.com/raftbench/raftbench/results"
)

func TestBFT(t *testing.T) {
	inFolderWith(t, map[string]string{"paper.yaml": bft.PaperScript, "bad.yaml": "frob: 1"})
	builtin, _, _ := call(t, "bft")
	if !strings.Contains(builtin, " faulty") || strings.Contains(builtin, "sees it") {
		t.Errorf("got\n%s", builtin)
	}
	succeeds(t, map[string]string{"bft paper.yaml": builtin, "bft --print-script": bft.PaperScript, "bft --matrices": "\nmajority"})
	if cycles := decode[map[string][]bft.Cycle](t, "bft")["cycles"]; len(cycles) != strings.Count(builtin, "\n")-1 {
		t.Errorf("JSON has %d cycles, and the table is\n%s", len(cycles), builtin)
	}
	refuses(t, map[string]string{"bft bad.yaml": "bad.yaml", "bft missing": "no such file", "bft paper.yaml --print-script": "takes no script"})
}

func TestSim(t *testing.T) {
	succeeds(t, map[string]string{"sim --seed 7 --runs 2": "Seeds 7 to 8: passed", "sim election --trials 2": "150-155 ms"})
	if r := decode[simReport](t, "sim --seed 7 --runs 1"); !r.Passed || r.Runs != 1 || r.Steps == 0 {
		t.Errorf("got %+v", r)
	}
	for _, row := range decode[electionReport](t, "sim election --trials 3").Rows {
		if row.MedianMs <= 0 || row.MedianMs > row.WorstMs || row.MeanMs > row.WorstMs || row.Published[0].OursMs == 0 {
			t.Errorf("got %+v", row)
		}
	}
	refuses(t, map[string]string{
		"sim --runs 0": "at least 1", "sim --seed 18446744073709551615 --runs 2": "64 bits", "sim election --trials 0": "--trials",
		"sim election --round-trip 2s": "--round-trip", "sim election --sync 2s": "--sync", "sim election --jitter NaN": "--jitter",
	})
}

func TestUsage(t *testing.T) {
	succeeds(t, map[string]string{"version": "result format 2", "version --json": `"format": 2`})
	refuses(t, map[string]string{
		"run --dry-run --backnd custom":        `did you mean "--backend"?`,
		"run --dry-run --kube-pods 3":          "--kube-pods needs --image",
		"run --dry-run --driver-hosts a":       "--driver-hosts needs --hosts",
		"conform --backend custom --case frob": "frob",
		"conform --election-timeout 1ms":       "10ms to 5s",
		"child frob":                           "unknown role",
	})
}

func TestDiagnosisNamesItsFindings(t *testing.T) {
	d := diagnosis{Placement: "local", Advice: []string{"The nodes share a machine."}, Hosts: []examinedHost{{
		Host:    results.Host{Name: "h1", FileSystem: "tmpfs", RoundTripMicros: map[string]float64{"h1": 1, "h2": 500}},
		Checkup: probe.Checkup{DataDir: "/data", FreeDiskBytes: 1 << 30, BusyShare: 0.25}, Advice: []string{"Syncs cost nothing."},
	}}}
	var out strings.Builder
	if err := d.print(&out); err != nil || strings.Contains(out.String(), "round trip to h1") {
		t.Errorf("%v\n%s", err, &out)
	}
	for _, want := range []string{"/data (tmpfs, 1.0 GiB free)", "round trip to h2", "25% of the cores", "unavailable", "! Syncs cost", "! The nodes share", "--hosts"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("want %q in\n%s", want, &out)
		}
	}
}

func TestAClosedPipeInterrupts(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	interrupted := false
	pipe := watchPipe(writer, func() { interrupted = true })
	if _, err := pipe.Write([]byte("read")); err != nil || interrupted {
		t.Fatalf("with a reader: %v, interrupted %t", err, interrupted)
	}
	reader.Close()
	if _, err := pipe.Write([]byte("unread")); err == nil || !interrupted {
		t.Errorf("with none: %v, interrupted %t", err, interrupted)
	}
}
