package check

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"
)

func TestJepsenHistories(t *testing.T) {
	corpus := os.Getenv("RAFTBENCH_CORPUS")
	if corpus == "" {
		t.Skip("RAFTBENCH_CORPUS does not name the folder of public test files")
	}
	table, err := os.ReadFile(filepath.Join(corpus, "histories", "verdicts.tsv"))
	must(t, err)
	cells := strings.Fields(string(table))[2:]
	if len(cells) != 2*52 {
		t.Fatalf("%d verdicts are listed, want 52", len(cells)/2)
	}
	for ; len(cells) > 0; cells = cells[2:] {
		text, err := os.ReadFile(filepath.Join(corpus, "histories", cells[0]))
		must(t, err)
		if got := checkText(t, string(text)); got.Linearizable != cells[1] {
			t.Errorf("%s: %s (%s), want %s", cells[0], got.Linearizable, got.Reason, cells[1])
		}
	}
}

func checkText(t *testing.T, text string) Verdict {
	t.Helper()
	verdict, err := Lines(t.Context(), "h.jsonl", strings.NewReader(text), Options{})
	must(t, err)
	return verdict
}

const staleLines = `{"client": 1, "op": "put", "key": "k", "value": "3", "start_ns": 10, "end_ns": 25, "outcome": "ok"}
{"client": 2, "op": "cas", "key": "k", "expect": "3", "value": "4", "swapped": true, "start_ns": 12, "end_ns": 30, "outcome": "ok"}
{"client": 3, "op": "get", "key": "k", "value": "3", "start_ns": 31, "end_ns": 39, "outcome": "ok"}
`

func TestHistoriesAsPeopleSaveThem(t *testing.T) {
	replace := func(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }
	for name, save := range map[string]func(string) string{
		"clean":           replace(),
		"CRLF":            replace("\n", "\r\n"),
		"blank lines":     replace("\n", "\n \n\n"),
		"no last newline": strings.TrimSpace,
		"upper case":      strings.NewReplacer(`"op"`, `"Op"`, "put", "PUT", `"ok"`, `"OK"`).Replace,
		"numbers":         replace(`"value": "3"`, `"value": 3`),
		"floats and text": replace(": 25", ": 2.5e1", ": 30", `: "30"`, "true", `"true"`),
		"other fields":    replace(`"client": 1`, `"client": "a", "note": {}, "position": null`),
		"BOM":             func(s string) string { return "\ufeff" + s },
		"UTF-16": func(s string) string {
			var b []byte
			for _, unit := range utf16.Encode([]rune("\ufeff" + s)) {
				b = append(b, byte(unit), byte(unit>>8))
			}
			return string(b)
		},
	} {
		for text, want := range map[string]string{staleLines: No, strings.Replace(staleLines, ": 31", ": 30", 1): Yes} {
			if got := checkText(t, save(text)); got.Linearizable != want || got.Operations != 3 {
				t.Errorf("%s: %s of %d operations, want %s", name, got.Linearizable, got.Operations, want)
			}
		}
	}
}

func TestBadLinesAreNamed(t *testing.T) {
	for _, c := range [][3]string{
		{`"cas"`, `"cass"`, `did you mean "cas"`},
		{`"expect"`, `"expected"`, `"expect" is missing`},
		{`"swapped": true, `, ``, `"swapped" is missing`},
		{`"end_ns": 30, `, ``, `"end_ns" is missing`},
		{`"end_ns": 30`, `"end_ns": 3`, `before start_ns`},
		{`"end_ns": 30`, `"end_ns": 30.5`, `whole number`},
		{`"end_ns": 30`, `"end_ns": 1e30`, `whole number`},
		{`"end_ns": 30`, `"end_ns": 30, "position": -1`, `negative`},
		{`"4"`, `null`, `cannot be null`},
		{`"4"`, `[4]`, `a string or a number`},
		{`"4"`, "\"caf\xe9\"", `UTF-8`},
		{`"4"`, `"` + strings.Repeat("4", 1<<20) + `"`, `MiB`},
		{`"cas"`, `"scan", "limit": 1`, `needs "items"`},
		{`{"client": 2`, `[{"client": 2`, `one whole JSON object`},
	} {
		_, err := Lines(t.Context(), "h.jsonl", strings.NewReader(strings.Replace(staleLines, c[0], c[1], 1)), Options{})
		if err == nil || !strings.Contains(err.Error(), c[2]) || !strings.Contains(err.Error(), "h.jsonl:2") {
			t.Errorf("got %v, want line 2 and %s", err, c[2])
		}
	}
}

func TestDrawingKeepsValuesAsText(t *testing.T) {
	verdict := checkText(t, strings.ReplaceAll(staleLines, `"3"`, `"</script><img src=x>"`))
	path := filepath.Join(t.TempDir(), Counterexample)
	must(t, verdict.Draw(path))
	page, err := os.ReadFile(path)
	must(t, err)
	states := regexp.MustCompile(`"StateDescription":"[^"]*"`).FindAllString(string(page), -1)
	if all := strings.Join(states, ""); !strings.Contains(all, "lt;img") || strings.Contains(string(page), "<img") {
		t.Errorf("the states are drawn as %s", all)
	}
}
