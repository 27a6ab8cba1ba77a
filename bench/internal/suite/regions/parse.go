package regions

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/raftbench/raftbench/internal/suggest"
	"github.com/raftbench/raftbench/internal/textfile"
)

const longestRoundTrip = time.Minute

// parse reads a header that names the regions after one corner cell, and then a row of milliseconds for each region.
func (t *Table) parse(lines [][]byte) error {
	for _, separator := range []byte(textfile.Separators) {
		if first, header := findHeader(lines, &textfile.Splitter{Separator: separator}); header != nil {
			return t.parseRows(lines, first, header, &textfile.Splitter{Separator: separator})
		}
	}
	return fmt.Errorf("%s: found no table: it needs a header such as \"from,east,west\", then for each region a row with its name first and milliseconds after, such as \"east,0,40\"", t.Name)
}

// findHeader tells the header from a title. The header is the first row that either has the next row's name among its
// columns, or has a number under each of its names.
func findHeader(lines [][]byte, split *textfile.Splitter) (firstRow int, header []string) {
	for i, line := range lines {
		cells, err := split.Split(line)
		if err != nil || len(cells) == 0 {
			continue
		}
		names := make([]string, len(cells))
		for c, cell := range cells {
			names[c] = strings.ToLower(string(cell))
		}
		numbers := len(cells) == len(header) && !slices.ContainsFunc(cells[1:], func(cell []byte) bool {
			_, err := split.Number(cell)
			return err != nil
		})
		if len(header) > 1 && (numbers || names[0] != "" && slices.Contains(header[1:], names[0])) {
			return i, header[1:]
		}
		header = names
	}
	return 0, nil
}

func (t *Table) parseRows(lines [][]byte, first int, header []string, split *textfile.Splitter) error {
	t.Regions, t.times, t.unread = header, map[[2]string]time.Duration{}, map[string]error{}
	hasRow := map[string]bool{}
	for _, name := range header {
		if _, twice := hasRow[name]; twice || name == "" {
			return fmt.Errorf("%s: the header above line %d has an empty or repeated name, %q", t.Name, first+1, name)
		}
		hasRow[name] = false
	}
	for i := first; i < len(lines); i++ {
		cells, err := split.Split(lines[i])
		if err == nil && len(cells) > 0 && !bytes.HasPrefix(cells[0], []byte("#")) {
			err = t.parseRow(i+1, cells, hasRow, split)
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", t.Name, i+1, err)
		}
	}
	return nil
}

func (t *Table) parseRow(line int, cells [][]byte, hasRow map[string]bool, split *textfile.Splitter) error {
	from, times := strings.ToLower(string(cells[0])), cells[1:]
	switch twice, known := hasRow[from]; {
	case !known:
		return fmt.Errorf("the header has no column for the row %.60q: %s", from, suggest.Hint(from, t.Regions))
	case twice:
		return fmt.Errorf("%s has a second row", from)
	case len(times) > len(t.Regions):
		return fmt.Errorf("%d times for %d regions", len(times), len(t.Regions))
	case len(times) < len(t.Regions) && split.Separator == ' ':
		return fmt.Errorf("%d times for %d regions: between spaces, write - for a gap", len(times), len(t.Regions))
	}
	hasRow[from] = true
	for c, cell := range times {
		if len(cell) == 0 || string(cell) == "-" {
			continue
		}
		ms, err := split.Number(bytes.TrimSpace(bytes.TrimSuffix(cell, []byte("ms"))))
		if err != nil {
			t.unread[t.Regions[c]] = cmp.Or(t.unread[t.Regions[c]], fmt.Errorf("%s:%d: milliseconds from %s to %s: %w", t.Name, line, from, t.Regions[c], err))
			continue
		}
		if ms > float64(longestRoundTrip.Milliseconds()) {
			return fmt.Errorf("%s to %s takes over a minute: the times are milliseconds", from, t.Regions[c])
		}
		t.times[[2]string{from, t.Regions[c]}] = time.Duration(math.Round(ms * 1e6))
	}
	return nil
}
