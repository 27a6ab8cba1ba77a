package etcd

import (
	"maps"
	"slices"
	"testing"

	"github.com/raftbench/raftbench/backends"
)

func changed(changes backends.Options) backends.Options {
	options := Factory().Defaults()
	options[optEndpoints] = "127.0.0.1:1"
	maps.Copy(options, changes)
	return options
}

func TestEndpointsAsPeopleTypeThem(t *testing.T) {
	for _, list := range []string{"a:1,[::1]:2", " a:1, [::1]:2,\r\n", "HTTP://a:1/;http://[::1]:2", "a:1 [::1]:2 a:1"} {
		s, err := parseSettings(changed(backends.Options{optEndpoints: list}))
		if err != nil || !slices.Equal(s.endpoints, []string{"a:1", "[::1]:2"}) || s.tls != nil {
			t.Errorf("%q gives %+v, %v", list, s, err)
		}
	}
	if s, err := parseSettings(changed(backends.Options{optEndpoints: "https://a:1"})); err != nil || s.tls == nil {
		t.Errorf("https gives %+v, %v", s, err)
	}
}

func TestBadSettingsNameTheCause(t *testing.T) {
	for want, options := range map[string]backends.Options{
		"no default":     {optEndpoints: ""},
		`"host" is not`:  {optEndpoints: "host"},
		`":2379" is not`: {optEndpoints: ":2379"},
		`"ftp://a:1" is`: {optEndpoints: "ftp://a:1"},
		"takes no login": {optEndpoints: "http://name:secret@a:1"},
		"for all or":     {optEndpoints: "http://a:1,https://b:1"},
		"--etcd-prefix":  {optPrefix: ""},
		"and a password": {optUser: "name"},
		"go together":    {optCert: "cert.pem"},
		"read --cacert":  {optCACert: "missing.pem"},
		"no certificate": {optCACert: "settings_test.go"},
	} {
		wantError(t, Factory().Check(changed(options)), want)
	}
}
