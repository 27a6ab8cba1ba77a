// Package regions holds tables of round-trip times between places: two that are built in, and users' own.
package regions

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/raftbench/raftbench/internal/suggest"
	"github.com/raftbench/raftbench/internal/textfile"
)

//go:embed aws.tsv gcp.tsv
var files embed.FS

const credit = "from github.com/vitorenesduarte/fantoch (MIT or Apache-2.0)"

var sources = map[string]string{
	"aws": "Mean pings between AWS regions on 5 June 2020, " + credit,
	"gcp": "Mean pings between Google Cloud regions in 2019, " + credit,
}

// Builtin names the tables that need no file.
var Builtin = []string{"aws", "gcp"}

// Table holds round trips between regions, whose names are in lower case.
type Table struct {
	Name    string
	Regions []string
	Source  string // date and credit of a built-in table
	Text    string // of a built-in table, as a file
	times   map[[2]string]time.Duration
	// unread holds the first bad time of each column. It counts only if the column is used, since that may hold remarks.
	unread map[string]error
}

// Open returns the built-in table of that name, or else reads the file at that path.
func Open(nameOrPath string) (*Table, error) {
	name := strings.ToLower(nameOrPath)
	if source, ok := sources[name]; ok {
		text, err := files.ReadFile(name + ".tsv")
		if err != nil {
			return nil, err
		}
		t := &Table{Name: name, Source: source, Text: string(text)}
		return t, t.parse(bytes.Split(text, []byte("\n")))
	}
	text, err := textfile.Read(nameOrPath, textfile.Limit)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; the built-in tables are %s", err, strings.Join(Builtin, " and "))
	} else if err != nil {
		return nil, err
	}
	t := &Table{Name: nameOrPath}
	return t, t.parse(bytes.Split(text, []byte("\n")))
}

// Among returns the round trips between the named regions. One direction stands in for the other where the table
// gives only that, and a region is no distance from itself unless the table says so.
func (t *Table) Among(names []string) (map[string]map[string]time.Duration, error) {
	for _, name := range names {
		if !slices.Contains(t.Regions, name) {
			return nil, fmt.Errorf("table %s: %w", t.Name, suggest.Unknown("region", name, t.Regions))
		} else if err := t.unread[name]; err != nil {
			return nil, err
		}
	}
	among := map[string]map[string]time.Duration{}
	for _, from := range names {
		among[from] = map[string]time.Duration{}
		for _, to := range names {
			d, ok := t.times[[2]string{from, to}]
			if !ok {
				d, ok = t.times[[2]string{to, from}]
			}
			if !ok && from != to {
				return nil, fmt.Errorf("table %s has no round trip between %s and %s", t.Name, from, to)
			}
			among[from][to] = d
		}
	}
	return among, nil
}
