package workloads

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

func corpus(t *testing.T, path ...string) string {
	t.Helper()
	dir := os.Getenv("RAFTBENCH_CORPUS")
	if dir == "" {
		t.Skip("RAFTBENCH_CORPUS does not name the folder of public test files")
	}
	return filepath.Join(append([]string{dir}, path...)...)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// record is a row of a table of right answers.
type record map[string]string

func (r record) number(column string) float64 { return must(strconv.ParseFloat(r[column], 64)) }

func answers(t *testing.T, path ...string) []record {
	t.Helper()
	reader := csv.NewReader(strings.NewReader(string(must(os.ReadFile(corpus(t, path...))))))
	reader.Comma = '\t'
	rows := must(reader.ReadAll())
	var records []record
	for _, row := range rows[1:] {
		r := record{}
		for i, column := range rows[0] {
			r[column] = row[i]
		}
		records = append(records, r)
	}
	if len(records) == 0 {
		t.Fatalf("%v is empty", path)
	}
	return records
}

func file(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// drawn is an Op that outlives the next draw.
type drawn struct {
	Kind Kind
	Key  string
	Size int
	At   time.Duration
}

func take(t *testing.T, open func(uint64) (Stream, error), seed uint64, n int) []drawn {
	t.Helper()
	stream := must(open(seed))
	defer stream.Close()
	var ops []drawn
	for op := new(Op); len(ops) < n && stream.Next(op); {
		ops = append(ops, drawn{op.Kind, string(op.Key), op.Size, op.At})
	}
	if stream.Err() != nil {
		t.Fatal(stream.Err())
	}
	return ops
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %q, want one with %q", fmt.Sprint(err), part)
		}
	}
}

func utf16(text string) string {
	out := []byte{0xff, 0xfe}
	for _, r := range text {
		out = append(out, byte(r), byte(r>>8))
	}
	return string(out)
}
