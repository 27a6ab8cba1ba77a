package suite

import (
	"fmt"
	"slices"
)

// fitTLS decides whether a trial of the backend uses TLS. A backend that cannot is refused, so that no port is left
// open unless the user has asked for that.
func (l *loader) fitTLS(t *Trial, b backend) {
	switch {
	case !t.TLS:
	case b.Attaches(b.options): // it has options of its own for that
		t.TLS = false
		delete(t.Work, "tls")
	case b.Capabilities.TLS:
	case l.input.BeyondLoopback:
		l.failf(value{origin: "backend " + b.label}, "it cannot use TLS, so anyone who reaches these machines could use its ports: "+
			"to run it all the same, on a network that you trust, give --tls=false or write tls: false")
	default:
		l.failf(value{origin: "backend " + b.label}, "it cannot use TLS: run it with --tls=false")
	}
}

// checkTLS catches a setting that does not do what the user may take it to do.
func (l *loader) checkTLS(trials []Trial, all []backend) {
	v := l.user["tls"]
	starts := slices.ContainsFunc(all, func(b backend) bool { return !b.Attaches(b.options) })
	switch {
	case !v.isSet() || len(trials) == 0:
	case starts && v.migrated && l.input.BeyondLoopback:
		l.warnings = append(l.warnings, fmt.Sprintf("%s: it has no TLS, so anyone who reaches these machines can use the nodes' ports; --tls closes them", v.origin))
	case !starts && v.rank >= l.user["backends"].rank && l.boolean(v):
		l.failf(v, "tls is for nodes that raftbench starts: a system that is running takes its own options, such as --cacert for etcd")
	}
}
