package sim

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/raftbench/raftbench/custom/internal/core"
	"github.com/raftbench/raftbench/internal/logstore"
)

func run(t *testing.T, opts Options) Report {
	t.Helper()
	report, err := Run(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestCleanSeedsPassAndReachEveryHardState(t *testing.T) {
	const runs = 300
	report := run(t, Options{Seed: 1, Runs: runs})
	if f := report.Failure; f != nil {
		t.Fatalf("%s\nreplay it with: raftbench sim --seed %d --runs 1 --trace", f, f.Seed)
	}
	for _, r := range report.Reached {
		if r.Runs < runs/25 {
			t.Errorf("only %d of %d runs reached %q", r.Runs, report.Runs, r.State)
		}
	}
}

func TestSeedsThatReachRareStatesPass(t *testing.T) {
	for seed, state := range map[uint64]string{
		69049:  "a restart replays entries that the shared log has compacted, and a truncation then drops them",
		147700: "without pre-vote, a removed server's terms stay ahead of those of the only one that can win",
	} {
		if f := run(t, Options{Seed: seed, Runs: 1}).Failure; f != nil {
			t.Errorf("%s: %s", state, f)
		}
	}
}

// Each bug must be caught by the harm that it does, with the checks on causes off.
func TestEachPlantedBugIsFound(t *testing.T) {
	lost := []string{checkOneLeader, checkLogMatching, checkCompleteness, checkApplies, checkWrites}
	for name, planted := range map[string]struct {
		bug    Options
		checks []string
	}{
		"committing an old term's entry by count":         {Options{bug: core.BugCommitOldTerm}, lost},
		"forgetting the vote on restart":                  {Options{bug: core.BugForgetVote}, []string{checkOneLeader}},
		"replying before the sync":                        {Options{bug: core.BugReplyBeforeSync}, lost},
		"a joint quorum that counts one set only":         {Options{bug: core.BugJointOneSet}, lost},
		"keeping a truncated configuration":               {Options{bug: core.BugKeepTruncatedConfig}, append(lost, checkProgress)},
		"reading before the no-op is committed":           {Options{bug: core.BugReadBeforeNoop}, []string{checkReads}},
		"reading with no confirmation round":              {Options{bug: core.BugReadUnconfirmed}, []string{checkReads}},
		"a late append that truncates":                    {Options{bug: core.BugLateAppendTruncates}, lost},
		"a follower's read that joins an earlier request": {Options{bug: core.BugReadJoinsSentRequest}, []string{checkReads}},
		"a read index from before a restart":              {Options{bug: core.BugReadReplyAfterRestart}, []string{checkReads}},
		"dropping a segment with no rewrite":              {Options{logBug: logstore.BugDropWithoutRewrite}, append(lost, checkRunning)},
	} {
		t.Run(name, func(t *testing.T) {
			planted.bug.outcomesOnly = true
			search(t, planted.bug, planted.checks...)
		})
	}
}

func TestTheChecksOnCausesCatchTheirBugs(t *testing.T) {
	for name, planted := range map[string]struct {
		bug   Options
		check string
	}{
		"forgetting the vote on restart":        {Options{bug: core.BugForgetVote}, checkOneVote},
		"keeping a truncated configuration":     {Options{bug: core.BugKeepTruncatedConfig}, checkConfig},
		"an idle follower that never times out": {Options{bug: core.BugIdleNeverTimesOut}, checkTimeouts},
		"a rewrite that leaves out the vote":    {Options{logBug: logstore.BugRewriteWithoutVote}, checkOneVote},
	} {
		t.Run(name, func(t *testing.T) { search(t, planted.bug, planted.check) })
	}
}

// search starts from seed 1 and stops at the first failure of one of the checks, so no seed is pinned to today's code.
func search(t *testing.T, planted Options, checks ...string) {
	for seed := uint64(1); seed <= 2000; seed++ {
		f := simulate(seed, planted).failure
		if f == nil || !slices.Contains(checks, f.Check) {
			continue
		}
		if clean := simulate(seed, Options{}).failure; clean != nil {
			t.Fatalf("the seed fails without the bug too: %s", clean)
		}
		t.Log(f)
		return
	}
	t.Error("not found")
}

func TestAFailureIsTheLowestAndItsSeedReplaysIt(t *testing.T) {
	opts := Options{Seed: 100, Runs: 2000, bug: core.BugReadUnconfirmed}
	report := run(t, opts)
	if report.Failure == nil || report.Failure.Seed != opts.Seed+uint64(report.Runs-1) {
		t.Fatalf("%d runs ended with %v", report.Runs, report.Failure)
	}
	opts.Seed, opts.Runs, opts.Trace = report.Failure.Seed, 1, &bytes.Buffer{}
	if again := run(t, opts).Failure; again == nil || *again != *report.Failure {
		t.Errorf("%v was replayed as %v", report.Failure, again)
	}
}

func TestASeedGivesTheSameRunEveryTime(t *testing.T) {
	var first, second bytes.Buffer
	run(t, Options{Seed: 1, Runs: 8, Trace: &first})
	run(t, Options{Seed: 1, Runs: 8, Trace: &second})
	if first.Len() == 0 || !bytes.Equal(first.Bytes(), second.Bytes()) {
		t.Errorf("traces of %d and %d bytes differ", first.Len(), second.Len())
	}
}

func TestRunRefusesNoRunsAndEndsWithItsContext(t *testing.T) {
	if _, err := Run(t.Context(), Options{}); err == nil {
		t.Error("no runs passed")
	}
	ctx, cancel := context.WithCancel(t.Context())
	report, err := Run(ctx, Options{Runs: 1 << 30, Progress: func(int) { cancel() }})
	if !errors.Is(err, context.Canceled) || report.Runs == 0 {
		t.Errorf("%d runs, then %v", report.Runs, err)
	}
}

func BenchmarkRun(b *testing.B) {
	b.ReportAllocs()
	for seed := uint64(1); b.Loop(); seed++ {
		simulate(seed, Options{})
	}
}
