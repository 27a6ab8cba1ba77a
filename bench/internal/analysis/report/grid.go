package report

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jedib0t/go-pretty/v6/text"
)

const (
	lineWidth = 110
	absent    = "-"
)

// grid is a table that can be written as text, Markdown or HTML. Its cells hold plain text; each writer escapes it.
type grid struct {
	Columns []column
	Blocks  []block
	Note    string
}

type column struct {
	Title   string
	Numeric bool
}

// block is a run of rows under one heading.
type block struct {
	Title string
	Rows  [][]cell
}

type cell struct {
	Text  string
	Small string  // a second line, where there is room for one
	Class string  // for the page: bad, good, doubt, muted or best
	Style string  // for the page: the class of a backend's colour
	Key   bool    // for the page: show that backend's marker
	Bar   float64 // for the page: a bar of this many percent
}

// longText is the length from which a cell's text may wrap anywhere.
const longText = 22

// Classes are the cell's classes on the page.
func (c cell) Classes(col column) string {
	classes := c.Class
	if col.Numeric {
		classes += " n"
	} else if len(c.Text) > longText || len(c.Small) > longText {
		classes += " long"
	}
	if c.Key {
		classes += " name"
	}
	if c.Text == absent {
		classes += " none"
	}
	return strings.TrimSpace(classes)
}

// Width estimates the pixels that the table needs on the page. With fewer, its rows are shown as cards.
func (g *grid) Width() (pixels int) {
	const letter, padding, bar, key = 8.6, 18, 80, 20
	length := func(s string) float64 { return float64(utf8.RuneCountInString(s)) }
	for i, col := range g.Columns {
		var widest float64
		for _, word := range strings.Fields(col.Title) {
			widest = max(widest, min(length(word), longText)*letter*0.9)
		}
		for _, b := range g.Blocks {
			for _, row := range b.Rows {
				c := row[i]
				width := max(length(c.Text), length(c.Small)*0.9) * letter
				if !col.Numeric {
					width = min(width, longText*letter*map[bool]float64{true: 1, false: 0.7}[c.Key])
				}
				if c.Bar > 0 {
					width += bar
				} else if c.Key {
					width += key
				}
				widest = max(widest, width)
			}
		}
		pixels += int(widest) + padding
	}
	return pixels
}

// newGrid takes the columns' titles. One that begins with > holds numbers.
func newGrid(titles ...string) *grid {
	g := &grid{}
	for _, title := range titles {
		title, numeric := strings.CutPrefix(title, ">")
		g.Columns = append(g.Columns, column{title, numeric})
	}
	return g
}

func (g *grid) empty() bool { return g == nil || len(g.Blocks) == 0 }

// add appends a row under the given heading.
func (g *grid) add(heading string, row ...cell) {
	if n := len(g.Blocks); n == 0 || g.Blocks[n-1].Title != heading {
		g.Blocks = append(g.Blocks, block{Title: heading})
	}
	for len(row) < len(g.Columns) {
		row = append(row, cell{Text: absent})
	}
	last := &g.Blocks[len(g.Blocks)-1]
	last.Rows = append(last.Rows, row)
}

func cells(texts ...string) []cell {
	row := make([]cell, len(texts))
	for i, t := range texts {
		if row[i].Text = t; t == "" {
			row[i].Text = absent
		}
	}
	return row
}

// trim drops the columns that hold nothing.
func (g *grid) trim() *grid {
	for i := len(g.Columns) - 1; i > 0; i-- {
		used := func(b block) bool {
			return slices.ContainsFunc(b.Rows, func(row []cell) bool { return row[i].Text != absent })
		}
		if slices.ContainsFunc(g.Blocks, used) {
			continue
		}
		g.Columns = slices.Delete(g.Columns, i, i+1)
		for _, b := range g.Blocks {
			for j := range b.Rows {
				b.Rows[j] = slices.Delete(b.Rows[j], i, i+1)
			}
		}
	}
	return g
}

func (g *grid) text(out *strings.Builder) {
	if len(g.Blocks) == 0 {
		return
	}
	head, widths := make([]cell, len(g.Columns)), make([]int, len(g.Columns))
	for i, c := range g.Columns {
		head[i].Text, widths[i] = c.Title, text.StringWidthWithoutEscSequences(oneLine(c.Title))
		for _, b := range g.Blocks {
			for _, row := range b.Rows {
				widths[i] = max(widths[i], text.StringWidthWithoutEscSequences(oneLine(row[i].Text)))
			}
		}
	}
	write := func(row []cell) {
		line := ""
		for i, c := range row {
			pad := strings.Repeat(" ", widths[i]-text.StringWidthWithoutEscSequences(oneLine(c.Text)))
			if g.Columns[i].Numeric {
				line += "  " + pad + oneLine(c.Text)
			} else {
				line += "  " + oneLine(c.Text) + pad
			}
		}
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	for i, b := range g.Blocks {
		if i > 0 {
			out.WriteString("\n")
		}
		if b.Title != "" {
			out.WriteString(wrap(b.Title) + "\n")
		}
		write(head)
		for _, row := range b.Rows {
			write(row)
		}
	}
	if g.Note != "" {
		out.WriteString("\n" + wrap(g.Note) + "\n")
	}
}

// oneLine keeps a name from breaking a row, or from sending commands to a terminal.
func oneLine(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control) {
			return ' '
		}
		return r
	}, s)
}

func wrap(s string) string {
	lines := strings.Split(text.WrapSoft(oneLine(s), lineWidth), "\n")
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return strings.Join(lines, "\n")
}
