package report

import (
	"encoding/base64"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/results"
)

// Real results: a corrupt-state trial with bft.action=recover, and the stored folders of the first release.
const (
	realRecovery = "testdata/recovery"
	format1      = "../../../../results/testdata/format-1"
)

func TestPageInABrowser(t *testing.T) {
	b := newBrowser(t)
	for _, c := range []struct {
		name string
		test func(*testing.T, *browser)
	}{
		{"equal work", testTwoRunsOfEqualWork}, {"different work", testTwoRunsOfDifferentWork}, {"recovery", testTheStoryOfARecovery},
		{"timeline", testTimeline}, {"load", testTheLoadAndTheSuite}, {"threshold", testABrokenThreshold}, {"capacity", testACapacityOfNo},
		{"groups", testGroupsAndRegions},
		{"sweep", testSweep}, {"everything", testEveryView}, {"long", testALongRunStaysSmall}, {"broken", testInspectFindsFaults},
	} {
		b.run(c.name, func(t *testing.T) { c.test(t, b) })
	}
}

// sixRepeats is a closed loop of two backends, in which the second's typical latency is given.
func sixRepeats(t *testing.T, name string, typical float64, valueSize int) *folder {
	f := newFolder(t, "upgrade")
	f.dir = filepath.Join(f.dir, name)
	f.must(os.Mkdir(f.dir, 0o755))
	for repeat := range 6 {
		for i, label := range []string{"custom", "etcdraft"} {
			trial := f.add(label, "", 0, []float64{1000, typical}[i])
			trial.RepeatIndex, trial.ValueSize = repeat, valueSize
		}
	}
	return f.save()
}

func testTwoRunsOfEqualWork(t *testing.T, b *browser) {
	before, after := sixRepeats(t, "before", 2000, 256), sixRepeats(t, "after", 4000, 256)
	b.open(before.dir, after.dir)
	want(t, b.text(".answer li:first-child"), "From before to after, etcdraft got slower", "throughput fell 50%", "(0.50×, p = 0.00")
	want(t, b.text(".answer"), "!custom got", "!highest", "!like for like")
	if colours, lines := b.distinct("#latency .chart .line", "l => getComputedStyle(l).stroke"),
		b.distinct("#latency .chart .line", "l => getComputedStyle(l).stroke + getComputedStyle(l).strokeDasharray"); colours != 2 || lines != 4 {
		t.Errorf("two backends in two runs have %d colours and %d kinds of line", colours, lines)
	}

	r, err := Load(before.dir, after.dir)
	b.must(err)
	_, err = r.Compare([]compare.Tolerance{{Metric: results.P99, Share: 0.1}})
	b.must(err)
	var page strings.Builder
	b.must(r.WriteComparison(&page, "html"))
	b.check("-gate", b.load(page.String()))
	want(t, b.text(".answer li:nth-child(-n+2)"), "The gate failed", "p99 of etcdraft: it is worse by more than the tolerated 10%")
}

func testTwoRunsOfDifferentWork(t *testing.T, b *browser) {
	b.open(sixRepeats(t, "before", 2000, 256).dir, sixRepeats(t, "after", 90_000, 4096).dir)
	want(t, b.text(".answer li:first-child"), "different work: value_size is 256, then 4096")
	scale := "c => [...c.querySelectorAll('text')].map(t => t.textContent).join()"
	for _, charts := range []string{"#latency .chart", "#time .chart[aria-label^=p99]"} {
		if n := b.distinct(charts, scale); len(b.boxes(charts)) < 2 || n != 1 {
			t.Errorf("%s have %d scales", charts, n)
		}
	}
}

func testTheStoryOfARecovery(t *testing.T, b *browser) {
	b.open(format1 + "/run")
	want(t, b.text(".answer li:first-child"), "corrupt node 3 at 1.21 s", "convicted node 3 (diverged) at 1.81 s, 604 ms after the fault",
		"No recovery ran, as bft.action is observe", "the replicas still differed", "passed, as its scenario allows")
	want(t, b.text("#time"), "1.21 s: corrupt node 3, never healed")
	if bars := b.boxes("#time details:nth-of-type(2) rect.fault"); bars[0].Width < 150 {
		t.Errorf("a fault that lasted for 70%% of the window is %v wide", bars[0].Width)
	}

	b.open(realRecovery)
	want(t, b.text(".answer li:first-child"), "corrupt node", "convicted node", "recovered a replica once: at", "the replicas agreed")
	want(t, b.text("#time .chart text"), "conviction", "recovery", "!never healed", "CPU (cores)", "memory")
	if story := b.boxes(".answer li")[0]; story.Top+story.Height > 400 {
		t.Errorf("the story ends %v down the page", story.Top+story.Height)
	}
}

func testTimeline(t *testing.T, b *browser) {
	f := newFolder(t, "crash")
	f.resources = true
	f.add("custom", "leader-crash", 5000, 800)
	f.add("etcdraft", "leader-crash", 5000, 1200)
	b.open(f.save().dir)
	const first = "#time figure:first-child "
	want(t, b.text(first+".chart text"), "kill node 1", "outage, 6", "election", "restart", "back to normal", "↑ 3", "CPU (cores)", "MiB")
	fault, outage, frame := b.boxes(first + "rect.fault")[0], b.boxes(first + ".outage")[0], b.boxes(first + ".frame")[0]
	if math.Abs(fault.Width/frame.Width-0.3) > 0.01 || math.Abs(outage.Width/frame.Width-0.06) > 0.01 || fault.Top+fault.Height > outage.Top {
		t.Errorf("a fault of 3 s is drawn as %+v, and its outage of 0.6 s as %+v", fault, outage)
	}
	steady := evaluate[float64](b, "document.querySelector('"+first+".chart .line').getPointAtLength(0).matrixTransform(document.querySelector('"+first+".chart').getScreenCTM()).y")
	if height := frame.Top - steady; height < outage.Height/3 {
		t.Errorf("5,000 a second is %v of %v high", height, outage.Height)
	}

	evaluate[bool](b, "document.querySelector('#time').scrollIntoView(), true")
	frame = b.boxes(first + ".frame")[0]
	at := func(seconds float64) (x, y float64) { return frame.Left + frame.Width*seconds/10, frame.Top - 20 }
	x, y := at(3.25)
	b.must(chromedp.Do(b.ctx, chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y)))
	want(t, b.text(first+"output"), "3.25 s ok replies 0/s", "p99 400 ms", "node 1 – node 2 0.25 cores, 42 MiB", "outage")
	b.check("-pointed", b.faults())

	x, y = at(8.05)
	call(b, input.DispatchTouchEvent, input.DispatchTouchEventParams{Type: "touchStart", TouchPoints: []*input.TouchPoint{{X: x, Y: y}}})
	call(b, input.DispatchTouchEvent, input.DispatchTouchEventParams{Type: "touchCancel", TouchPoints: []*input.TouchPoint{}})
	want(t, b.text(first+"output"), "8.05 s", "!outage")

	evaluate[bool](b, "document.querySelector('#time summary').focus(), true")
	b.must(chromedp.Do(b.ctx, chromedp.KeyEvent(kb.Tab+kb.Home+kb.ArrowRight+kb.ArrowRight)))
	want(t, b.text(first+"output"), "0.25 s ok replies")

	call(b, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	defer call(b, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{})
	b.open(f.dir)
	want(t, b.text("#time"), "3.6 s: election, node 2 leads", "6 s: restart", "!arrow keys")
}

func testTheLoadAndTheSuite(t *testing.T, b *browser) {
	const text = "name: </pre><b id=\"x\">\nrate: 160\n"
	f := newFolder(t, "bursts")
	f.summary.Environment.Commit = "0123abcd"
	f.add("custom", "", 160, 800).Work = map[string]string{
		"duration": "10s", "arrival": "poisson", "rate_profile": "1x for 3s, 2x for 1s, repeated", "regions.nodes": "us-east-1,eu-west-1",
	}
	f.must(os.WriteFile(filepath.Join(f.dir, results.SuiteFile), []byte(text), 0o644))
	b.open(f.save().dir)
	want(t, b.text("header"), "200/s offered on average with Poisson arrivals", "2x for 1s", "64 clients on 64 connections", "us-east-1 + eu-west-1", "100 keys, 10 s")
	want(t, b.text("#repeat"), "commit 0123abcd")
	saved := evaluate[string](b, "document.querySelector('a[download]').href")
	if b.text(".suite") != text || !strings.HasSuffix(saved, ","+base64.StdEncoding.EncodeToString([]byte(text))) {
		t.Errorf("the page shows %q, and saves %q", b.text(".suite"), saved)
	}
}

func testABrokenThreshold(t *testing.T, b *browser) {
	f := newFolder(t, "limit")
	rule, err := suite.ParseThreshold("p99 < 5ms")
	b.must(err)
	for repeat, typical := range []float64{4000, 2000, 2100, 1000, 2200} {
		for label, typical := range map[string]float64{"slow": typical, "quick": typical / 2} {
			trial := f.add(label, "", 1000, typical)
			trial.RepeatIndex, trial.Thresholds = repeat, []results.Threshold{rule.Judge(trial)}
			if !*trial.Thresholds[0].Held {
				trial.Status, trial.Reason = results.Failed, "p99 < 5ms did not hold: it was "+trial.Thresholds[0].Observed
			}
		}
	}
	b.open(f.save().dir)
	inTable := evaluate[string](b, `[...document.querySelectorAll('#answer tr')].find(r => r.cells[0].textContent == 'slow').querySelector('[data-h=p99]').textContent`)
	want(t, b.text("#answer"), "slow failed: p99 < 5ms did not hold in 4 of 5 repeats: the median was "+strings.Trim(inTable, "()"),
		"quick failed: p99 < 5ms did not hold in 1 of 5 repeats", "every repeat must be", "!it was ")
	for _, section := range []string{"#thresholds", "#latency", "#time"} {
		want(t, b.text(section+" .chart text"), "limit: p99 < 5ms")
	}
	limit, above := b.boxes("#thresholds .limit")[0], 0
	for _, dot := range b.boxes("#thresholds .chart .dot") {
		if dot.Top+dot.Height/2 < limit.Top {
			above++
		}
	}
	if above != 5 {
		t.Errorf("%d repeats are drawn above the limit, and 5 broke it", above)
	}
}

func testACapacityOfNo(t *testing.T, b *browser) {
	b.open(study(t, "custom").dir)
	want(t, b.text("#answer"), "carry 9,000/s with p99 < 50ms? No", "64 clients on 64 connections", "Beside the probes, 2 trials",
		"Every operation of 5 trials", "It was late (3 of 5 trials", "!overloaded")
	want(t, b.text("#load .chart text"), "need: 9,000/s", "SLO: p99 < 50ms")
	want(t, b.text("#trials summary"), "5 trials")
	if rows := len(b.boxes("#trials td.name")); rows != 5 {
		t.Errorf("%d of 5 trials are listed", rows)
	}
	b.open(format1 + "/capacity")
	if rows := len(b.boxes("#trials td.name")); rows != 15 {
		t.Errorf("%d of a real search's 15 trials are listed", rows)
	}
}

func testSweep(t *testing.T, b *browser) {
	f := newFolder(t, "timeouts")
	for repeat := range 6 {
		for i, value := range []string{"1s", "150ms", "400ms"} {
			for j, label := range []string{"custom", "etcdraft"} {
				trial := f.add(label, "leader-crash", 1000, 800)
				trial.RepeatIndex, trial.BFT, trial.Swept = repeat, nil, map[string]string{"raft.election_timeout": value}
				trial.DowntimeMillis = new([]float64{1000, 150, 400}[i] * (1 + float64(j)/3 + f.random.Float64()/2))
			}
		}
	}
	b.open(f.save().dir)
	want(t, b.text(".answer li:first-child"), "For custom, downtime rose with raft.election_timeout", "150ms was clearly the best")
	const first = "#sweep figure:first-child .chart "
	want(t, b.text(first+"text"), "150ms 400ms 1s", "raft.election_timeout", "downtime")
	dots := b.boxes(first + ".s0 .dot")
	if rising := slices.IsSortedFunc(dots, func(a, b box) int { return int(b.Top - a.Top) }); len(dots) != 3 || !rising || len(b.boxes(first+".whisker")) != 6 {
		t.Errorf("custom is drawn as %+v", dots)
	}
	want(t, f.render("csv"), ",raft.election_timeout ", ",150ms ")
}

func testEveryView(t *testing.T, b *browser) {
	for name, dir := range map[string]string{"-run": everything(t, awkward, "etcdraft").dir, "-plan": study(t, awkward).dir} {
		b.view(1280, "screen", "light")
		b.open(dir)
		if heading := evaluate[string](b, "document.querySelector('h1').textContent"); name == "-run" && heading != awkward {
			t.Errorf("the heading is %q", heading)
		}
		const a4 = 703 // pixels between the margins
		for _, v := range []struct {
			width         int64
			media, scheme string
		}{{390, "screen", "light"}, {a4, "print", "dark"}, {900, "screen", "dark"}} {
			b.view(v.width, v.media, v.scheme)
			b.check(fmt.Sprintf("%s-%d-%s-%s", name, v.width, v.media, v.scheme), b.faults())
			white := evaluate[bool](b, "getComputedStyle(document.body).backgroundColor == 'rgb(255, 255, 255)'")
			if white == (v.media == "screen" && v.scheme == "dark") {
				t.Errorf("%+v: white is %v", v, white)
			}
		}
	}
}

// What makes a page slow to open is its size, and that can be held to without a clock.
func testALongRunStaysSmall(t *testing.T, b *browser) {
	long := newFolder(t, "200 trials")
	for i := range 200 {
		long.add(fmt.Sprint("backend-", i%4), "", float64(1000*(1+i/4)), 500)
	}
	b.open(long.save().dir)
	size := evaluate[[3]int](b, "[document.querySelectorAll('svg.chart').length, document.querySelectorAll('*').length, document.body.outerHTML.length]")
	if size[0] != 50+1+400 || size[1] > 30_000 || size[2] > 3<<20 {
		t.Errorf("200 trials make %d charts, %d elements and %d bytes", size[0], size[1], size[2])
	}
}

func testInspectFindsFaults(t *testing.T, b *browser) {
	faults := b.load(`<body style="background:#fff"><h1 style="color:#eee">x</h1><img src="gone.png">
		<svg class="chart" viewBox="0 0 400 100"><path d="MNaN"/><text y="50">one</text><text y="50">two</text><text x="395" y="50">far</text></svg>
		<div style="width:20px;overflow:auto"><table><thead><tr><th>a heading</th></tr></thead><tbody><tr><td style="font-size:7px">1</td></tr></tbody></table></div>`)
	want(t, fmt.Sprint(faults), "request for", "has no line", "MNaN", "prints one over two", "cuts off far", "is cut off", "small print", "contrast")
}
