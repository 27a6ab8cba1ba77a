package suite

import (
	"slices"
	"strings"
	"time"
)

// form says how a key's values are written and put together.
type form int

const (
	single   form = iota // one value
	tunable              // one value, which a scenario may set too
	commas               // a list; a flag or variable separates its items with commas
	repeated             // a list whose items hold commas; a variable separates them with semicolons
	additive             // like repeated, but flags and variables add to the file's list
)

// key is one setting of a suite.
type key struct {
	name      string
	form      form
	otherwise string // the default, if there is a fixed one
	flag      string
	help      string // of the flag
}

// keys is in the order of the effective suite file.
var keys = slices.Concat([]key{
	{"name", single, "", "name", "`name` of the run (default: the suite's)"},
	{"seed", single, "1", "seed", "`number` that decides the operations and the faults' choices (default 1)"},
	{"backends", commas, "custom,etcdraft,dragonboat", "backend", "`names` of the backends (default custom,etcdraft,dragonboat)"},
	{"options", additive, "", "option", "a backend's option, as `BACKEND.NAME=VALUE` (repeatable)"},
	{"workloads", commas, "write", "workload", "built-in workload, YCSB file or trace, by `name or path` (repeatable; default write)"},
	{"properties", additive, "", "property", "YCSB property, as `key=value` (repeatable)"},
	{"keys", commas, "", "keys", "`number` of keys to load, in place of the workload's own"},
	{"value_size", commas, "", "value-size", "`size` of a value, such as 256 or 4KiB, in place of the workload's own"},
	{"scenarios", commas, "none", "scenario", "`names` of the fault scenarios (default none)"},
	{"faults", repeated, "", "fault", "`fault` for every trial, as in do=kill,target=leader,at=3s,for=2s (repeatable)"},
	{"nodes", commas, "", "nodes", "`number` of replicas (default 3, or what the scenario needs)"},
	{"groups", commas, "1", "groups", "`number` of Raft groups, each on every node with a share of the keys (default 1)"},
	{"reads", single, "leader", "reads", "`where` reads are answered: leader, or any replica (default leader)"},
	{"tls", single, "", "tls", "mutual TLS on every port of a node (default: when nodes listen beyond loopback)"},
	{"rate", commas, "", "rate", "open loop at this `number` of operations a second; max is a closed loop"},
	{"clients", commas, "", "clients", "`number` of operations in flight (default 64; under a rate, a cap of 4096)"},
	{"connections", commas, "", "connections", "`number` of client connections (default one for each client, at most 1024; under a rate, 64)"},
	{"speed", single, "", "speed", "replay a trace at this `multiple` of its recorded pace"},
	{"arrival", single, "constant", "arrival", "`gaps` between operations under a rate: constant or poisson"},
	{name: "rate_profile.shape"}, {name: "rate_profile.peak"}, {name: "rate_profile.steps"},
	{name: "rate_profile.every"}, {name: "rate_profile.for"},
	{name: "rate_profile.bursts.peak"}, {name: "rate_profile.bursts.every"}, {name: "rate_profile.bursts.for"},
	{"duration", single, "", "duration", "`time` that a trial measures for (default 10s)"},
	{"operations", single, "", "operations", "`number` of operations that a trial measures, in place of a duration"},
	{sweepKey, repeated, "", "sweep", "run at each value of a key or BACKEND.OPTION, as `KEY=A,B,C` (repeatable)"},
	{"repeat", single, "1", "repeat", "`number` of times to run each trial; six give a 95% interval (default 1)"},
}, settingKeys(), []key{
	{name: "regions.table"}, {name: "regions.nodes", form: commas}, {name: "regions.clients", form: commas},
	{name: "expect.linearizable"}, {name: "expect.converged"}, {name: "expect.convicted"}, {name: "expect.installs"},
	{"thresholds", commas, "", "threshold", "`rule` that every trial must meet, such as 'p99 < 50ms' (repeatable)"},
})

func settingKeys() (all []key) {
	for _, s := range settings {
		all = append(all, s.key)
	}
	return all
}

// The defaults that depend on other settings.
const (
	defaultNodes      = 3
	closedClients     = 64
	openClients       = 4096
	closedConnections = 1024 // at most: one for each client
	openConnections   = 64
	defaultDuration   = 10 * time.Second
)

// The limits.
const (
	maxTrials  = 10000
	maxClients = 1 << 20
	maxRate    = 1e8
	maxBytes   = 1 << 50
	maxCount   = 1 << 40
)

func findKey(name string) (key, bool) {
	i := slices.IndexFunc(keys, func(k key) bool { return k.name == name })
	if i < 0 {
		return key{}, false
	}
	return keys[i], true
}

// keyNames returns the names of the keys that start with prefix.
func keyNames(prefix string) []string {
	var names []string
	for _, k := range keys {
		if strings.HasPrefix(k.name, prefix) {
			names = append(names, k.name)
		}
	}
	return names
}
