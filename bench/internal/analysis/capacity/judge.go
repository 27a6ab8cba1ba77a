package capacity

import (
	"fmt"
	"slices"
	"strings"

	"github.com/raftbench/raftbench/bench/internal/analysis/compare"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/units"
	"github.com/raftbench/raftbench/results"
)

// What limits a capacity.
const (
	byLatency   = "latency"
	byErrors    = "errors"
	byBacklog   = "backlog"
	byRebuild   = "rebuild"
	byFailure   = "failure"
	byGenerator = "generator"
	byClients   = "clients"
	byQuorum    = "quorum"
	byHealthy   = "healthy"
)

const (
	// mostErrors holds unless the SLO has a rule on errors. A p99 alone would let one operation in a hundred fail.
	mostErrors = 0.001
	// overload is the share of the offered load below which a backend is plainly not keeping up.
	overload = 0.9
	// mostGrowth is how fast the wait may grow, in seconds a second.
	mostGrowth = 0.02
)

// judge says whether a probe met the SLO. The rules apply to the whole of it, and each of its trials must keep up.
func judge(slo []suite.Threshold, condition Condition, whole *results.Trial, trials ...*results.Trial) evidence {
	e := evidence{Probe: results.Probe{Dir: whole.Dir}, trials: trials}
	for _, t := range trials {
		if e.Cause, e.Reason, e.overloaded = fellBehind(t); e.Cause != "" {
			break
		}
	}
	if e.Cause == "" {
		e.Cause, e.Reason = firstBrokenRule(whole, slo)
	}
	if e.Cause == "" && condition == Rebuilding && replacement(whole) == nil {
		e.Cause, e.Reason = byRebuild, "the replacement had not caught up when the probe ended"
	}
	for _, t := range trials {
		if brokeSafety(t) || e.Cause == "" && t.Status == results.Failed {
			e.Cause, e.Reason = byFailure, firstLine(t.Reason)
		}
		if e.Cause != "" && e.Cause != byFailure && t.Generator != nil && t.Generator.Limited {
			e.Cause, e.Reason = byGenerator, "the load generator could not keep up"
		}
	}
	e.Met = e.Cause == ""
	e.narrow = e.Met && slices.ContainsFunc(slo, func(rule suite.Threshold) bool {
		return rule.Measures().Latency && !rule.Holds(*rule.Measures().Of(whole)/safeShare)
	})
	return e
}

// fellBehind gives a cause if the backlog grew. With overloaded, the backend plainly served all that it could.
func fellBehind(t *results.Trial) (cause, reason string, overloaded bool) {
	if t.Ops == nil || t.Ops.Intended == 0 || t.Throughput == nil || t.Latency == nil {
		return byFailure, "nothing was measured: " + firstLine(t.Reason), false
	}
	offered := float64(t.Ops.Intended) / (t.WindowMillis / 1e3)
	// Even an idle backend's last replies come after the window, by as long as its latency. That is no overload.
	overloaded = *t.Throughput < overload*offered && growth(t) > mostGrowth || *t.Throughput < offered/2
	if overloaded || growth(t) > mostGrowth && *t.Throughput < offered {
		return byBacklog, fmt.Sprintf("the backlog grew, with %s done", units.Rate(*t.Throughput)), overloaded
	}
	return "", "", false
}

// growth estimates how fast the wait was growing. A steady queue ends the window as long as its mean wait (Little's
// law); one that grows evenly ends it longer by half of what it gained.
func growth(t *results.Trial) float64 {
	if t.Generator == nil || *t.Throughput == 0 {
		return 0
	}
	finalWait := float64(t.Generator.Backlog) / *t.Throughput
	// A stall as the window closes leaves a queue too. But one that had been growing would have raised the median.
	if t.Latency.P50/1e6 < finalWait/5 {
		return 0
	}
	return 2 * (finalWait - t.Latency.Mean/1e6) / (t.WindowMillis / 1e3)
}

// firstBrokenRule returns the first rule that the trial broke.
func firstBrokenRule(t *results.Trial, slo []suite.Threshold) (cause, reason string) {
	errorsRuled := false
	for _, rule := range slo {
		outcome := rule.Judge(t)
		if cause = rule.Metric; rule.Measures().Latency {
			cause = byLatency
		}
		errorsRuled = errorsRuled || cause == byErrors && rule.Op == ""
		if outcome.Held == nil {
			return byFailure, fmt.Sprintf("%q could not be judged", outcome.Rule)
		}
		if !*outcome.Held {
			return cause, fmt.Sprintf("%s did not hold: it was %s", outcome.Rule, outcome.Observed)
		}
	}
	if !errorsRuled && *results.Errors.Of(t) > mostErrors {
		return byErrors, "there were errors in " + compare.Errors([]*results.Trial{t})
	}
	return "", ""
}

// replacement returns the trial's new node, if it had caught up under load.
func replacement(t *results.Trial) *results.Change {
	if t.Members == nil || len(t.Members.Changes) == 0 {
		return nil
	}
	change := &t.Members.Changes[len(t.Members.Changes)-1]
	if change.Error != "" || change.AtMillis+change.TookMillis > t.WindowMillis {
		return nil
	}
	return change
}

// OffSchedule reports a trial that is undecided because its faults were late or had no effect. No answer rests on one.
func OffSchedule(t *results.Trial) bool {
	return t.Status == results.Undecided && t.Linearizable != "unknown"
}

// brokeSafety reports a lost write or a history that is not linearizable, which no lower rate would excuse.
func brokeSafety(t *results.Trial) bool {
	return t.Linearizable == "no" || t.LostWrites != nil && *t.LostWrites > 0
}

func firstLine(s string) string {
	line, _, _ := strings.Cut(s, "\n")
	return line
}
