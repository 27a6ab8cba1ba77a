package hashicorp

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/backendtest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	backendtest.Run(t, Factory(), backendtest.WithOptions(backends.Options{"segment": "262144"}))
}

// The weaker reads leave out the case of a learner, which VerifyLeader counts.
func TestVerifyLeaderReads(t *testing.T) {
	t.Parallel()
	backendtest.Run(t, Factory(), backendtest.WithOptions(backends.Options{"reads": readsVerify, "segment": "262144"}),
		backendtest.Only("read-barrier", "failover", "close"))
}

// With a cache smaller than the log that is kept, compaction goes past the cache.
func TestCompactionWithASmallLogCache(t *testing.T) {
	t.Parallel()
	backendtest.Run(t, Factory(), backendtest.WithOptions(backends.Options{"log_cache": "4", "segment": "262144"}),
		backendtest.Only("snapshot-catch-up"))
}

func TestOnlyTheWeakerReadsCarryACaveat(t *testing.T) {
	f := Factory()
	options := f.Defaults()
	if caveat := f.Describe(options).Caveat; caveat != "" {
		t.Errorf("the defaults have the caveat %q", caveat)
	}
	options["reads"] = readsVerify
	if f.Describe(options).Caveat == "" {
		t.Error("verify_leader has no caveat")
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for name, value := range map[string]string{
		"max_append_entries": "1025", "max_inflight": "0", "log_cache": "0", "segment": "100", "backlog": "0",
		"commit_timeout_ms": "60001", "heartbeat_timeout_percent": "101",
	} {
		cfg := backends.Config{ID: 1, Dir: t.TempDir(), Fsync: true, ElectionTimeout: time.Second, Options: Factory().Defaults()}
		cfg.Options[name] = value
		if _, err := open(cfg); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s=%s: got %v", name, value, err)
		}
	}
}

func TestAFollowerGivesUpWithinTwoElectionTimeouts(t *testing.T) {
	const election = 600 * time.Millisecond
	cfg := backends.Config{ID: 1, Fsync: true, ElectionTimeout: election, Options: Factory().Defaults()}
	c, err := configure(cfg, sizesFor(cfg, 1))
	if err != nil {
		t.Fatal(err)
	}
	if longest := 3 * c.HeartbeatTimeout; (longest-2*election).Abs() > election/50 || c.ElectionTimeout != election {
		t.Errorf("a follower waits up to %v, and a candidate from %v", longest, c.ElectionTimeout)
	}
}

func TestMoreGroupsThanTheCoresCarryAreRefused(t *testing.T) {
	for _, c := range []struct {
		groups, cores, electionMillis int
		refused                       bool
	}{{1024, 1, 500, false}, {1025, 2, 500, true}, {4096, 8, 500, false}, {4096, 2, 2000, false}, {1024, 2, 250, true}} {
		err := checkGroups(c.groups, c.cores, time.Duration(c.electionMillis)*time.Millisecond)
		if errors.Is(err, errors.ErrUnsupported) != c.refused {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
