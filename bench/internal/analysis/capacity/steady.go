package capacity

import (
	"context"
	"fmt"
	"maps"
	"math"
	"strconv"
	"time"

	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/fault"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
	"github.com/raftbench/raftbench/results"
)

// The steady state repeats with every snapshot, so a window stands for it if it holds whole cycles. A window that is a
// whole number of cycles long does, wherever it opens. A cycle that is too long to wait for is put together instead,
// from one trial with its snapshots and one without, which counts as often as it fits into the rest.

// span bounds the window of a probe.
type span struct{ least, most time.Duration }

// whole returns a whole number of units: the fewest that reach the least, or one less if those are too long.
func (s span) whole(unit time.Duration) time.Duration {
	length := roundUp(s.least, unit)
	if length > s.most {
		length -= unit
	}
	return length
}

// short is for the probes that look for the capacity.
func (c *cluster) short() span { return span{c.base.Duration, 3*c.base.Duration + c.savingTime()} }

// long is for a run that a promise rests on. By default it takes 30 s, which is how often Linux writes its cache back
// and many servers clean up.
func (s *study) long(c *cluster) span {
	least := time.Duration(s.Repeats) * c.base.Duration * 5 / 2
	return span{least, least*4/3 + c.savingTime()}
}

// evidence is the outcome of a probe, with the trials that it was judged by.
type evidence struct {
	results.Probe
	trials     []*results.Trial
	overloaded bool
	narrow     bool // it met the SLO, but would not have on a somewhat slower machine
}

// weight is how often one of the probe's trials counts.
func (e evidence) weight(t *results.Trial) float64 {
	if e.Composed != nil && t.Dir == e.Composed.Dir {
		return float64(e.Composed.Weight)
	}
	return 1
}

// mean averages over the whole cycle, in which the snapshots may be a small part.
func (e evidence) mean(of func(*results.Trial) float64) float64 {
	var sum, millis float64
	for _, t := range e.trials {
		length := e.weight(t) * t.WindowMillis
		sum, millis = sum+length*of(t), millis+length
	}
	return sum / max(millis, 1)
}

// observe runs a probe on a bench.
func (s *study) observe(ctx context.Context, b *bench, rate float64, limits span, purpose string) (evidence, error) {
	purpose = fmt.Sprintf("%s-%.0f", purpose, rate)
	cycle, turn := b.cycle(rate), b.turn(rate)
	// Changing the way of probing means loading anew, so a cycle near the limit keeps the way that is in use.
	if s.current == (setUp{b, true}) && limits == b.short() {
		limits.most -= b.base.Duration / 2
	}
	var t suite.Trial
	switch {
	case b.condition == Rebuilding:
		t, cycle = b.rebuild(b.lost, rate), 0
	case 0 < turn && turn <= b.period() && b.period() <= limits.most:
		t = s.wholePeriods(b, rate, limits)
	case cycle <= limits.most:
		t = b.offer(rate, b.wholeBursts(limits.whole(cycle)))
	case turn <= limits.most: // the groups take their snapshots in evenly spaced turns, so whole turns will do
		t = b.offer(rate, b.wholeBursts(limits.whole(turn)))
	case b.can(system.Snapshots):
		return s.composeCycle(ctx, b, rate, limits, purpose)
	default: // on a cluster that is kept, the snapshots then fall into some of the probes
		t = b.offer(rate, b.wholeBursts(limits.most))
	}
	if _, err := s.fillLog(ctx, setUp{b, false}, limits, purpose); err != nil {
		return evidence{}, err
	}
	done, err := s.runOn(ctx, setUp{b, false}, t, purpose)
	if err != nil {
		return evidence{}, err
	}
	e := judge(s.SLO, b.condition, done, done)
	if e.Rate = rate; cycle > 0 {
		e.Cycles = math.Round(100*float64(t.Duration)/float64(cycle)) / 100
	}
	return e, nil
}

// composeCycle runs the two parts of a cycle, on a cluster that takes no snapshot unless it is asked to.
func (s *study) composeCycle(ctx context.Context, b *bench, rate float64, limits span, purpose string) (evidence, error) {
	saving := b.offer(rate, b.wholeBursts(b.base.Duration+b.savingTime()))
	alive := b.others(b.lost)
	for i, id := range alive { // in turn, as they do by themselves
		inject(&saving, fault.Snapshot, node(id), saving.Duration*time.Duration(1+7*i)/time.Duration(8*len(alive)))
	}
	rest := max(b.cycle(rate)-saving.Duration, limits.least)
	weight := math.Ceil(float64(rest) / float64(limits.least))
	quiet := b.offer(rate, b.wholeBursts(time.Duration(float64(rest)/weight)))
	weight = max(1, math.Round(float64(rest)/float64(quiet.Duration)))

	logShare, err := s.fillLog(ctx, setUp{b, true}, limits, purpose)
	if err != nil {
		return evidence{}, err
	}
	s.logged = 0
	first, err := s.runOn(ctx, setUp{b, true}, saving, purpose+"-snapshots")
	if err != nil {
		return evidence{}, err
	}
	e := judge(s.SLO, b.condition, first, first)
	if !e.overloaded && first.Latency != nil && first.Status != results.Failed {
		second, err := s.runOn(ctx, setUp{b, true}, quiet, purpose+"-between")
		if err != nil {
			return evidence{}, err
		}
		whole := compose(first, second, int64(weight))
		e = judge(s.SLO, b.condition, whole, first, second)
		e.Cycles, e.Composed = 1, &results.Composed{Dir: second.Dir, Weight: int64(weight), LogShare: logShare, Latency: whole.Latency}
	}
	e.Rate = rate
	return e, nil
}

func withoutSnapshots(t *suite.Trial) {
	t.Snapshot.Every, t.Snapshot.EveryBytes, t.Snapshot.PurgeAtOnce = never, never, true
	t.Settings["snapshot.every"], t.Settings["snapshot.every_bytes"] = strconv.Itoa(never), strconv.Itoa(never)
}

// compose returns the trial that a whole cycle would have been. The use of resources is that of the part with the
// snapshots, which is the worse one.
func compose(saving, quiet *results.Trial, weight int64) *results.Trial {
	whole := *saving
	if quiet.Ops == nil {
		return &whole
	}
	sum := func(kind string, once, often results.Ops) (results.Ops, *results.Latency) {
		h := results.NewHistogram()
		if own, ok := saving.Histograms[kind]; ok {
			h.Add(own)
		}
		if own, ok := quiet.Histograms[kind]; ok {
			h.Add(times(own, weight))
		}
		whole.Histograms[kind] = h
		return results.Ops{Intended: once.Intended + weight*often.Intended, OK: once.OK + weight*often.OK,
			Failed: once.Failed + weight*often.Failed, Unknown: once.Unknown + weight*often.Unknown}, h.Latency()
	}
	whole.Histograms, whole.ByOp = map[string]results.Histogram{}, maps.Clone(saving.ByOp)
	ops, latency := sum("", *saving.Ops, *quiet.Ops)
	whole.Ops, whole.Latency, whole.WindowMillis = &ops, latency, saving.WindowMillis+float64(weight)*quiet.WindowMillis
	whole.Throughput = new((*saving.Throughput*saving.WindowMillis + *quiet.Throughput*float64(weight)*quiet.WindowMillis) / whole.WindowMillis)
	if saving.DowntimeMillis != nil && quiet.DowntimeMillis != nil {
		whole.DowntimeMillis = new(max(*saving.DowntimeMillis, *quiet.DowntimeMillis))
	}
	if saving.Elections != nil && quiet.Elections != nil {
		whole.Elections = new(*saving.Elections + *quiet.Elections)
	}
	for kind, own := range saving.ByOp {
		if ops, latency := sum(kind, own.Ops, quiet.ByOp[kind].Ops); latency != nil {
			whole.ByOp[kind] = results.OpStats{Ops: ops, Latency: *latency}
		}
	}
	return &whole
}

// times returns a histogram with every count multiplied. It doubles, since n may be in the millions.
func times(h results.Histogram, n int64) results.Histogram {
	product := results.NewHistogram()
	if n > 1 {
		half := times(h, n/2)
		product.Add(half)
		product.Add(half)
	}
	if n%2 == 1 {
		product.Add(h)
	}
	return product
}
