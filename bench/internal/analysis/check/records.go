package check

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/raftbench/raftbench/internal/textfile"
)

// These are far more than an entry needs. The EDN library recurses, and has no limit of its own.
const (
	maxNesting = 100
	maxTags    = 10000
)

// records cuts a list of maps, in JSON or EDN, into its entries; the list's brackets may be left out. A library parses each
// entry. The libraries' own streams would neither bound an entry's size nor say which line it is on.
type records struct {
	in     *bufio.Reader
	breaks int  // line breaks so far
	last   byte // the byte before
	closer byte // of the list, while it is open
	closed bool
	line   int // where the current entry starts
	text   []byte
}

// next returns the next entry, valid until the next call, or io.EOF.
func (r *records) next() ([]byte, error) {
	for {
		c, err := r.read()
		r.line = r.breaks + 1
		switch {
		case errors.Is(err, io.EOF) && r.closer != 0:
			return nil, fmt.Errorf("the list is cut short: it has no closing %c", r.closer)
		case err != nil:
			return nil, err
		case c == ';':
			r.skipComment()
		case strings.IndexByte(" \t\r\n,", c) >= 0:
		case (c == '{' || c == '#') && !r.closed: // # starts a tag, as in #jepsen.history.Op{...}
			return r.entry(c)
		case (c == '[' || c == '(') && r.closer == 0 && r.text == nil && !r.closed:
			r.closer = map[byte]byte{'[': ']', '(': ')'}[c]
		case c == r.closer && c != 0:
			r.closer, r.closed = 0, true
		default:
			return nil, fmt.Errorf("found %q, but a history is one list with a map for each operation", c)
		}
	}
}

func (r *records) entry(c byte) ([]byte, error) {
	r.text = r.text[:0]
	depth, tags, quoted, escaped := 0, 0, false, false
	for {
		r.text = append(r.text, c)
		switch {
		case escaped:
			escaped = false
		case c == '\\': // also starts a character in EDN, as in \(
			escaped = true
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == ';':
			r.text[len(r.text)-1] = '\n'
			r.skipComment()
		case c == '#': // a tag or a discard nests the next value without any bracket
			tags++
		case c == '{' || c == '[' || c == '(':
			depth++
		case c == '}' || c == ']' || c == ')':
			if depth--; depth <= 0 {
				return r.text, nil
			}
		}
		var err error
		switch c, err = r.read(); {
		case errors.Is(err, io.EOF):
			return nil, errors.New("the entry is cut short: a bracket or a quote is not closed")
		case err != nil:
			return nil, err
		case depth > maxNesting || tags > maxTags:
			return nil, fmt.Errorf("the entry is past the limit of %d deep, or of %d tags", maxNesting, maxTags)
		case len(r.text) >= textfile.Limit:
			return nil, errors.New("the entry is longer than the limit of 1 MiB, or a bracket or a quote is not closed")
		}
	}
}

func (r *records) read() (byte, error) {
	c, err := r.in.ReadByte()
	if c == '\r' || c == '\n' && r.last != '\r' {
		r.breaks++
	}
	r.last = c
	return c, err
}

func (r *records) skipComment() {
	for {
		if c, err := r.read(); err != nil || c == '\n' || c == '\r' {
			return
		}
	}
}
