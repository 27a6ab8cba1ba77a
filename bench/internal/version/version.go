// Package version says which build this is.
package version

import (
	"cmp"
	"runtime/debug"

	"github.com/raftbench/raftbench/backends"
)

var stamped string // set by the release script

// String returns the release, or what the Go tool recorded, also where raftbench is a dependency of a plug-in.
func String() string {
	return cmp.Or(stamped, backends.ModuleVersion("github.com/raftbench/raftbench"), "(devel)")
}

// Commit returns the commit that the program was built from, or "" if the Go tool recorded none.
func Commit() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	if settings["vcs.modified"] == "true" {
		return settings["vcs.revision"] + "+changes"
	}
	return settings["vcs.revision"]
}
