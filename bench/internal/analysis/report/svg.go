package report

import (
	"fmt"
	"html"
	"html/template"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/raftbench/raftbench/results"
)

// A chart's frame, in the units of its view box. It is narrow so that its text stays legible on a phone.
const (
	chartWidth          = 420
	plotLeft, plotRight = 72, chartWidth - 22
	plotTop             = 10
	laneHeight          = 19
	mostLanes           = 5
	letterWidth         = 7 // a generous mean
)

// canvas draws one chart. All text passes through its text method, which escapes it.
type canvas struct {
	chart
	strings.Builder
	// From the top: lanes of notes, a row for what is over the timeout, and the scale.
	top, scaleTop, bottom float64
}

// SVG draws the chart.
func (c chart) SVG() template.HTML {
	notes, lanes := c.placeNotes()
	v := &canvas{chart: c, top: plotTop + float64(max(lanes, c.Lanes))*laneHeight}
	v.scaleTop = v.top
	over := slices.ContainsFunc(c.Lines, func(l line) bool {
		return slices.ContainsFunc(l.all(), func(p point) bool { return results.IsOverTimeout(p.Y) })
	})
	if v.bottom = v.top + c.Height; over {
		v.scaleTop += 28
	}
	height := v.bottom + 24
	if c.X.Title != "" {
		height += 17
	}
	fmt.Fprintf(v, `<svg class="chart" viewBox="0 0 %d %g" role="img" aria-label="%s" data-plot="%d %d %g %g">`,
		chartWidth, height, html.EscapeString(c.Label), plotLeft, plotRight, v.top, v.bottom)
	for _, b := range c.Bands {
		fmt.Fprintf(v, `<rect class="%s" x="%g" y="%g" width="%g" height="%g"/>`, b.Class, c.x(b.From), v.top, c.width(b), c.Height)
	}
	v.axes()
	if over {
		v.path("grid", fmt.Sprintf("M%d %gH%d", plotLeft, v.y(math.Inf(1)), plotRight))
		v.text("over start", plotLeft+2, v.top+8, results.OverTimeout)
	}
	for _, n := range notes {
		v.note(n)
	}
	for _, l := range c.Lines {
		v.line(l)
	}
	v.limits()
	v.WriteString("</svg>")
	return template.HTML(v.String())
}

func tenth(v float64) float64 { return math.Round(v*10) / 10 }

func textWidth(s string) float64 { return float64(utf8.RuneCountInString(s)) * letterWidth }

func (c chart) x(x float64) float64  { return tenth(plotLeft + c.X.share(x)*(plotRight-plotLeft)) }
func (c chart) width(s span) float64 { return max(tenth(c.x(s.To)-c.x(s.From)), 2) }

func (v *canvas) y(y float64) float64 {
	if results.IsOverTimeout(y) {
		return v.top + 15
	}
	return tenth(v.bottom - v.Y.share(y)*(v.bottom-v.scaleTop))
}

func (v *canvas) path(class, data string) { fmt.Fprintf(v, `<path class="%s" d="%s"/>`, class, data) }

func (v *canvas) text(class string, x, y float64, text string) {
	if class != "" {
		class = ` class="` + class + `"`
	}
	fmt.Fprintf(v, `<text%s x="%g" y="%g">%s</text>`, class, tenth(x), tenth(y), html.EscapeString(text))
}

// label writes text to the right of x, or to its left where the chart would cut it off.
func (v *canvas) label(class string, x, y float64, text string) {
	if text = shorten(text, 44); x+4+textWidth(text) > chartWidth {
		v.text(class+" end", max(x-4, textWidth(text)), y, text)
	} else {
		v.text(class+" start", x+4, y, text)
	}
}

func shorten(text string, most int) string {
	if letters := []rune(text); len(letters) > most {
		return string(letters[:most-1]) + "…"
	}
	return text
}

func (v *canvas) axes() {
	grid, frame := "", fmt.Sprintf("M%d %gH%d", plotLeft, v.bottom, plotRight)
	free := math.Inf(1)
	for _, t := range v.Y.Ticks {
		if grid += fmt.Sprintf("M%d %gH%d", plotLeft, v.y(t.At), plotRight); v.y(t.At) < free {
			v.text("end", plotLeft-5, v.y(t.At)+4, t.Text)
			free = v.y(t.At) - 13
		}
	}
	free = 0
	for _, t := range v.X.Ticks {
		x, text := v.x(t.At), shorten(t.Text, 12)
		if frame += fmt.Sprintf("M%g %gv4", x, v.bottom); x-textWidth(text)/2 >= free {
			v.text("", min(x, chartWidth-textWidth(text)*0.6), v.bottom+17, text)
			free = x + textWidth(text)/2 + 4
		}
	}
	v.path("grid", grid)
	v.path("frame", frame)
	if v.X.Title != "" {
		v.text("axis", (plotLeft+plotRight)/2, v.bottom+35, shorten(v.X.Title, 50))
	}
	fmt.Fprintf(v, `<text class="axis" transform="translate(13 %g) rotate(-90)">%s</text>`, (v.top+v.bottom)/2, html.EscapeString(v.Y.Title))
}

func (v *canvas) limits() {
	for _, l := range v.Limits {
		v.path("limit", fmt.Sprintf("M%d %gH%d", plotLeft, v.y(l.At), plotRight))
		width := min(textWidth(shorten(l.Text, 44))*1.15, plotRight-plotLeft)
		at := v.emptiest(width, point{plotLeft, v.y(l.At) - 5}, point{plotRight - width, v.y(l.At) - 5},
			point{plotLeft, v.y(l.At) + 14}, point{plotRight - width, v.y(l.At) + 14})
		v.label("strong", at.X, at.Y, l.Text)
	}
	for _, l := range v.Verticals {
		v.path("limit", fmt.Sprintf("M%g %gV%g", v.x(l.At), v.top, v.bottom))
		v.label("strong", v.x(l.At), v.bottom-6, l.Text)
	}
}

// emptiest picks the place for a text, by the start of its baseline, at which it hides the fewest points.
func (v *canvas) emptiest(width float64, places ...point) point {
	hidden := func(at point) (n int) {
		if at.Y < 11 || at.Y > v.bottom-2 {
			return math.MaxInt32
		}
		for _, l := range v.Lines {
			for _, p := range l.all() {
				if x, y := v.x(p.X), v.y(p.Y); x > at.X && x < at.X+width+4 && y > at.Y-14 && y < at.Y+5 {
					n++
				}
			}
		}
		return n
	}
	return slices.MinFunc(places, func(a, b point) int { return hidden(a) - hidden(b) })
}

func (v *canvas) line(l line) {
	fmt.Fprintf(v, `<g class="%s">`, l.Style)
	if len(l.Path) > 0 {
		v.path("line", v.trace(l.Path))
	}
	for _, w := range l.Whiskers {
		v.path("whisker", fmt.Sprintf("M%[1]g %[2]gh8m-4 0V%[3]gm-4 0h8", v.x(w.X)-4, v.y(w.Low), v.y(w.High)))
	}
	for i, p := range slices.Concat(l.Points, l.Misses) {
		class := map[bool]string{true: "dot", false: "dot hollow"}[i < len(l.Points)]
		fmt.Fprintf(v, `<path class="%s" transform="translate(%g %g)" d="%s"/>`, class, v.x(p.X), v.y(p.Y), marker(l.Style))
	}
	v.WriteString("</g>")
	if l.Name != "" {
		end := l.Path[len(l.Path)-1]
		v.text("strong end", v.x(end.X), max(v.y(end.Y)-6, 11), l.Name)
	}
	peak := point{Y: v.Y.Max * 1.001}
	for _, p := range l.Path {
		if p.Y > peak.Y && !results.IsOverTimeout(p.Y) {
			peak = p
		}
	}
	if peak.X > 0 { // the line leaves the scale
		v.label("strong", v.x(peak.X), v.scaleTop+12, "↑ "+short(peak.Y))
	}
}

// trace is the path data of a line. A long report has millions of these numbers, so it does without fmt.
func (v *canvas) trace(path []point) string {
	var d []byte
	lifted := true
	for _, p := range path {
		if math.IsNaN(p.Y) {
			lifted = true
			continue
		}
		if lifted {
			d = append(d, 'M')
		} else {
			d = append(d, 'L')
		}
		d = strconv.AppendFloat(d, v.x(p.X), 'f', -1, 64)
		d = strconv.AppendFloat(append(d, ' '), v.y(p.Y), 'f', -1, 64)
		if lifted {
			d, lifted = append(d, "h0"...), false // so that a point on its own is drawn too
		}
	}
	return string(d)
}

// placedNote is a note with its lane, and the stretch of that lane which it takes.
type placedNote struct {
	span
	lane        int
	left, right float64
	labelled    bool
}

// placeNotes gives each note the first lane with room for it and its text. The later ones may find none. They keep their
// mark and lose their text, which the figure's list of events still has.
func (c chart) placeNotes() (placed []placedNote, lanes int) {
	var taken []placedNote
	for _, s := range c.Notes {
		n := placedNote{span: s, left: c.x(s.From), right: c.x(s.To)}
		if width := textWidth(shorten(s.Text, 44)) + 4; n.left+width > chartWidth {
			n.left -= width
		} else {
			n.right = max(n.right, n.left+width)
		}
		touches := func(o placedNote) bool { return o.left < n.right+3 && n.left < o.right+3 }
		repeated := slices.ContainsFunc(taken, func(o placedNote) bool { return touches(o) && o.Text == n.Text })
		for !repeated && n.lane < mostLanes && slices.ContainsFunc(taken, func(o placedNote) bool { return touches(o) && o.lane == n.lane }) {
			n.lane++
		}
		if n.labelled = !repeated && n.lane < mostLanes; n.labelled {
			taken, lanes = append(taken, n), max(lanes, n.lane+1)
		}
		placed = append(placed, n)
	}
	return placed, lanes
}

func (v *canvas) note(n placedNote) {
	x, base := v.x(n.From), v.top-3
	if n.labelled {
		base = plotTop + float64(n.lane+1)*laneHeight - 5
		v.label("halo "+n.Class, x, base-4, n.Text)
	}
	if n.To > n.From {
		fmt.Fprintf(v, `<rect class="%s" x="%g" y="%g" width="%g" height="3"/>`, n.Class, x, base-1, v.width(n.span))
	}
	if n.labelled {
		base -= 12
	}
	v.path("mark", fmt.Sprintf("M%g %gV%g", x, base, v.bottom))
}

// marker is the outline of a style's marker, around the origin.
func marker(style string) string {
	for class, outline := range map[string]string{
		"m1": "M-3.5-3.5h7v7h-7z", "m2": "M0-5l4.8 8.4h-9.6z", "m3": "M0-5l5 5-5 5-5-5z", "m4": "M0 5l4.8-8.4h-9.6z",
	} {
		if strings.Contains(style, class) {
			return outline
		}
	}
	return "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0z"
}
