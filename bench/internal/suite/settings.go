package suite

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
)

// Raft holds the settings that every library is given.
type Raft struct {
	Heartbeat       time.Duration
	ElectionTimeout time.Duration
	Fsync           bool
	Pack            bool // commands that wait together go into one log entry
}

// Snapshot says when a node takes a snapshot, and how much log it keeps. Of each pair, the smaller limit applies.
type Snapshot struct {
	Every, EveryBytes uint64
	Keep, KeepBytes   uint64
	PurgeAtOnce       bool // as in the node's policy; no key sets it
}

// BFT holds the detector's settings.
type BFT struct {
	Enabled  bool
	Interval time.Duration
	Recover  bool
}

// settings are the keys that tune a trial without changing its work. A row is all that a key needs in order to be read
// from a file, a variable, --set or a scenario, and to be listed in the results and the effective suite.
var settings = []setting{
	bind("warmup", "2s", atLeast(0), func(t *Trial) *time.Duration { return &t.Warmup }).
		withFlag("warmup", "`time` under load before measuring (default 2s)"),
	bind("timeout", "5s", atLeast(time.Millisecond), func(t *Trial) *time.Duration { return &t.Timeout }).
		withFlag("timeout", "`time` after which an operation is given up (default 5s)"),
	bind("retry_after", "", atLeast(time.Millisecond), func(t *Trial) *time.Duration { return &t.RetryAfter }),
	bind("leader", "1", between[backends.NodeID](1, fault.MaxNodes), func(t *Trial) *backends.NodeID { return &t.Leader }).
		withFlag("leader", "`node` that leads when the warm-up starts (default 1)"),
	bind("check", "true", (*reader).boolean, func(t *Trial) *bool { return &t.Check }).
		withFlag("check", "check every operation for linearizability; --check=false skips it"),
	bind("keep_history", "failed", oneOf("failed", "always", "never"), func(t *Trial) *string { return &t.KeepHistory }).
		withFlag("keep-history", "`when` to keep a trial's history: failed, always or never (default failed)"),
	bind("raft.heartbeat", "50ms", atLeast(time.Millisecond), func(t *Trial) *time.Duration { return &t.Raft.Heartbeat }),
	bind("raft.election_timeout", "500ms", atLeast(time.Millisecond), func(t *Trial) *time.Duration { return &t.Raft.ElectionTimeout }),
	bind("raft.fsync", "true", (*reader).boolean, func(t *Trial) *bool { return &t.Raft.Fsync }),
	bind("raft.pack", "false", (*reader).boolean, func(t *Trial) *bool { return &t.Raft.Pack }),
	bind("snapshot.every", "500000", between[uint64](1, maxCount), func(t *Trial) *uint64 { return &t.Snapshot.Every }),
	bind("snapshot.keep", "50000", between[uint64](0, maxCount), func(t *Trial) *uint64 { return &t.Snapshot.Keep }),
	bind("snapshot.every_bytes", "256MiB", anySize, func(t *Trial) *uint64 { return &t.Snapshot.EveryBytes }),
	bind("snapshot.keep_bytes", "64MiB", anySize, func(t *Trial) *uint64 { return &t.Snapshot.KeepBytes }),
	bind("bft.enabled", "true", (*reader).boolean, func(t *Trial) *bool { return &t.BFT.Enabled }),
	bind("bft.interval", "1s", atLeast(10*time.Millisecond), func(t *Trial) *time.Duration { return &t.BFT.Interval }),
	{key{name: "bft.action", form: tunable, otherwise: "observe"},
		func(r *reader, v value, t *Trial) { t.BFT.Recover = r.choice(v, "observe", "recover") == "recover" },
		func(t *Trial) string { return map[bool]string{false: "observe", true: "recover"}[t.BFT.Recover] }},
}

// tuned returns a trial with the settings that depend on nothing but the scenario.
func (l *loader) tuned(s scenario) Trial {
	set := maps.Clone(s.sets)
	maps.Copy(set, l.user)
	t := Trial{Scenario: s.name, Expect: l.expect(s.expect, func(name string) value { return set["expect."+name] })}
	for _, setting := range settings {
		if v := set.get(setting.name); v.isSet() {
			setting.read(&l.reader, v, &t)
		}
	}
	t.RetryAfter = cmp.Or(t.RetryAfter, t.Raft.ElectionTimeout/2)
	if t.Snapshot.EveryBytes == 0 {
		l.failf(set.get("snapshot.every_bytes"), "must be above 0; for no snapshots, make it and snapshot.every large")
	}
	if t.Raft.ElectionTimeout < 3*t.Raft.Heartbeat {
		at := value{origin: cmp.Or(set["raft.election_timeout"].origin, set["raft.heartbeat"].origin)}
		l.failf(at, "the election timeout, %s, must be at least three heartbeats of %s", t.Raft.ElectionTimeout, t.Raft.Heartbeat)
	}
	t.Settings = map[string]string{
		"expect.linearizable": t.Expect.Linearizable, "expect.converged": t.Expect.Converged, "expect.convicted": t.Expect.Convicted,
	}
	maps.DeleteFunc(t.Settings, func(_, text string) bool { return text == "" })
	for _, setting := range settings {
		t.Settings[setting.name] = setting.show(&t)
	}
	return t
}

// setting is a key that is bound to a field of a Trial.
type setting struct {
	key
	read func(*reader, value, *Trial)
	show func(*Trial) string
}

func bind[T any](name, otherwise string, read func(*reader, value) T, field func(*Trial) *T) setting {
	return setting{key{name: name, form: tunable, otherwise: otherwise},
		func(r *reader, v value, t *Trial) { *field(t) = read(r, v) },
		func(t *Trial) string { return fmt.Sprint(*field(t)) }}
}

func (s setting) withFlag(flag, help string) setting {
	s.flag, s.help = flag, help
	return s
}

func atLeast(least time.Duration) func(*reader, value) time.Duration {
	return func(r *reader, v value) time.Duration { return r.duration(v, least) }
}

func between[T ~int | ~uint64](least, most int64) func(*reader, value) T {
	return func(r *reader, v value) T { return T(r.whole(v, least, most)) }
}

func oneOf(valid ...string) func(*reader, value) string {
	return func(r *reader, v value) string { return r.choice(v, valid...) }
}

func anySize(r *reader, v value) uint64 { return uint64(r.bytes(v, maxBytes)) }
