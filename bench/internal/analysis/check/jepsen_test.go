package check

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// ednOf writes "process type f value" for each entry between bars as a line of EDN.
func ednOf(entries string) (text string) {
	for entry := range strings.SplitSeq(entries, "|") {
		f := strings.SplitN(strings.TrimSpace(entry), " ", 4)
		text += fmt.Sprintf("{:process %s, :type :%s, :f :%s, :value %s}\n", f[0], f[1], f[2], f[3])
	}
	return text
}

func TestJepsenVerdicts(t *testing.T) {
	const wrote1 = "0 invoke write 1 | 0 ok write 1 | "
	read := func(v string) string { return "9 invoke read nil | 9 ok read " + v }
	for entries, want := range map[string]string{
		wrote1 + read("1"):   Yes,
		wrote1 + read("nil"): No,
		wrote1 + "1 invoke cas [1 2] | 1 ok cas [1 2] | " + read("2"):                               Yes,
		wrote1 + "1 invoke cas [1 2] | 1 ok cas [1 2] | " + read("1"):                               No,
		wrote1 + "1 invoke cas [3 2] | 1 ok cas [3 2]":                                              No,
		wrote1 + "1 invoke cas [1 2] | 1 fail cas [1 2] | " + read("1"):                             Yes, // it failed for any reason
		wrote1 + "1 invoke write 2 | 1 fail write 2 | " + read("2"):                                 No,
		wrote1 + "1 invoke write 2 | 1 info write :timeout | " + read("1") + "|" + read("2"):        Yes,
		wrote1 + "1 invoke write 2 | " + read("2"):                                                  Yes, // it never completed
		wrote1 + "1 invoke write 2 | " + read("2") + "|" + read("1"):                                No,
		wrote1 + "1 invoke write nil | 1 ok write nil | " + read("nil"):                             Yes,
		"0 invoke cas [nil :a] | 0 ok cas [nil :a] | " + read(":a"):                                 Yes,
		"0 invoke write [1 5] | 0 ok write [1 5] | 0 invoke read [2 nil] | 0 ok read [2 nil]":       Yes,
		"0 invoke write [1 5] | 0 ok write [1 5] | 0 invoke read [2 nil] | 0 ok read [2 5]":         No,
		"0 invoke cas [1 [nil 5]] | 0 ok cas [1 [nil 5]] | 0 invoke read [1 nil] | 0 ok read [1 5]": Yes,
	} {
		if got := checkText(t, ednOf(entries)); got.Linearizable != want {
			t.Errorf("%s: got %s (%s), want %s", entries, got.Linearizable, got.Reason, want)
		}
	}
}

func TestJepsenHistoriesAsTheyAreSaved(t *testing.T) {
	stale := ednOf("0 invoke write 1 | 0 ok write 1 | 0 invoke write 2 | 0 ok write 2 | 1 invoke read nil | 1 ok read 1")
	const nemesis = `{:process :nemesis, :type :info, :f :start, :value [:isolated {"n1" #{"n2"}} 3/2 ##Inf \} "}; 0x1" #object[Foo 0x1f "x"]]}`
	asJSON := strings.NewReplacer("{:process", `{"process":`, ":type :invoke", `"type": "invoke"`, ":type :ok", `"type": "ok"`,
		":f :write", `"f": "write"`, ":f :read", `"f": "read"`, ":value", `"value":`, "nil", "null").Replace(stale)
	own := `[{"op": "put", "key": "k", "value": 1, "start_ns": 1, "end_ns": 2, "outcome": "ok"},
		{"op": "put", "key": "k", "value": "]\"}", "start_ns": 3, "end_ns": 4, "outcome": "ok"},
		{"op": "get", "key": "k", "value": 1, "start_ns": 5, "end_ns": 6, "outcome": "ok"}]`
	for text, read := range map[string]string{
		stale: "line 5",
		"\ufeff; a (comment\r\n[" + strings.ReplaceAll(stale, "\n", " ; }\r\n") + "]": "line 6",
		"(" + strings.ReplaceAll(stale, "\n", "") + ")":                               "entry 5",
		strings.ReplaceAll(stale, "{", "#jepsen.history.Op{:time 5, "):                "line 5",
		strings.ReplaceAll(stale, ":value", ":key \"k\"\n :value"):                    "line 9",
		nemesis + "\n#_{:broken 1}\n" + stale:                                         "line 7",
		asJSON:                                                                        "line 5",
		"[" + strings.ReplaceAll(strings.TrimSpace(asJSON), "\n", ",") + "]":          "entry 5",
		own: "line 3",
		strings.NewReplacer("[{", "{\n", "},\n", "}\n", "}]", "}").Replace(own): "line 4",
	} {
		if got := checkText(t, text); got.Linearizable != No || got.Operations != 3 || !strings.Contains(got.Reason, read+" (get") {
			t.Errorf("%s: got %+v, want the read at %s", text, got, read)
		}
	}
}

func TestAnInitialValue(t *testing.T) {
	text := ednOf("0 invoke read [1 nil] | 0 ok read [1 0] | 0 invoke cas [2 [0 1]] | 0 ok cas [2 [0 1]]")
	for initial, want := range map[string]string{"0": Yes, "1": No} {
		got, err := Lines(t.Context(), "h", strings.NewReader(text), Options{Initial: &initial})
		if err != nil || got.Linearizable != want || got.Operations != 2 {
			t.Errorf("from %s: got %+v, %v", initial, got, err)
		}
	}
}

func TestBadJepsenHistories(t *testing.T) {
	good := ednOf("0 invoke write 1 | 0 ok write 1")
	for text, want := range map[string]string{
		ednOf("0 invoke txn [[:r 1 nil]]"):                             `h:1: :f is "txn", but only registers`,
		ednOf("0 ok write 1"):                                          "h:1: process 0 completes a write that it has not invoked",
		ednOf("0 invoke write 1 | 0 ok read 1"):                        "has not invoked",
		ednOf("0 invoke write 1 | 0 invoke write 2"):                   "h:2: process 0 invokes",
		ednOf("0 invoke write 1 | 0 ok write 2"):                       "another key or argument",
		ednOf("0 invoke write 1 | 0 okay write 1"):                     "unknown :type",
		ednOf("0 invoke write 1 | 1 invoke write [1 2]"):               "some values are [key value]",
		ednOf("0 invoke write [1 [nil 2]]"):                            "only plain registers",
		ednOf("0 invoke cas 1"):                                        "[old new]",
		ednOf(":nemesis info start nil"):                               "no operations",
		ednOf("0 invoke write " + strings.Repeat("[", 400000)):         "limit of 100 deep",
		ednOf("0 invoke write " + strings.Repeat("#a ", 300000) + "1"): "limit of 100 deep",
		ednOf(`0 invoke write "` + strings.Repeat("x", 1<<20)):         "limit of 1 MiB",
		"[" + good:                                       "no closing ]",
		"[" + good + "][" + good + "]":                   "one list",
		good + "{:process 0, :type":                      "h:3: the entry is cut short",
		good + "{:process}":                              "h:3: not valid EDN",
		"{:process 0 :type :ok :f :read :vaule 1}":       ":value is missing",
		strings.ReplaceAll(good+good, "{", "{:index 0 "): "h:2: the :index goes back",
		`[{"op": "put"}, {"op": "put"}]`:                 "h:1: ",
		"[1, 2]":                                         "a map for each operation",
	} {
		if _, err := Lines(t.Context(), "h", strings.NewReader(text), Options{}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.100q: got %.200v, want %s", text, err, want)
		}
	}
}

// The public histories of etcd get their published verdicts in Jepsen's form too, with keys and without.
func TestPublicHistoriesAsEDN(t *testing.T) {
	corpus := os.Getenv("RAFTBENCH_CORPUS")
	if corpus == "" {
		t.Skip("RAFTBENCH_CORPUS does not name the folder of public test files")
	}
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(corpus, "histories", name))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	for i, row := range slices.Collect(strings.Lines(read("verdicts.tsv")))[1:] {
		name, want, _ := strings.Cut(strings.TrimSpace(row), "\t")
		if got := checkText(t, toEDN(t, read(name), []string{"%s", "[7 %s]"}[i%2])); got.Linearizable != want {
			t.Errorf("%s: got %s, want %s", name, got.Linearizable, want)
		}
	}
}

func toEDN(t *testing.T, jsonLines, valueForm string) (text string) {
	entries := map[int]string{}
	for process, line := range slices.Collect(strings.Lines(jsonLines)) {
		op := struct {
			Op, Outcome, Value, Expect string
			Swapped                    bool
			Start                      int `json:"start_ns"`
			End                        int `json:"end_ns"`
		}{Value: "nil", Swapped: true}
		if err := json.Unmarshal([]byte(line), &op); err != nil {
			t.Fatal(err)
		}
		if op.Op == "cas" {
			op.Value = "[" + op.Expect + " " + op.Value + "]"
		}
		entry := func(stage string) string {
			return ednOf(fmt.Sprintf("%d %s %s "+valueForm, process, stage, op.Op, op.Value))
		}
		if entries[op.Start] = entry("invoke"); op.Outcome == "ok" {
			entries[op.End] = entry(map[bool]string{true: "ok", false: "fail"}[op.Swapped])
		}
	}
	for _, at := range slices.Sorted(maps.Keys(entries)) {
		text += entries[at]
	}
	return text
}
