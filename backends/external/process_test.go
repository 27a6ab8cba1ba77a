package external

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/external/internal/frame"
)

// script returns the options of a shell script. In it, `hello` and `opened` send those frames.
func script(t *testing.T, text string) backends.Options {
	dir, o := t.TempDir(), Factory().Defaults()
	hello := append(frame.New(frame.Hello), `{"protocol": 1, "name": "script", "version": "1"}`...)
	opened := frame.New(frame.Done).Number(1).Number(frame.Success).Number(0).Text("")
	for name, data := range map[string][]byte{
		"hello": hello.Sealed(), "opened": opened.Sealed(),
		"script": fmt.Appendf(nil, "cd %s\nhello() { cat hello >&3; }\nopened() { head -c1 <&3 >/dev/null; cat opened >&3; }\n%s", dir, text),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	o[optCommand], o[optArgs] = "sh", filepath.Join(dir, "script")
	return o
}

func TestAProgramThatGoesWrongIsNamedWithTheCauseAndItsLastOutput(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, hangSeconds, cause string }{
		"exits at once":             {"exit 3", "60", "ended (exit status 3)"},
		"exits in open":             {"hello; exit 3", "60", "ended (exit status 3)"},
		"is killed":                 {"hello; opened; kill -9 $$", "60", "ended (signal: killed)"},
		"writes text to the socket": {"echo starting up >&3; sleep 600", "60", `a frame that begins with "start"`},
		"greets twice":              {"hello; opened; hello; sleep 600", "60", "broke the protocol: it sent `hello`"},
		"answers twice":             {"hello; opened; cat opened >&3; sleep 600", "60", "call 1 was never made, or has been answered"},
		"never greets":              {"sleep 600", "2", "hung"},
		"hangs later":               {"hello; opened; sleep 600", "2", "hung"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := script(t, "seq 1000; printf 'last words' >&2; "+c.script)
			o[optHang] = c.hangSeconds
			failed := make(chan error, 1)
			b, err := open(backends.Config{ID: 1, Options: o, Log: slog.New(slog.DiscardHandler), Failed: func(err error) { failed <- err }})
			if err == nil {
				defer b.Close()
				err = <-failed
			}
			contains(t, err.Error(), c.cause, "output:\n  992\n", "\n  1000\n  last words")
		})
	}
}

func TestANodeRefusesAnotherBuildThanTheResultsName(t *testing.T) {
	t.Parallel()
	o := script(t, "hello; cat <&3 >/dev/null")
	f, err := resolve(o)
	if err != nil {
		t.Fatal(err)
	}
	want := f.Describe(o)
	want.Version = "2"
	if _, err = open(backends.Config{Options: o, Description: want, Log: slog.New(slog.DiscardHandler)}); err == nil {
		t.Fatal("it opened")
	}
	contains(t, err.Error(), "declares script 1", "script 2")
}

func TestAMissingProgramIsExplained(t *testing.T) {
	for command, want := range map[string]string{"": "external.command=PATH", "python3 replica.py": "external.args", "/no/such": "/no/such"} {
		_, err := resolve(backends.Options{optCommand: command})
		contains(t, fmt.Sprint(err), want)
	}
}

func TestBadDeclarations(t *testing.T) {
	const start = `{"protocol": 1, "name": "x", "version": "1", `
	option := func(fields string) string { return start + `"options": [{"help": "h", ` + fields + `}]}` }
	for text, want := range map[string]string{
		`hello`:                                                                  "not the JSON",
		`{"protocol": 2, "groups": true}`:                                        "for protocol 2",
		`{"protocol": 1, "name": "x"}`:                                           "needs a name and a version",
		start + `"abilities": []}`:                                               `unknown field "abilities"`,
		start + `"capabilities": ["snapshot"]}`:                                  `did you mean "snapshots"`,
		start + `"capabilities": ["joint_consensus"]}`:                           "needs membership",
		start + `"log_files": "["}`:                                              "log_files",
		option(`"name": "command", "kind": "text"`):                              "is taken",
		option(`"name": "Big", "kind": "text"`):                                  "snake_case",
		option(`"name": "a", "kind": "float"`):                                   "unknown kind",
		option(`"name": "a", "kind": "bool"`):                                    `"true" or "false"`,
		option(`"name": "a", "kind": "bytes", "default": "1MiB"`):                "whole number",
		option(`"name": "a", "kind": "text", "choices": ["b"]`):                  "one of its choices",
		option(`"name": "a", "kind": "int", "default": "1", "min": 5, "max": 4`): "leave no value",
	} {
		_, err := parseDeclaration([]byte(text))
		contains(t, fmt.Sprint(err), want)
	}
}
