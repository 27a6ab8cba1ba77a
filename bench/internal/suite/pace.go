package suite

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/raftbench/raftbench/bench/internal/replica/wire"
	"github.com/raftbench/raftbench/internal/workloads"
)

// setLength decides when the trial ends. The user's limits replace all of the workload's own.
func (l *loader) setLength(t *Trial) {
	duration, operations := l.user["duration"], l.user["operations"]
	if duration.isSet() {
		t.Duration = l.duration(duration, time.Millisecond)
	}
	if operations.isSet() {
		t.Operations = l.whole(operations, 1, maxCount)
	}
	if !duration.isSet() && !operations.isSet() {
		t.Duration, t.Operations = t.Workload.Requested.Duration, t.Workload.Requested.Operations
	}
	if t.Duration == 0 && t.Operations == 0 {
		t.Duration = defaultDuration
	}
}

// setLoad decides how fast operations are sent. The user's rate or clients replace all of the workload's own.
func (l *loader) setLoad(t *Trial, rate, clients, connections value) {
	var perSecond float64
	own := !rate.isSet() && !clients.isSet()
	if own {
		perSecond, t.Clients = t.Workload.Requested.Rate, t.Workload.Requested.Clients
		if t.Clients > maxClients || perSecond > maxRate {
			l.failf(value{origin: t.WorkloadName}, "its threadcount or target is past the limits of %d and %.0f", maxClients, maxRate)
		}
	}
	if rate.isSet() && !strings.EqualFold(l.text(rate), "max") {
		perSecond = l.positive(rate.withText(strings.TrimSuffix(rate.text, "/s")), maxRate)
	}
	if clients.isSet() {
		t.Clients = int(l.whole(clients, 1, maxClients))
	}
	speed := l.user["speed"]
	if trace := t.Workload.Trace; trace != nil && trace.Timed && (own || speed.isSet()) {
		spec, paced := *t.Workload, *trace
		if t.Workload, t.Speed = &spec, 1; speed.isSet() {
			t.Speed = l.positive(speed.withText(strings.TrimSuffix(l.text(speed), "x")), 1e6)
		}
		paced.Speed, spec.Trace = t.Speed, &paced
	}
	poisson := l.choice(l.user.get("arrival"), "constant", "poisson") == "poisson"
	if perSecond > 0 {
		t.Pace = &workloads.Pace{Rate: perSecond, Poisson: poisson, Profile: l.readProfile(perSecond, t.Duration)}
	}
	l.setClients(t, connections)
}

// setClients fills in the clients, if nobody gave their number, and the connections that they share.
func (l *loader) setClients(t *Trial, connections value) {
	clients, usual := closedClients, closedConnections
	if t.Pace != nil || t.Speed > 0 {
		clients, usual = openClients, openConnections
	}
	if connections.isSet() {
		if usual = int(l.whole(connections, 1, wire.MaxConnections)); !connections.migrated {
			clients = max(clients, usual) // no connection is left without a client
		}
	}
	t.Clients = cmp.Or(t.Clients, clients)
	t.Connections = min(usual, t.Clients)
}

// checkConnections refuses a number of connections that every trial had too few clients for.
func (l *loader) checkConnections(trials []Trial) {
	for _, v := range l.user["connections"].items() {
		asked := int(l.whole(v, 1, maxClients))
		if !v.migrated && !slices.ContainsFunc(trials, func(t Trial) bool { return t.Connections == asked }) {
			l.failf(v, "%d connections need at least as many clients: raise --clients", asked)
		}
	}
}

// checkLoad refuses settings of the load that no trial uses.
func (l *loader) checkLoad(trials []Trial) {
	if speed := l.user["speed"]; speed.isSet() && l.user["rate"].isSet() {
		l.failf(speed, "a trace runs at a speed or at a rate, not both")
	} else if speed.isSet() && !slices.ContainsFunc(trials, func(t Trial) bool { return t.Speed > 0 }) {
		l.failf(speed, "changes the pace of a trace with recorded times, and there is none here")
	}
	if slices.ContainsFunc(trials, func(t Trial) bool { return t.Pace != nil }) {
		return
	}
	for _, name := range append(keyNames("rate_profile."), "arrival") {
		if v := l.user[name]; v.isSet() && !strings.EqualFold(v.text, "constant") {
			l.failf(v, "shapes an open loop, and there is none: set a rate")
		}
	}
}

var profileFields = map[string][]string{"ramp": {"peak"}, "steps": {"peak", "steps"}, "bursts": {"peak", "every", "for"}}

// readProfile reads how the rate varies: between itself and a peak.
func (l *loader) readProfile(rate float64, window time.Duration) workloads.Profile {
	shape, fields := l.profileShape()
	if shape == "" || l.err != nil {
		return workloads.Profile{}
	}
	multiple, relative := strings.CutSuffix(strings.ToLower(l.text(fields["peak"])), "x")
	peak := l.positive(fields["peak"].withText(multiple), maxRate)
	if !relative {
		if peak /= rate; l.user["rate"].origin == commandDefault {
			l.failf(fields["peak"], "with no rate of yours to start from, write the peak as a multiple, such as 4x")
		}
	}
	if shape == "bursts" {
		every, length := l.duration(fields["every"], time.Millisecond), l.duration(fields["for"], time.Millisecond)
		if length >= every {
			l.failf(fields["for"], "a burst must be shorter than rate_profile.every, %s", every)
		}
		return workloads.Profile{Repeat: true, Stages: []workloads.Stage{{For: every - length, From: 1, To: 1}, {For: length, From: peak, To: peak}}}
	}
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
