package report

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"html/template"
	"io"
	"sync"
)

//go:embed page.html page.css
var assets embed.FS

//go:embed page.js
var script string

// The page loads nothing. Its charts are SVG that is drawn here, so that they need no script, and print. Parsing waits
// for the first use, because every node process starts from this same program.
var page = sync.OnceValue(func() *template.Template {
	digest := sha256.Sum256([]byte(script))
	return template.Must(template.New("page.html").Funcs(template.FuncMap{
		"marker": marker,
		"head":   func(lines []string) []string { return lines[:min(len(lines), shownWarnings)] },
		"rest":   func(lines []string) []string { return lines[min(len(lines), shownWarnings):] },
		"script": func() template.JS { return template.JS(script) },
		// The page's policy lets only the script with this digest run.
		"scriptDigest": func() string { return base64.StdEncoding.EncodeToString(digest[:]) },
		"download": func(text string) template.URL {
			return template.URL("data:application/yaml;base64," + base64.StdEncoding.EncodeToString([]byte(text)))
		},
	}).ParseFS(assets, "page.html", "page.css"))
})

const shownWarnings = 5

func (r *Report) html(w io.Writer) error { return page().Execute(w, r.document(true)) }
