package report

import (
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/perf/benchfmt"

	"github.com/raftbench/raftbench/results"
)

// awkward would be markup, a formula, a new cell or a new line in one format or another.
const awkward = "=1+1 <b id=\"x\">&amp; *a*|[l](u) `c` ]]>;@x /y-2\n\x1b[31m"

func want(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		absent := strings.HasPrefix(part, "!")
		if strings.Contains(strings.Join(strings.Fields(text), " "), strings.TrimPrefix(part, "!")) == absent {
			t.Errorf("want %q in:\n%.3000s", part, text)
		}
	}
}

func table(f *folder) string {
	var out strings.Builder
	f.must(Table(&out, &f.summary))
	return out.String()
}

func TestTableFitsAndNamesAClearWinner(t *testing.T) {
	text := table(everything(t, "custom", "etcdraft", "dragonboat"))
	want(t, text, "median of 6 repeats", "custom had the lowest p99", "clearly ahead of etcdraft", "ok, linearizable", "!\x1b")
	for line := range strings.Lines(text) {
		if utf8.RuneCountInString(line) > lineWidth+1 {
			t.Errorf("too wide: %s", line)
		}
	}
}

func TestOneRepeatClaimsNoClearWinner(t *testing.T) {
	f := newFolder(t, "n")
	f.add("a", "", 0, 100)
	f.add("b", "", 0, 900)
	want(t, table(f), "a had the highest throughput", "too few repeats", "!clearly")
}

func TestWhatDidNotPassNeverWins(t *testing.T) {
	f := newFolder(t, "n")
	for repeat := range 6 {
		if broken := f.add("broken", "", 0, 10); repeat == 4 {
			broken.Status, broken.Reason, broken.LostWrites = results.Failed, "3 writes were lost", new(int64(3))
			broken.Ops.Unknown = 12
		}
		f.add("slow", "", 0, 900)
		f.add("slower", "", 0, 2000)
	}
	f.summary.Trials = append(f.summary.Trials, results.Trial{
		Backend: "unable", Label: "unable", Workload: "write", Scenario: "none", Nodes: 3, Clients: 64, Connections: 64, Keys: 100, ValueSize: 256,
		Status: results.Unsupported, Reason: "it cannot",
	})
	want(t, table(f), "slow had the highest throughput", "broken (", "0.1%", "FAILED (1 of 6), lost writes", "3 writes were lost",
		"unable - - - - - - - unsupported")
	want(t, f.render("html"), "broken (failed)", "1 of 19 trials failed", "17 of 18 trials had a history", "1 broke linearizability or lost writes")
	if n := strings.Count(f.render("benchfmt"), "BenchmarkRaft/"); n != 17 {
		t.Errorf("benchfmt has %d results, want the 17 that passed", n)
	}
	want(t, f.render("junit"), `tests="19" failures="1" errors="0" skipped="1"`)
}

func TestCurvesComeFromMergedHistograms(t *testing.T) {
	f := newFolder(t, "n")
	for _, typical := range []float64{100, 100, 100_000} {
		f.add("a", "", 0, typical)
	}
	r, err := Load(f.save().dir)
	f.must(err)
	drawn := r.percentileCharts(r.cases)[0]
	points := drawn.Charts[0].Lines[0].Points
	// The slow repeat is a third of all operations, so it alone sets the p90: its own p70, where a mean would give half that.
	if p90 := points[0].Y; len(points) != 3 || math.Abs(p90/130_000-1) > 0.15 {
		t.Errorf("got %v, want a p90 of about 130 ms and nothing past p99.9", points)
	}
}

func TestDamagedTrialFilesAreNamed(t *testing.T) {
	f := newFolder(t, "n")
	for _, label := range []string{"a", "b", "c", "d"} {
		f.add(label, "", 0, 100)
	}
	f.summary.Planned, f.summary.Trials[2].Ops.Intended = 9, 2001
	f.must(os.RemoveAll(filepath.Join(f.dir, "001")), os.Truncate(filepath.Join(f.dir, "002", results.LatencyFile), 100),
		os.WriteFile(filepath.Join(f.dir, "004", results.TimelineFile), []byte(`{"format": 9}`), 0o644))
	want(t, f.render("html"), "still going: 4 of 9 trials", "001/latency.hlog is left out of the charts: it is missing",
		"002/latency.hlog is left out of the charts: it is damaged", "counts 2000 operations, and the summary 2001", "use a newer raftbench")
	want(t, f.render("junit"), "5 trials never ran")
}

func TestEveryFormatTakesBareTrials(t *testing.T) {
	f := newFolder(t, "n")
	for _, status := range []results.Status{"", results.OK, results.Failed, results.Interrupted} {
		if status != "" {
			f.summary.Trials = append(f.summary.Trials, results.Trial{Backend: string(status), Status: status})
		}
		for _, format := range Formats {
			want(t, f.render(format), "!NaN", "!+Inf", "!%!")
		}
	}
}

func TestNamesStayText(t *testing.T) {
	f := newFolder(t, awkward)
	trial := f.add(awkward, "", 0, 100)
	trial.Workload, trial.Warnings = awkward, []string{awkward}
	flat := oneLine(awkward)

	want(t, table(f), "!\x1b")
	want(t, f.render("md"), `=1+1 \<b id="x"\>\&amp; \*a\*\|\[l\](u) `, "!<b id=\"x\">", "!*a*|", "!@x")

	rows, err := csv.NewReader(strings.NewReader(f.render("csv"))).ReadAll()
	f.must(err)
	if got := rows[1][slices.Index(rows[0], "label")]; got != "'"+strings.Replace(flat, ";@", ";'@", 1) {
		t.Errorf("CSV label: %q", got)
	}

	var doc struct{ Trials []results.Trial }
	if f.must(json.Unmarshal([]byte(f.render("json")), &doc)); doc.Trials[0].Label != awkward {
		t.Errorf("JSON label: %q", doc.Trials[0].Label)
	}

	var junit struct {
		Suite junitSuite `xml:"testsuite"`
	}
	if f.must(xml.Unmarshal([]byte(f.render("junit")), &junit)); junit.Suite.Cases[0].Class != strings.Replace(awkward, "\x1b", "\uFFFD", 1) {
		t.Errorf("JUnit class: %q", junit.Suite.Cases[0].Class)
	}
}

func TestBenchfmtReadsBack(t *testing.T) {
	f := newFolder(t, "n")
	trial := f.add(awkward, "", 0, 100)
	reader := benchfmt.NewReader(strings.NewReader(f.render("benchfmt")), "report")
	found := 0
	for reader.Scan() {
		switch record := reader.Result().(type) {
		case *benchfmt.SyntaxError:
			t.Error(record)
		case *benchfmt.Result:
			found++
			_, parts := record.Name.Parts()
			if p99, _ := record.Value("p99-sec"); len(parts) != 8 || math.Abs(p99*1e6-trial.Latency.P99) > 0.01 {
				t.Errorf("got %q with a p99 of %v s", parts, p99)
			}
		}
	}
	if better := reader.Units().GetBetter("ops/s"); found != 1 || better != 1 || reader.Units().GetBetter("p99-sec") != -1 {
		t.Errorf("got %d results, and units %v", found, reader.Units())
	}
}

func TestSeveralFoldersKeepTheirRunsApart(t *testing.T) {
	before, after := newFolder(t, "n"), newFolder(t, "n")
	before.add("a", "", 0, 100)
	after.add("a", "", 0, 200)
	r, err := Load(before.save().dir, after.save().dir)
	before.must(err)
	var out strings.Builder
	before.must(r.Write(&out, "html"))
	want(t, out.String(), "From 001 to 002, there are too few repeats", "rose", "different times", "!is left out")
}

func TestCapacityReport(t *testing.T) {
	f := study(t, "custom")
	var out strings.Builder
	r, err := Load(f.dir)
	f.must(err)
	f.must(r.Capacity(&out))
	want(t, out.String(), "Can custom on 3 nodes carry 9,000/s with p99 < 50ms? No", "8,000/s 8,000/s 8,600/s latency", "99.999987% modelled")
	want(t, f.render("html"), "SLO: p99 &lt; 50ms</text>", "raftbench capacity suite.yaml --slo &#39;p99&lt;50ms&#39;")
	want(t, f.render("junit"), `tests="2" failures="1"`)
}

func TestAPlanOpensWithItsAnswerAndItsMachines(t *testing.T) {
	f := study(t, "custom")
	found, err := results.ReadCapacity(f.dir)
	f.must(err)
	c, p := &found.Capacities[0], &found.Plans[0]
	c.SafeRate, c.CILow, c.CIHigh, c.Speeds = new(6000.0), new(7000.0), new(9100.0), []float64{10_000, 12_000}
	p.Machine = &results.Machine{Cores: 1.5, MemoryBytes: 1 << 30, DiskBytes: 4 << 30, DiskSyncsPerSec: 900, NetworkBytesPerSec: 2 << 20}
	p.GivesOutFirst, p.Assumptions = "the cores", []string{"The data is 100 keys."}
	f.must(results.WriteCapacity(f.dir, found))
	r, err := Load(f.dir)
	f.must(err)
	var out strings.Builder
	f.must(r.Capacity(&out))
	opening, _, _ := strings.Cut(strings.Join(strings.Fields(out.String()), " "), "backend nodes")
	want(t, opening, "Can custom on 3 nodes carry", "It takes 3 machines.", "1.5 cores, 1 GiB of memory, 4 GiB of disk that takes 900 syncs a second, and 2 MiB/s",
		"8,000/s (95% interval 7,000–9,100/s)", "moved by 20%", "What gives out first: the cores.", "The data is 100 keys.")
}

func TestAMissBelowCapacityIsAWarning(t *testing.T) {
	f := study(t, "custom")
	want(t, f.render("md"), "!below the rate to plan with")
	found, err := results.ReadCapacity(f.dir)
	f.must(err)
	found.Capacities[0].Probes = append(found.Capacities[0].Probes, results.Probe{Rate: 500})
	f.must(results.WriteCapacity(f.dir, found))
	want(t, f.render("md"), "also missed at 500/s, below the rate to plan with")
}

func TestThinningKeepsDipsAndSpikes(t *testing.T) {
	path := make([]point, 36000)
	for i := range path {
		path[i] = point{float64(i), 5}
	}
	path[777].Y, path[778].Y = 0, 99
	if kept := thin(path); len(kept) > 300 || !slices.Contains(kept, path[777]) || !slices.Contains(kept, path[778]) {
		t.Errorf("kept %d points, without the dip or the spike", len(kept))
	}
}

func TestAxesCoverTheirValues(t *testing.T) {
	for _, values := range [][]float64{{1}, {0.3, 7}, {1000, 1000}, {24, 5e6}, {999, 1001}, {0, 3}} {
		top := slices.Max(values)
		for _, a := range []axis{logAxis("", values, 8, short), linearAxis("", top, 5)} {
			if a.Max < top || a.Min > values[0] && values[0] > 0 || a.Min >= a.Max || len(a.Ticks) > 8 {
				t.Errorf("%v: %+v", values, a)
			}
		}
	}
}

func TestEveryFormatShowsWhatIsOverTheTimeout(t *testing.T) {
	f := newFolder(t, "n")
	for range 6 {
		f.add("slow", "", 1000, 9000)
		quitter := f.add("quitter", "", 1000, 100)
		quitter.Ops, quitter.ErrorCauses = &results.Ops{Intended: 2000, OK: 1900, Unknown: 100}, map[string]int64{"timeout": 90, "no leader": 10}
		quitter.ByOp = map[string]results.OpStats{"read": {Ops: *quitter.Ops, Latency: *quitter.Latency}, "update": {}}
	}
	want(t, table(f), "slow had a p99 of", "quitter had a p99 over the timeout", "600 of 12,000 operations (5%): 540 timeout, 60 no leader")
	for _, format := range Formats {
		want(t, f.render(format), "over the timeout", "connections", "!NaN", "!+Inf")
	}
	want(t, f.render("md"), "| read | 2,000 | 9", "over the timeout | over the timeout | over the timeout | 5%")
	want(t, f.render("csv"), `"90 timeout, 10 no leader"`)
	if n := strings.Count(f.render("benchfmt"), " p99-ns"); n != 1+6 {
		t.Errorf("benchfmt names p99 %d times, want its unit and the six that answered", n)
	}
}

func TestAStoredCapacityThatRestsOnErrorsIsWithdrawn(t *testing.T) {
	f := study(t, "custom")
	for _, trial := range f.summary.Trials {
		trial.Ops.Unknown = 100
	}
	found, err := results.ReadCapacity(f.dir)
	f.must(err)
	found.Format, found.Verdict, found.Plans[0].Verdict = 1, "yes", "yes"
	stored, err := json.Marshal(found)
	f.must(err, os.WriteFile(filepath.Join(f.dir, results.CapacityFile), stored, 0o644))
	want(t, f.render("md"), "Undecided: at 8,000/s a latency of the SLO was over the timeout", "!Yes")
}

func TestBackToNormalAgreesWithDowntimeAndTheTail(t *testing.T) {
	p99 := func(ms float64) *results.Latency { return &results.Latency{P99: ms * 1e3, Max: ms * 2e3} }
	for want, c := range map[string]struct {
		downtime      float64
		drain, healed *float64
		during, after *results.Latency
	}{
		"641 ms":          {641, new(597.0), nil, p99(600), nil},
		"900 ms":          {641, new(900.0), nil, p99(600), nil},
		"never came back": {2, new(0.0), nil, p99(40), nil},
		"3 s":             {2, new(0.0), new(4000.0), p99(40), p99(1.7)},
		"no stall":        {2, new(0.0), nil, p99(1.9), nil},
		"never slowed":    {2, new(0.0), nil, p99(1.6), nil},
		"50 ms":           {50, new(0.0), nil, p99(1.6), nil},
	} {
		trial := &results.Trial{DowntimeMillis: &c.downtime, Faults: []results.Fault{{
			AtMillis: 1000, HealedMillis: c.healed, TookEffect: true, DrainMillis: c.drain, Before: p99(1.7), During: c.during, After: c.after,
		}}}
		if got := recoveryCell([]*results.Trial{trial}).Text; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		trial.Faults[0].DrainMillis = nil
		if got := recoveryCell([]*results.Trial{trial}).Text; got != "never came back" {
			t.Errorf("with no drain_ms: %q", got)
		}
	}
}

func TestARunsOwnWarningsAreShownOnce(t *testing.T) {
	f := newFolder(t, "n")
	f.summary.Warnings = []string{"All of it shares one machine."}
	f.add("a", "", 0, 100).Warnings = f.summary.Warnings
	f.add("b", "", 0, 100)
	for _, format := range []string{"html", "md"} {
		if n := strings.Count(f.render(format), "shares one machine"); n != 1 {
			t.Errorf("%s has it %d times", format, n)
		}
	}
}

func TestConvergenceWithNoRecoveryIsExplained(t *testing.T) {
	for reason, change := range map[string]func(*results.Trial){
		"later writes replace": func(*results.Trial) {},
		"lied about its state": func(t *results.Trial) { t.BFT.Convicted[0].Verdict = "equivocated" },
		"A snapshot from a peer": func(t *results.Trial) {
			t.Snapshots = &results.Snapshots{List: []results.Snapshot{{Node: 3, Installed: true}}}
		},
		"Node 3 left": func(t *results.Trial) { t.Members.End = []uint64{1, 2, 4} },
	} {
		f := newFolder(t, "n")
		change(f.add("a", "corrupt-state", 100, 100))
		want(t, f.render("md"), "No recovery ran", reason, "the replicas agreed")
	}
}

func TestIdleStepsAreNoOutage(t *testing.T) {
	for name, c := range map[string]struct {
		every   int // steps from one reply to the next
		latency float64
	}{"a low rate": {5, 1e3}, "a long distance": {3, 300e3}} {
		var steps []step
		for i := range 50 {
			s := step{Point: results.Point{AtMillis: float64(i) * 100}, length: 0.1}
			if i%c.every == 0 {
				s.Arrived, s.Latency = 1, &results.Latency{P50: c.latency, Max: c.latency}
			}
			steps = append(steps, s)
		}
		if found := outagesOf(&results.Trial{DowntimeMillis: new(c.latency / 1e3)}, steps); found != nil {
			t.Errorf("%s: %+v", name, found)
		}
	}
}

func TestTheSuiteIsNotReadThroughALink(t *testing.T) {
	f := newFolder(t, "n")
	private := filepath.Join(t.TempDir(), "notes")
	f.must(os.WriteFile(private, []byte("not for the page"), 0o644), os.Symlink(private, filepath.Join(f.dir, results.SuiteFile)))
	want(t, f.render("html"), "!not for the page")
}

func TestAProductsEndpointsAndServersAreShown(t *testing.T) {
	f := newFolder(t, "n")
	trial := f.add("etcd", "", 0, 100)
	trial.Servers = []results.Server{{Node: 1, Version: "3.6.1", Command: []string{"etcd", "--name", "n1"}}}
	trial.ByEndpoint = map[string]results.OpStats{
		"near": {Ops: results.Ops{Intended: 10, OK: 10}, Latency: results.Latency{P50: 700}}, "far": {Ops: results.Ops{Intended: 4, Unknown: 4}},
	}
	want(t, f.render("md"), "| near | 10 | 700 µs", "| far | 4 | over the timeout", "| 1 | 3.6.1 | etcd --name n1")
}

func TestARankingsAnswerAgreesWithItsRows(t *testing.T) {
	f := newFolder(t, "n")
	for range 4 { // enough for one row, but not for one among five
		slow, quick := f.add("slow", "", 0, 900), f.add("quick", "", 0, 100)
		slow.Latency, slow.CPUPerOp = quick.Latency, quick.CPUPerOp
	}
	r, err := Load(f.save().dir)
	f.must(err)
	_, err = r.Compare(nil)
	var out strings.Builder
	f.must(err, r.WriteComparison(&out, "md"))
	want(t, out.String(), "too few repeats", "!clearly")
}
