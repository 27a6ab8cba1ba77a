// Package backendtest checks an adapter against the contract of package backends.
//
//	func TestContract(t *testing.T) { backendtest.Run(t, Factory()) }
//
// Every case runs a cluster of its own inside the test process, on loopback. No case assumes that a leader stays
// one, so an election that a slow machine causes does not fail it.
package backendtest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/internal/suggest"
)

// An Option changes how [Run] tests an adapter.
type Option func(*settings)

type settings struct {
	ctx      context.Context // ends every wait
	factory  backends.Factory
	options  backends.Options
	election time.Duration
	only     []string
}

// WithOptions sets options of the backend. The others keep their defaults.
func WithOptions(o backends.Options) Option {
	return func(s *settings) { maps.Copy(s.options, o) }
}

// WithElectionTimeout replaces the default of 300 ms. The heartbeat is a tenth of it.
func WithElectionTimeout(d time.Duration) Option {
	return func(s *settings) { s.election = d }
}

// Only runs just the named cases. The names are those of Run's subtests.
func Only(cases ...string) Option {
	return func(s *settings) { s.only = append(s.only, cases...) }
}

// Run tests the adapter, one subtest a case, and skips the cases that need a capability it does not claim.
func Run(t *testing.T, f backends.Factory, opts ...Option) {
	t.Helper()
	s := newSettings(f, opts)
	if err := s.prepare(); err != nil {
		t.Fatal(err)
	}
	slots := make(chan struct{}, casesAtOnce)
	var wg sync.WaitGroup
	for _, tc := range s.cases() {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			t.Run(tc.name, func(t *testing.T) {
				if lack := tc.needs.missing(s.factory); lack != "" {
					t.Skip("needs " + lack)
				}
				tc.execute(t, s)
			})
		})
	}
	wg.Wait()
}

// prepare resolves the factory, and checks the names of options and cases.
func (s *settings) prepare() (err error) {
	if s.factory.Open == nil {
		return fmt.Errorf("%s is not a library: only a backend with Factory.Open can be tested", s.factory.Name)
	}
	if s.factory.Resolve != nil {
		if s.factory, err = s.factory.Resolve(s.options); err != nil {
			return err
		}
	}
	options := s.factory.Defaults()
	for name, value := range s.options {
		if _, ok := options[name]; !ok {
			return fmt.Errorf("factory %q has no option %q", s.factory.Name, name)
		}
		options[name] = value
	}
	s.options = options
	var names []string
	for _, tc := range cases {
		names = append(names, tc.name)
	}
	for _, name := range s.only {
		if !slices.Contains(names, name) {
			return suggest.Unknown("case", name, names)
		}
	}
	return nil
}

func (s *settings) cases() []testCase {
	return slices.DeleteFunc(slices.Clone(cases), func(tc testCase) bool { return len(s.only) > 0 && !slices.Contains(s.only, tc.name) })
}

func newSettings(f backends.Factory, opts []Option) settings {
	s := settings{ctx: context.Background(), factory: f, options: f.Defaults(), election: 300 * time.Millisecond}
	for _, o := range opts {
		o(&s)
	}
	return s
}

// reporter is the part of testing.T that cases use, so that they can run outside a test.
type reporter interface {
	Helper()
	TempDir() string
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Failed() bool
}

type testCase struct {
	name     string
	needs    needs
	run      func(*cluster)
	expected string
}

func (tc testCase) execute(t reporter, s settings) {
	count := 1
	if tc.needs&groups != 0 {
		count = groupsInACase
	}
	c := newCluster(t, s, count)
	defer c.close()
	tc.run(c)
	if count > 1 {
		c.convergeAll() // whatever the case did to one group, the others must be whole
	}
}

var cases = []testCase{
	{"description", 0, testDescription,
		"The backend has a name and a summary, names its library, and explains its options."},
	{"commit", 0, testCommit,
		"Every node applies a burst of writes, each once and in the same order."},
	{"read-barrier", 0, testReadBarrier,
		"Every read barrier is answered, and passes only after all earlier writes are applied."},
	{"close", 0, testClose,
		"A closed node frees its port, answers its waiting reads, and accepts nothing more."},
	{"unsupported", 0, testUnsupported,
		"A call whose capability is off returns errors.ErrUnsupported."},
	{"no-commit-without-majority", replicated, testNoCommitWithoutMajority,
		"A write is applied, and so acknowledged, only once a majority has the entry."},
	{"no-read-without-majority", replicated, testNoReadWithoutMajority,
		"A read barrier passes only once a majority has confirmed the leader."},
	{"failover", replicated, testFailover,
		"When the leader stops, another takes over with every committed write."},
	{"deposed-leader", replicated | caller, testDeposedLeader,
		"A leader that is cut off serves nothing, and follows the new leader when it is back."},
	{"restart", replicated | durable, testRestart,
		"Terms and committed writes outlive a restart of all nodes."},
	{"fsync-off", replicated | fsyncOff | durable, testFsyncOff,
		"With syncs off, committed writes still outlive a restart of all nodes."},
	{"transfer", replicated | transfer, testTransfer,
		"A transfer returns once the chosen node leads, and loses no write."},
	{"snapshot", replicated | snapshots, testSnapshot,
		"Applies go on while a snapshot is written, and a restart restores it."},
	{"snapshot-catch-up", replicated | snapshots | durable, testSnapshotCatchUp,
		"A snapshot deletes the log before it, and is sent to a follower that needs that log."},
	{"membership", replicated | membership, testMembership,
		"Nodes are added, promoted and removed, and the configuration outlives restarts."},
	{"learner-has-no-vote", replicated | membership, testLearnerHasNoVote,
		"A learner counts towards no majority, for writes or for reads."},
	{"join-after-compaction", replicated | membership | snapshots, testJoinAfterCompaction,
		"A new node catches up from a snapshot, and snapshots hold the configuration."},
	{"joint-change", replicated | membership | joint, testJointChange,
		"All voters are replaced in one change."},
	{"slow-sync", replicated | diskFaults, testSlowSync,
		"A write is applied only once a majority has synced the entry."},
	{"failing-sync", replicated | diskFaults | durable, testFailingSync,
		"A failed sync is reported, and its entry does not count as stored."},
	{"follower-reads", replicated | followerReads, testFollowerReads,
		"A follower's read barrier passes, and only after it has applied all earlier writes."},
	{"learner-reads", replicated | followerReads | membership, testLearnerReads,
		"A learner's read barrier passes too, but not on the word of a leader without a majority."},
	{"cut-off-reads", replicated | followerReads | caller, testCutOffReads,
		"On a follower or a leader that is cut off, a read barrier ends with an error."},
	{"tls", replicated | mutualTLS, testTLS,
		"Every connection between nodes uses TLS, and writes, reads and snapshots work over it."},
	{"tls-strangers", replicated | mutualTLS, testTLSStrangers,
		"A node refuses a caller with no certificate or another authority's, and dials no such server."},
	{"groups-commit", replicated | groups, testGroupsCommit,
		"Each group applies its own commands and no others, from Backend.Propose and Host.Propose."},
	{"groups-close", replicated | groups, testClose,
		"A closed host frees its port, answers its waiting reads, and accepts nothing more."},
	{"groups-leaders", replicated | groups | transfer, testGroupsLeaders,
		"Each group can have its leader on another node."},
	{"groups-idle-failover", replicated | groups, testGroupsIdleFailover,
		"Idle groups replace a leader that has stopped, without a request to wake them."},
	{"groups-deposed-leader", replicated | groups | caller, testDeposedLeader,
		"A group's leader that is cut off serves nothing, and its log is repaired when it is back."},
	{"groups-restart", replicated | groups | durable, testGroupsRestart,
		"Every group's terms and committed writes outlive a restart of all nodes."},
	{"groups-quiet", replicated | groups | snapshots | durable, testGroupsQuiet,
		"A quiet group loses nothing when the others compact their logs."},
	{"groups-snapshot-catch-up", replicated | groups | snapshots | durable, testGroupsSnapshotCatchUp,
		"One group's snapshot holds up no applies, and catches a node up while other groups use their logs."},
	{"groups-membership", replicated | groups | membership, testGroupsMembership,
		"One group adds and removes nodes, and the other groups keep their members."},
	{"groups-join", replicated | groups | membership | snapshots, testJoinAfterCompaction,
		"A new node catches up from a snapshot in the one group that adds it."},
	{"groups-slow-sync", replicated | groups | diskFaults, testSlowSync,
		"A group's write is applied only once a majority has synced the entry."},
	{"groups-failing-sync", replicated | groups | diskFaults | durable, testFailingSync,
		"A host reports a failed sync, and its entry does not count as stored."},
	{"groups-follower-reads", replicated | groups | followerReads, testFollowerReads,
		"A follower's read barrier waits for the earlier writes of its own group."},
	{"groups-tls", replicated | groups | mutualTLS, testGroupsTLS,
		"Hosts use TLS for every connection, and refuse strangers."},
}

// needs is a set of capabilities.
type needs uint

const (
	replicated needs = 1 << iota
	membership
	joint
	transfer
	snapshots
	diskFaults
	fsyncOff
	caller
	durable
	groups
	followerReads
	mutualTLS
)

// missing names a needed capability that f lacks, or returns "".
func (n needs) missing(f backends.Factory) string {
	for _, c := range []struct {
		need needs
		has  bool
		name string
	}{
		{replicated, f.Capabilities.Replicated, "Capabilities.Replicated"},
		{membership, f.Capabilities.Membership, "Capabilities.Membership"},
		{joint, f.Capabilities.JointConsensus, "Capabilities.JointConsensus"},
		{transfer, f.Capabilities.Transfer, "Capabilities.Transfer"},
		{snapshots, f.Capabilities.Snapshots, "Capabilities.Snapshots"},
		{diskFaults, f.Capabilities.DiskFaults, "Capabilities.DiskFaults"},
		{fsyncOff, f.Capabilities.FsyncOff, "Capabilities.FsyncOff"},
		{caller, f.Caller != nil || f.Spawns, "Factory.Caller"},
		{durable, !f.Capabilities.Volatile, "a durable log"},
		{groups, f.OpenGroups != nil, "Factory.OpenGroups"},
		{followerReads, f.Capabilities.FollowerReads, "Capabilities.FollowerReads"},
		{mutualTLS, f.Capabilities.TLS, "Capabilities.TLS"},
	} {
		if n&c.need != 0 && !c.has {
			return c.name
		}
	}
	return ""
}
