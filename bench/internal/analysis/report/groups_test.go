package report

import (
	"encoding/csv"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/results"
)

// divide spreads a trial's throughput over groups. The group of rank n gets 1/n^skew, and the first is in the middle.
func divide(t *results.Trial, groups int, skew float64) *results.Trial {
	weight := func(i int) float64 { return math.Pow(float64((i+groups/2)%groups+1), -skew) }
	var sum float64
	for i := range groups {
		sum += weight(i)
	}
	t.Groups, t.Keys = groups, 100_000
	for i := range groups {
		rate := *t.Throughput * weight(i) / sum
		g := results.GroupStats{Group: i + 1, Throughput: rate, DowntimeMillis: 2, Elections: new(0), Sent: int64(10 * rate), OK: int64(10 * rate)}
		if len(t.Faults) > 0 && i%3 == 0 {
			g.DowntimeMillis, g.Elections = *t.DowntimeMillis*(1-0.4*float64(i)/float64(groups)), new(1)
		}
		t.PerGroup = append(t.PerGroup, g)
	}
	return t
}

func manyGroups(t *testing.T, groups int) *folder {
	f := newFolder(t, "groups")
	for i, label := range []string{"custom", "etcdraft", "dragonboat", "hashicorp"} {
		divide(f.add(label, "leader-crash", 20000, 400*float64(i+1)), groups, 1)
	}
	return f.save()
}

func TestThousandsOfGroupsAreSummedUpInAFewBytes(t *testing.T) {
	few, many := manyGroups(t, 4), manyGroups(t, 4096)
	const hot = "Group 2049 of 4,096 was hot: it got 11.4% of the operations"
	want(t, table(many), hot, "3 nodes, 4,096 groups")
	want(t, many.render("md"), hot, "## Groups", "2,248/s (group 2049, hot)", "1,366 groups", "in group 1 (2 ms in the median group)")
	for format, most := range map[string]int{"md": 500, "html": 12_000, "csv": 100, "junit": 100, "benchfmt": 100} {
		if more := len(many.render(format)) - len(few.render(format)); more > most {
			t.Errorf("4,096 groups take %d bytes more of %s than 4 do", more, format)
		}
	}
}

func TestChanceAndUnevenKeysMakeNoGroupHot(t *testing.T) {
	f := newFolder(t, "n")
	for _, c := range []struct{ operations, groups, keys int }{{500, 4096, 4096}, {20_000, 4096, 5000}, {400_000, 1024, 1100}, {30, 2, 100}} {
		trial := &results.Trial{Keys: int64(c.keys), PerGroup: make([]results.GroupStats, c.groups)}
		for range c.operations {
			trial.PerGroup[f.random.IntN(c.keys)*c.groups/c.keys].Sent++
		}
		if _, share, hot := hotGroup(trial); hot {
			t.Errorf("%+v: an even workload has a hot group, with %v", c, share)
		}
	}
}

func listOfGroups(t *testing.T) *folder {
	f := newFolder(t, "groups")
	for repeat := range 6 {
		for _, groups := range []int{1, 16, 256} {
			divide(f.add("custom", "", 0, 100*math.Sqrt(float64(groups))), groups, 0).RepeatIndex = repeat
		}
	}
	return f.save()
}

func TestAListOfGroupsIsAnAxis(t *testing.T) {
	f := listOfGroups(t)
	want(t, table(f), "3 nodes, 1 group,", "3 nodes, 16 groups,", "For custom, throughput fell with groups:", "1 was clearly the best", "!was hot")
	want(t, f.render("html"), "throughput against groups", "groups (log scale)")
}

func inRegions(t *testing.T) *folder {
	f := newFolder(t, "regions")
	trial := f.add("custom", "", 300, 100)
	trial.Groups, trial.Work = 16, map[string]string{"reads": "any", "tls": "true", "regions.nodes": "near", "regions.clients": "near,=far"}
	stats := func(p50 float64) results.OpStats {
		return results.OpStats{Ops: results.Ops{Intended: 10, OK: 10}, Latency: results.Latency{P50: p50, P99: 2 * p50, P999: 3 * p50}}
	}
	trial.ByRegion, trial.ByOp = map[string]results.RegionStats{}, map[string]results.OpStats{"read": stats(1), "update": stats(2)}
	for name, p50 := range map[string]float64{"near": 2000, "=far": 81_000} {
		all := stats(p50)
		trial.ByRegion[name] = results.RegionStats{Ops: all.Ops, Throughput: 150, Latency: &all.Latency,
			ByOp: map[string]results.OpStats{"read": stats(p50 / 2), "update": stats(p50 + 5000)}}
	}
	return f.save()
}

func TestEveryFormatStatesTheTopologyAndEachRegion(t *testing.T) {
	f := inRegions(t)
	const title = "with clients in near + =far, 16 groups, reads at any replica, TLS"
	want(t, table(f), title, "read p50 update p50", "custom =far 150/s 81 ms 162 ms 243 ms 0 40.5 ms 86 ms")
	want(t, f.render("md"), title, "| custom | near | 150/s | 2 ms | 4 ms |")
	want(t, f.render("html"), "16 groups, reads at any replica, TLS", `data-h="read p50" class="n">40.5 ms`)
	want(t, f.render("junit"), title, "p99 in near: 4 ms")
	want(t, f.render("benchfmt"), "/groups=16/reads=any/tls=true/connections=64", "/tls=true/region=near/connections=64/clients=64 10 150 ops/s 2e+06 p50-ns")

	rows, err := csv.NewReader(strings.NewReader(f.render("csv"))).ReadAll()
	f.must(err)
	for column, value := range map[string]string{"groups": "16", "reads": "any", "tls": "true", "near.p50_us": "2000", "'=far.p99_us": "162000"} {
		if i := slices.Index(rows[0], column); i < 0 || rows[1][i] != value {
			t.Errorf("want %s of %s in %q", column, value, rows)
		}
	}

	var doc struct {
		Rows []struct {
			Groups   int
			Reads    string
			TLS      bool
			ByRegion map[string]map[string]struct{ Median float64 } `json:"by_region"`
		}
	}
	f.must(json.Unmarshal([]byte(f.render("json")), &doc))
	if row := doc.Rows[0]; row.Groups != 16 || row.Reads != "any" || !row.TLS || row.ByRegion["near"]["p99_us"].Median != 4000 {
		t.Errorf("%+v", row)
	}
}

func testGroupsAndRegions(t *testing.T, b *browser) {
	f := inRegions(t)
	divide(f.add("custom", "leader-crash", 20000, 400), 4096, 1)
	b.open(f.save().dir)
	want(t, b.text("#groups"), "group 2049 is hot", "groups, longest down first")
}
