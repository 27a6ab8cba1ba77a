package report

import (
	"embed"
	"html/template"
	"io"
	"strings"
	"sync"
)

//go:embed page.html page.css
var assets embed.FS

// The page has no script and loads nothing: its charts are SVG, drawn here. Parsing waits for the first use, because
// every node process starts from this same program.
var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page.html").Funcs(template.FuncMap{
		"marker": marker,
		"head":   func(lines []string) []string { return lines[:min(len(lines), shownWarnings)] },
		"rest":   func(lines []string) []string { return lines[min(len(lines), shownWarnings):] },
	}).ParseFS(assets, "page.html", "page.css"))
})

const shownWarnings = 5

func (r *Report) html(w io.Writer) error { return page().Execute(w, r.document(true)) }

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
