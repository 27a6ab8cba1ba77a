package suite

import (
	"embed"
	"strings"
)

//go:embed builtin/*.yaml
var builtinFiles embed.FS

// Example is a suite file with every key explained.
//
//go:embed example.yaml
var Example string

// Builtin is a suite that needs no file.
type Builtin struct {
	Name    string
	Summary string
	Text    string // as a YAML file, whose first line is the summary
}

func builtinNames() []string {
	return strings.Fields("quick throughput groups latency ycsb failures durability membership byzantine wan etcd-perf-s etcd-perf-m etcd-perf-l etcd-perf-xl")
}

func builtinText(name string) ([]byte, error) {
	return builtinFiles.ReadFile("builtin/" + name + ".yaml")
}

// Builtins lists the built-in suites.
func Builtins() []Builtin {
	var all []Builtin
	for _, name := range builtinNames() {
		text, _ := builtinText(name) // a test loads every one
		first, _, _ := strings.Cut(string(text), "\n")
		all = append(all, Builtin{Name: name, Summary: strings.TrimPrefix(first, "# "), Text: string(text)})
	}
	return all
}
