package suite

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/internal/suggest"
	"github.com/raftbench/raftbench/internal/textfile"
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// readSuite reads a built-in suite, or else a file, and gives it the name that it has by default.
func readSuite(source string) (layer, error) {
	name, syntax, dir := strings.ToLower(source), "yaml", ""
	text, err := builtinText(name)
	if err != nil {
		if !exists(source) && !strings.ContainsAny(source, "./") {
			return nil, fmt.Errorf("suite %q is neither a file nor built in: %s", source, suggest.Hint(source, builtinNames()))
		}
		if text, err = textfile.Read(source, textfile.Limit); err != nil {
			return nil, err
		}
		ext := filepath.Ext(source)
		name, dir = cmp.Or(strings.TrimSuffix(filepath.Base(source), ext), "run"), filepath.Dir(source)
		if ext = strings.ToLower(ext); ext == ".toml" || ext == ".json" {
			syntax = ext[1:]
		}
	}
	l, err := parseSuite(source, syntax, dir, string(text))
	if err == nil && !l["name"].isSet() {
		l["name"] = value{text: name, origin: source}
	}
	return l, err
}

func parseSuite(source, syntax, dir, text string) (layer, error) {
	all, err := decodeSuite(syntax, []byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w%s", source, err, pasteHint(text, syntax))
	}
	// The format comes first, since a newer one may have keys that this build does not know.
	format, _ := all[formatKey].(string)
	if all[formatKey] != nil && format != firstFormat && format != newestFormat {
		return nil, fmt.Errorf("%s: %s is %.40q, but this raftbench reads suites of formats 1 and %s", source, formatKey, format, newestFormat)
	}
	l := layer{}
	delete(all, formatKey)
	from := provenance{rank: fromFile, dir: dir, migrated: format == firstFormat}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if err := l.put(name, value{origin: fmt.Sprintf("%s: %.80s", source, name), provenance: from}.decoded(all[name])); err != nil {
			return nil, err
		}
	}
	if len(l) == 0 {
		return nil, fmt.Errorf("%s: the suite is empty; \"raftbench init\" prints one to start from", source)
	}
	if from.migrated {
		migrate(l, source)
	} else if syntax != "json" { // programs write JSON, and leave out its spaces
		if err := l.refuseThousands(text); err != nil {
			return nil, err
		}
	}
	return l, l.unfoldSweep()
}

// pasteHint names what copying from a page or an editor leaves behind, which a parser's own message does not.
func pasteHint(text, syntax string) string {
	switch {
	case strings.HasPrefix(strings.TrimSpace(text), "```"):
		return "; remove the Markdown fence, ```"
	case strings.Contains(text, "\u00a0"):
		return fmt.Sprintf("; line %d has a no-break space, which does not count as a space", lineAt([]byte(text), int64(strings.Index(text, "\u00a0"))))
	case syntax == "yaml" && strings.Contains(text, "\n\t"):
		return "; YAML is indented with spaces, not tabs"
	}
	return ""
}

// refuseThousands finds a list such as [1,500], which the text shows to have no space after its comma.
func (l layer) refuseThousands(text string) error {
	var r reader
	for _, name := range largeCounts {
		if typed := r.join(l[name], ","); thousands.MatchString(typed) && strings.Contains(text, "["+typed+"]") {
			return ambiguous(l[name], typed, "["+strings.ReplaceAll(typed, ",", ", ")+"]")
		}
	}
	return nil
}
