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
		t.Pace = &workloads.Pace{Rate: perSecond, Poisson: poisson, Profile: l.readProfile(t, perSecond)}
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
