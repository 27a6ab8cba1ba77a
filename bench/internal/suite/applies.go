package suite

import (
	"fmt"
	"slices"
	"strings"
)

// ofCluster reports whether a key tunes the nodes, so that it is up to each backend whether it takes effect.
func ofCluster(name string) bool {
	group, _, _ := strings.Cut(name, ".")
	return slices.Contains([]string{"nodes", "leader", "retry_after", "raft", "snapshot", "bft"}, group)
}

func (b backend) takes(name string) bool { return !ofCluster(name) || b.Takes(name, b.options) }

// takenBy reports whether the key takes effect on any of the backends.
func takenBy(all []backend, name string) bool {
	return slices.ContainsFunc(all, func(b backend) bool { return b.takes(name) })
}

// refuseIdleSettings refuses a key that no backend takes, and warns of one that only some of them do.
func (l *loader) refuseIdleSettings(all []backend) {
	usual := (&loader{}).tuned(scenario{sets: layer{}}).Settings
	usual["nodes"] = fmt.Sprint(defaultNodes)
	for _, name := range keyNames("") {
		v := l.user[name]
		var others []string
		for _, b := range all {
			if v.isSet() && !b.takes(name) && !slices.Contains(others, b.label) {
				others = append(others, b.label)
			}
		}
		if len(others) == 0 {
			continue
		}
		problem := fmt.Sprintf("%s has no effect on %s", name, strings.Join(others, " or "))
		changed := slices.ContainsFunc(v.items(), func(item value) bool { return l.canonical(name, item) != usual[name] })
		switch {
		case takenBy(all, name):
			if changed {
				l.warnings = append(l.warnings, fmt.Sprintf("%s: %s, so the backends are not set up alike", v.origin, problem))
			}
		// A result folder's suite lists defaults. It still runs when a flag chooses another backend, or in format 1.
		case v.migrated || !changed && v.rank < l.user["backends"].rank:
			delete(l.user, name)
		default:
			l.failf(v, "%s, where raftbench does not control it: leave it out", problem)
		}
	}
}
