package report

import (
	"fmt"
	"io"
	"regexp"
	"strings"
)

var (
	markup = regexp.MustCompile("[\\\\`*_\\[\\]<>|~#&!$]")
	// GitHub makes links of bare addresses, mentions and :emoji: even when they are escaped; a word joiner stops it.
	linkable  = regexp.MustCompile(`(?i)(:\S|@\S|www\.)`)
	listStart = regexp.MustCompile(`^(\d*)([-+.)=])`)
)

// escape makes any text plain text in Markdown, in a table's cell too.
func escape(s string) string {
	s = markup.ReplaceAllString(strings.TrimSpace(oneLine(s)), `\$0`)
	return linkable.ReplaceAllStringFunc(s, func(m string) string {
		if m[0] == ':' && m[1] >= '0' && m[1] <= '9' { // a time or a port
			return m
		}
		return m[:1] + "&#8288;" + m[1:]
	})
}

// paragraph also keeps the start of a line from opening a list.
func paragraph(s string) string { return listStart.ReplaceAllString(escape(s), `$1\$2`) }

func (r *Report) markdown(w io.Writer) error {
	doc := r.document(false)
	var out strings.Builder
	fmt.Fprintf(&out, "# %s\n\n%s\n\n", escape(doc.Title), paragraph(doc.Subtitle))
	writeList(&out, texts(doc.Answer))
	if len(doc.Warnings) > 0 {
		out.WriteString("**Before you rely on this**\n\n")
		writeList(&out, doc.Warnings)
	}
	for _, g := range doc.Tables {
		g.markdown(&out)
	}
	for _, s := range doc.Sections {
		if s.ID == "trials" { // too long for a pull request, and the CSV has it
			continue
		}
		fmt.Fprintf(&out, "## %s\n\n", s.Title)
		if s.Intro != "" {
			out.WriteString(paragraph(s.Intro) + "\n\n")
		}
		for _, p := range s.Parts {
			if p.Title != "" {
				fmt.Fprintf(&out, "### %s\n\n", escape(p.Title))
			}
			if len(p.Sentences) > 0 {
				writeList(&out, texts(p.Sentences))
			}
			if !p.Grid.empty() {
				p.Grid.markdown(&out)
			}
		}
	}
	out.WriteString("## Repeat it\n\n")
	writeList(&out, doc.Builds)
	fmt.Fprintf(&out, "In the result folder:\n\n    %s\n", strings.Join(doc.Commands, "\n    "))
	_, err := io.WriteString(w, out.String())
	return err
}

func writeList(out *strings.Builder, items []string) {
	for _, item := range items {
		out.WriteString("- " + paragraph(item) + "\n")
	}
	out.WriteString("\n")
}

func (g *grid) markdown(out *strings.Builder) {
	head, line := "|", "|"
	for _, c := range g.Columns {
		head += " " + escape(c.Title) + " |"
		if line += "---"; c.Numeric {
			line += ":"
		}
		line += "|"
	}
	for _, b := range g.Blocks {
		if b.Title != "" {
			fmt.Fprintf(out, "**%s**\n\n", escape(b.Title))
		}
		out.WriteString(head + "\n" + line + "\n")
		for _, row := range b.Rows {
			for _, c := range row {
				if out.WriteString("| " + escape(c.Text) + " "); c.Small != "" {
					out.WriteString("(" + escape(c.Small) + ") ")
				}
			}
			out.WriteString("|\n")
		}
		out.WriteString("\n")
	}
	if g.Note != "" {
		out.WriteString(paragraph(g.Note) + "\n\n")
	}
}
