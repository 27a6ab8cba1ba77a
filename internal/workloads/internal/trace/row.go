package trace

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/raftbench/raftbench/internal/suggest"
)

// maxPaddedKey is the longest key that CacheLib pads to.
const maxPaddedKey = 256

// Row is one line of a trace.
type Row struct {
	Op
	Key     []byte  // valid until the next row
	Size    int     // as recorded, even for a read
	Count   int     // how many requests the row stands for
	Seconds float64 // as recorded, or NoTime
	Precise bool    // the time is written to the microsecond, so even a whole one was not rounded to a second
}

// NoTime is the time of a row that has none.
const NoTime = -1

func (r *Reader) parse(cells [][]byte, row *Row) error {
	if extra := len(cells) - r.width; extra > 0 {
		if r.Format != Twitter || r.header || keyIsWhole(cells) {
			return fmt.Errorf("the row has %d cells and the table %d columns: quote a key that holds a %q", len(cells), r.width, r.split.Separator)
		}
		cells = r.joinKey(cells, extra)
	}
	var ok bool
	if row.Op, ok = lookUp(r.cell(cells, colOp)); !ok {
		return unknownOp(r.cell(cells, colOp))
	}
	if row.Key = r.cell(cells, colKey); len(row.Key) == 0 {
		return errors.New("the row has no key")
	}
	size := r.cell(cells, colSize)
	if len(size) == 0 && row.Kind != read && row.Kind != remove && row.Kind != NoKind {
		return fmt.Errorf("%s needs a size, in a column of that name", row.Name)
	}
	var keySize int
	var errs [4]error
	row.Size, errs[0] = whole("size", size, 0)
	row.Count, errs[1] = whole("op_count", r.cell(cells, colCount), 1)
	keySize, errs[2] = whole("key_size", r.cell(cells, colKeySize), 0)
	row.Seconds, errs[3] = r.seconds(r.cell(cells, colTime))
	row.Precise = decimals(r.cell(cells, colTime)) >= 6
	if keySize = min(keySize, maxPaddedKey); keySize > len(row.Key) {
		r.key = append(r.key[:0], row.Key...)
		for len(r.key) < keySize {
			r.key = append(r.key, '0')
		}
		row.Key = r.key
	}
	return errors.Join(errs[:]...)
}

// keyIsWhole reports whether a Twitter row's key is followed by its length, so that any stray comma lies elsewhere.
func keyIsWhole(cells [][]byte) bool {
	var digits [20]byte
	return bytes.Equal(cells[2], strconv.AppendInt(digits[:0], int64(len(cells[1])), 10))
}

// joinKey restores a key that was cut at its own commas, which Twitter's traces do not quote.
func (r *Reader) joinKey(cells [][]byte, extra int) [][]byte {
	at := r.at[colKey]
	r.key = append(r.key[:0], cells[at]...)
	for _, part := range cells[at+1 : at+1+extra] {
		r.key = append(append(r.key, r.split.Separator), part...)
	}
	cells[at] = r.key
	return append(cells[:at+1], cells[at+1+extra:]...)
}

func (r *Reader) cell(cells [][]byte, column int) []byte {
	if i := r.at[column]; i != absent && i < len(cells) {
		return cells[i]
	}
	return nil
}

func (r *Reader) seconds(cell []byte) (float64, error) {
	if len(cell) == 0 {
		return NoTime, nil
	}
	seconds, err := r.split.Number(cell)
	if err != nil {
		return 0, fmt.Errorf("the time, in seconds: %w", err)
	}
	if decimals(cell) < 0 && seconds >= 1e6 {
		return 0, fmt.Errorf("the time %.40s has lost digits, as in a spreadsheet: save it in full", cell)
	}
	return seconds, nil
}

// decimals returns the decimal places that a valid number is written to: 2 for 1.50, and -6 for 6.04E+08.
func decimals(number []byte) (places int) {
	point := false
	for i, c := range number {
		switch {
		case c == 'e' || c == 'E':
			exponent, _ := strconv.Atoi(string(number[i+1:]))
			return places - exponent
		case point:
			places++
		case c == '.' || c == ',':
			point = true
		}
	}
	return places
}

func whole(column string, cell []byte, otherwise int) (int, error) {
	if len(cell) == 0 {
		return otherwise, nil
	}
	digits := cell
	// Data frames write 256 as 256.0. But 1.000 may be a thousand.
	if n := len(cell); n > 2 && string(cell[n-2:]) == ".0" {
		digits = cell[:n-2]
	}
	n, err := strconv.Atoi(string(digits))
	if err != nil || n < 0 || n > math.MaxInt32 {
		return 0, fmt.Errorf("%s: %.40q is not a whole number from 0 to %d in plain digits", column, cell, math.MaxInt32)
	}
	return n, nil
}

func unknownOp(cell []byte) error {
	if len(cell) == 0 {
		return errors.New("the row has no operation: are cells missing, or is the separator another?")
	}
	var names []string
	for _, op := range ops {
		if op.Kind != NoKind {
			names = append(names, op.Name)
		}
	}
	return suggest.Unknown("operation", string(cell), names)
}
