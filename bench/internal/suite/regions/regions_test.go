package regions

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

func open(t *testing.T, text string, names ...string) (map[string]map[string]time.Duration, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rtt.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	table, err := Open(path)
	if err != nil {
		return nil, err
	}
	return table.Among(names)
}

func TestBuiltinTables(t *testing.T) {
	for _, c := range []struct {
		table, from, to string
		want            time.Duration
	}{{"aws", "us-west-2", "us-east-1", 72504 * time.Microsecond}, {"GCP", "us-east4", "us-east4", 240 * time.Microsecond}} {
		table, err := Open(c.table)
		if err != nil {
			t.Fatal(err)
		}
		times, err := table.Among(table.Regions)
		if got := times[c.from][c.to]; got != c.want || len(times) != 7 {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}

const clean = "from,east,west\neast,0,40.5\nwest,40.5,0\n"

func TestTablesAsPeopleSaveThem(t *testing.T) {
	const far = 40500 * time.Microsecond
	want := map[string]map[string]time.Duration{"east": {"east": 0, "west": far}, "west": {"east": far, "west": 0}}
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, text := range map[string]string{
		"clean":          clean,
		"Windows":        "\ufeff" + replace("\n", "\r\n"),
		"tabs":           replace(",", "\t", "from", ""),
		"decimal commas": replace(",", ";", ".", ","),
		"aligned":        replace(",", "    "),
		"case and units": replace("east", " East ", "40.5", "40.5 ms"),
		"title":          "Round trips, in ms\n\n" + replace("\n", ",\n,,\n"),
		"remarks":        "from,east,west,remarks\neast,0,40.5,checked\nwest,40.5,0",
		"half":           "from,east,west\neast,-,40.5\n",
		"rows reordered": "from,east,west\nwest,40.5,0\neast,0,40.5",
	} {
		if got, err := open(t, text, "east", "west"); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestBadTables(t *testing.T) {
	for text, want := range map[string]string{
		"from,east,west\neast,0,fast":              `rtt.csv:2: milliseconds from east to west: "fast" is not a number`,
		"from,east,west\neast,0,-1":                "rtt.csv:2: milliseconds from east to west: \"-1\" is negative",
		"from,east,west\neast,0,40,5":              "rtt.csv:2: 3 times for 2 regions",
		"from\teast\twest\neast\t0\t1,234":         "has a comma",
		"from east west\neast 40":                  "write - for a gap",
		"from,east,west\neats,0,40\nwest,40,0":     `rtt.csv:2: the header has no column for the row "eats": did you mean "east"?`,
		"from;east;west\neast;0,2;1.040":           "write one decimal mark",
		"east,west":                                "found no table",
		"from,east,west\neast,0,\nwest,,0":         "no round trip between east and west",
		"from,east,east\neast,0,0":                 "repeated name",
		"from,eastern,west1\neastern,0,1":          `unknown region "east": did you mean "eastern"?`,
		clean + "east,1,1":                         "rtt.csv:4: east has a second row",
		clean + "north,1,1":                        "rtt.csv:4: the header has no column",
		"from,east,west\neast,0,40500000\nwest,,0": "milliseconds",
	} {
		if _, err := open(t, text, "east", "west"); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
