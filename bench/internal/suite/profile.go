package suite

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/raftbench/raftbench/internal/workloads"
)

var profileFields = map[string][]string{"ramp": {"peak"}, "steps": {"peak", "steps"}, "bursts": {"peak", "every", "for"}}

// maxBursts bounds those on top of a ramp or steps, each of which is two stages of the schedule.
const maxBursts = 10000

// readProfile reads how the rate varies: a trend between itself and a peak, bursts, or bursts on top of a trend.
func (l *loader) readProfile(t *Trial, rate float64) workloads.Profile {
	shape, fields := l.profileShape()
	var onTop value
	for _, name := range keyNames("rate_profile.bursts.") {
		onTop.origin = cmp.Or(onTop.origin, l.user[name].origin)
	}
	switch {
	case l.err != nil:
	case onTop.origin != "" && (shape == "" || shape == "bursts"):
		l.failf(onTop, "goes on top of a ramp or steps; for bursts alone, write {shape: bursts, peak: 5x, every: 2s, for: 200ms}")
	case shape == "bursts":
		t.Bursts = l.readBursts("rate_profile.", l.peak(fields["peak"], rate))
	case shape != "":
		t.Trend = l.readTrend(shape, fields, rate, t.Duration)
		if onTop.origin != "" {
			t.Bursts = l.readBurstsOnTop(onTop, t.Duration)
		}
	}
	if l.err != nil {
		return workloads.Profile{}
	}
	return t.Trend.WithBursts(t.Bursts)
}

// peak returns a rate or a multiple, as a multiple.
func (l *loader) peak(v value, rate float64) float64 {
	multiple, relative := strings.CutSuffix(strings.ToLower(l.text(v)), "x")
	peak := l.positive(v.withText(multiple), maxRate)
	if relative {
		return peak
	}
	if rate == 0 {
		l.failf(v, "the rate beneath these bursts varies, so write their peak as a multiple, such as 4x")
	} else if l.user["rate"].origin == commandDefault {
		l.failf(v, "with no rate of yours to start from, write the peak as a multiple, such as 4x")
	}
	return peak / rate
}

func (l *loader) readTrend(shape string, fields map[string]value, rate float64, window time.Duration) workloads.Profile {
	peak := l.peak(fields["peak"], rate)
	if window == 0 {
		l.failf(l.user["rate_profile.shape"], "%s spans the run's duration, and it has none: set --duration", shape)
	}
	if shape == "ramp" {
		return workloads.Profile{Stages: []workloads.Stage{{For: window, From: 1, To: peak}}}
	}
	stages := make([]workloads.Stage, l.whole(fields["steps"], 2, 100))
	for i := range stages {
		level := 1 + (peak-1)*float64(i)/float64(len(stages)-1)
		stages[i] = workloads.Stage{For: window / time.Duration(len(stages)), From: level, To: level}
	}
	return workloads.Profile{Stages: stages}
}

func (l *loader) readBursts(prefix string, peak float64) workloads.Profile {
	every, length := l.duration(l.user[prefix+"every"], time.Millisecond), l.duration(l.user[prefix+"for"], time.Millisecond)
	if length >= every {
		l.failf(l.user[prefix+"for"], "a burst must be shorter than %severy, %s", prefix, every)
	}
	return workloads.Profile{Repeat: true, Stages: []workloads.Stage{{For: every - length, From: 1, To: 1}, {For: length, From: peak, To: peak}}}
}

func (l *loader) readBurstsOnTop(at value, window time.Duration) workloads.Profile {
	const prefix = "rate_profile.bursts."
	for _, name := range keyNames(prefix) {
		if !l.user[name].isSet() {
			l.failf(at, "needs %s", name)
		}
	}
	bursts := l.readBursts(prefix, l.peak(l.user[prefix+"peak"], 0))
	if l.err == nil && window/bursts.Length() > maxBursts {
		l.failf(l.user[prefix+"every"], "makes more than 10,000 bursts in %s", window)
	}
	return bursts
}

// ProfileText describes how the rate varies, or is "".
func (t *Trial) ProfileText() string {
	trend, bursts := profileText(t.Trend), profileText(t.Bursts)
	if trend != "" && bursts != "" {
		return trend + ", times " + bursts
	}
	return trend + bursts
}

// profileShape checks that the profile has exactly the fields of its shape.
func (l *loader) profileShape() (shape string, fields map[string]value) {
	at := l.user["rate_profile.shape"]
	if at.isSet() {
		shape = l.choice(at, "ramp", "steps", "bursts")
	}
	fields = map[string]value{}
	for _, name := range []string{"peak", "steps", "every", "for"} {
		v := l.user["rate_profile."+name]
		switch needed := slices.Contains(profileFields[shape], name); {
		case v.isSet() && !at.isSet():
			l.failf(v, "needs rate_profile.shape: ramp, steps or bursts")
		case v.isSet() && !needed:
			l.failf(v, "does not go with the shape %s", shape)
		case needed && !v.isSet():
			l.failf(at, "%s needs rate_profile.%s", shape, name)
		}
		fields[name] = v
	}
	return shape, fields
}
