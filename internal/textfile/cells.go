package textfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Separators are those that a table may use, in the order to try them. A space stands for any run of blanks.
const Separators = ",\t;| "

var errQuote = errors.New("a quoted cell must end with a quote, on the same line")

// Splitter cuts lines into cells. It stands in for encoding/csv, which allocates for every row: a trace is read by
// the load generator while it measures.
type Splitter struct {
	Separator byte
	cells     [][]byte
	unquoted  []byte
	mark      byte // the decimal mark of the numbers so far, if any had one
}

// Split returns the cells of a line, without blanks round them and without empty cells at the end, so that an empty
// row has none. They are valid until the next call.
func (s *Splitter) Split(line []byte) ([][]byte, error) {
	s.cells, s.unquoted = s.cells[:0], s.unquoted[:0]
	filled := 0
	for more := true; more; {
		var cell []byte
		if line = s.skipBlanks(line); len(line) > 0 && line[0] == '"' {
			var ok bool
			if cell, line, ok = s.unquote(line[1:]); !ok {
				return nil, errQuote
			}
			var stray []byte
			if stray, line, more = s.cut(line); len(stray) > 0 {
				return nil, errQuote
			}
		} else {
			cell, line, more = s.cut(line)
		}
		if s.cells = append(s.cells, cell); len(cell) > 0 {
			filled = len(s.cells)
		}
	}
	return s.cells[:filled], nil
}

func (s *Splitter) skipBlanks(line []byte) []byte {
	for len(line) > 0 && (line[0] == ' ' || line[0] == '\t' && s.Separator != '\t') {
		line = line[1:]
	}
	return line
}

func (s *Splitter) cut(line []byte) (cell, rest []byte, more bool) {
	if i := bytes.IndexByte(line, s.Separator); i >= 0 {
		return bytes.TrimSpace(line[:i]), line[i+1:], true
	}
	return bytes.TrimSpace(line), nil, false
}

func (s *Splitter) unquote(line []byte) (cell, rest []byte, ok bool) {
	start := len(s.unquoted)
	for {
		i := bytes.IndexByte(line, '"')
		if i < 0 {
			return nil, nil, false
		}
		s.unquoted, line = append(s.unquoted, line[:i]...), line[i+1:]
		if len(line) == 0 || line[0] != '"' {
			return s.unquoted[start:], line, true
		}
		s.unquoted, line = append(s.unquoted, '"'), line[1:]
	}
}

// Number reads a cell as a number that is not negative. A decimal comma is understood only between semicolons, where
// spreadsheets write it: elsewhere "1,234" could be either of two numbers.
func (s *Splitter) Number(cell []byte) (float64, error) {
	text := cell
	if i := bytes.IndexByte(cell, ','); i >= 0 {
		if s.Separator != ';' {
			return 0, fmt.Errorf("%.40q has a comma: write a decimal point, and no thousands separator", cell)
		}
		var scratch [32]byte
		text = append(scratch[:0], cell...)
		text[i] = '.'
	}
	if i := bytes.IndexAny(cell, ".,"); i >= 0 {
		if s.mark = cmp.Or(s.mark, cell[i]); s.mark != cell[i] {
			return 0, fmt.Errorf("%.40q has a %q and earlier numbers a %q: write one decimal mark, and no thousands separator", cell, cell[i], s.mark)
		}
	}
	v, err := strconv.ParseFloat(string(text), 64)
	switch {
	case err != nil || math.IsNaN(v) || math.IsInf(v, 0):
		return 0, fmt.Errorf("%.40q is not a number", cell)
	case v < 0:
		return 0, fmt.Errorf("%.40q is negative", cell)
	}
	return v, nil
}

// Quote returns text as one cell that a Splitter, or any reader of CSV, gives back unchanged.
func Quote(text string) string {
	if !strings.ContainsAny(text, `,"`) && strings.TrimSpace(text) == text {
		return text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}
