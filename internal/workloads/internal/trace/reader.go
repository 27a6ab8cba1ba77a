// Package trace streams the rows of recorded traffic: raftbench's CSV, Twitter's cache traces and CacheLib's, plain or
// compressed. Reading a row allocates nothing.
package trace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/raftbench/raftbench/internal/textfile"
)

// maxTitles is how many lines, comments aside, may stand above the table.
const maxTitles = 20

var errNoTable = errors.New("found no header with the columns op and key (as in time_s,op,key,size), and no rows of a Twitter or CacheLib trace")

// Reader reads the rows of one trace.
type Reader struct {
	Layout
	file    *os.File
	release func() // of the decompressor, if it needs any
	lines   *textfile.Lines
	split   textfile.Splitter
	first   [][]byte // a row that was read in search of a header
	comment bool     // the header starts with #, so it may be no header at all
	key     []byte
	err     error
}

// Is reports whether the file is meant as a trace, by its name or else by its first lines.
func Is(path string) bool {
	if slices.Contains([]string{".csv", ".tsv", ".gz", ".zst", ".zstd"}, strings.ToLower(filepath.Ext(path))) {
		return true
	}
	r, err := Open(path)
	if err != nil {
		return false
	}
	defer r.Close()
	return !r.comment || r.Next(new(Row))
}

// Open reads as far as the first row.
func Open(path string) (*Reader, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r := &Reader{file: f, release: func() {}}
	text, err := r.decompress(bufio.NewReaderSize(f, 64<<10))
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("%s: decompressing: %w", path, err)
	}
	r.lines = textfile.NewLines(path, text)
	if err := r.findTable(); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Reader) decompress(in *bufio.Reader) (io.Reader, error) {
	magic, _ := in.Peek(4) // a failure shows again at the first read
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(in)
	case bytes.Equal(magic, []byte("\x28\xb5\x2f\xfd")) || bytes.Equal(magic, []byte("\x50\x2a\x4d\x18")): // the second is pzstd's
		d, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1))
		if err == nil {
			r.release = d.Close
		}
		return d, err
	}
	return in, nil
}

func (r *Reader) findTable() error {
	titles := 0
	var likeRow error // a line that looks like a row; above a table with no header it is a damaged row, not a title
	for titles <= maxTitles {
		line, ok := r.lines.Next()
		if !ok {
			break
		}
		found, err := r.tryLine(line)
		switch text := bytes.Trim(line, textfile.Separators+`"`); {
		case err != nil:
			return r.lines.At(err)
		case found && r.header:
			r.Titles, r.comment = titles, bytes.HasPrefix(text, []byte("#"))
			return nil
		case found:
			r.Titles = titles
			return likeRow
		case len(text) > 0 && !isComment(text):
			titles++
			if likeRow == nil && max(bytes.Count(text, []byte(",")), bytes.Count(text, []byte(";")), bytes.Count(text, []byte("\t"))) >= 2 {
				likeRow = r.lines.At(fmt.Errorf("%.60q is neither a header with the columns op and key, nor a row like those below it", line))
			}
		}
	}
	if err := r.lines.Err(); err != nil {
		return err
	}
	return fmt.Errorf("%s: %w", r.file.Name(), errNoTable)
}

// isComment does not take a spreadsheet's error, such as #REF!, for a comment: that starts a damaged row.
func isComment(text []byte) bool {
	return text[0] == '#' && !spreadsheetError.Match(text)
}

var spreadsheetError = regexp.MustCompile(`^#[A-Z/0]+[!?,;\t]`)

// tryLine takes the separator and layout from the line, if it is a header or a row.
func (r *Reader) tryLine(line []byte) (bool, error) {
	for _, r.split.Separator = range []byte(textfile.Separators) {
		cells, err := r.split.Split(line)
		if err != nil {
			continue
		}
		layout, err := recognise(cells)
		if err != nil {
			return false, err
		}
		// Cut at its blanks, a sentence or comment that mentions an op and a key would pass for a header.
		if layout == nil || r.split.Separator == ' ' && len(layout.Ignored) > 0 && layout.Format == Own {
			continue
		}
		if r.Layout = *layout; !layout.header {
			r.first = cells
		}
		return true, nil
	}
	return false, nil
}

// Next fills in the next row. After false, see Err.
func (r *Reader) Next(row *Row) bool {
	cells := r.first
	r.first = nil
	for len(cells) == 0 && r.err == nil {
		line, ok := r.lines.Next()
		if !ok {
			r.err = r.lines.Err()
			return false
		}
		var err error
		if cells, err = r.split.Split(line); err != nil {
			r.err = r.lines.At(err)
		}
	}
	if r.err == nil {
		if err := r.parse(cells, row); err != nil {
			r.err = r.lines.At(err)
		}
	}
	return r.err == nil
}

// At puts the file and the line of the last row in front of err.
func (r *Reader) At(err error) error { return r.lines.At(err) }

// Err returns what stopped Next, or nil at the end of the trace.
func (r *Reader) Err() error { return r.err }

// Close releases the file.
func (r *Reader) Close() error {
	r.release()
	return r.file.Close()
}
