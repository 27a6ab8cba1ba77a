package etcd

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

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
		"names no address":        {optEndpoints: " , "},
		"one or the other":        {optBinary: "etcd"},
		"--user is for a cluster": {optEndpoints: "", optUser: "name:secret"},
		"has --data-dir":          {optEndpoints: "", optFlags: "--pre-vote --data-dir /var/lib/etcd"},
		`"host" is not`:           {optEndpoints: "host"},
		`":2379" is not`:          {optEndpoints: ":2379"},
		`"ftp://a:1" is`:          {optEndpoints: "ftp://a:1"},
		"takes no login":          {optEndpoints: "http://name:secret@a:1"},
		"for all or":              {optEndpoints: "http://a:1,https://b:1"},
		"--etcd-prefix":           {optPrefix: ""},
		"and a password":          {optUser: "name"},
		"go together":             {optCert: "cert.pem"},
		"read --cacert":           {optCACert: "missing.pem"},
		"no certificate":          {optCACert: "settings_test.go"},
	} {
		wantError(t, Factory().Check(changed(options)), want)
	}
}

func TestSuiteKeysBecomeFlagsUnlessTheUserPassesThose(t *testing.T) {
	s := backends.Server{ID: 1, Name: "node-1"}
	c := backends.Cluster{Servers: []backends.Server{s}, Heartbeat: 20 * time.Millisecond, ElectionTimeout: time.Second, SnapshotEvery: 7}
	for flags, want := range map[string]struct{ args, keys string }{
		"": {"--heartbeat-interval=20 --election-timeout=1000 --unsafe-no-fsync --snapshot-count=7",
			"leader nodes raft.election_timeout raft.fsync raft.heartbeat snapshot.every"},
		"--election-timeout 3000,--cipher-suites=a,b, --snapshot-count=9": {
			"--unsafe-no-fsync --election-timeout 3000 --cipher-suites=a,b --snapshot-count=9", "leader nodes raft.fsync"},
	} {
		o := changed(backends.Options{optEndpoints: "", optFlags: flags})
		args, keys := strings.Join(newProduct(o).Command(c, s).Args, " "), strings.Join(mappedKeys(o), " ")
		if !strings.HasSuffix(args, "state=new "+want.args) || keys != want.keys {
			t.Errorf("%q gives the arguments %s, and takes %s", flags, args, keys)
		}
	}
	if keys := mappedKeys(changed(nil)); len(keys) > 0 {
		t.Errorf("a running cluster takes %v", keys)
	}
	wantError(t, checkTimers(changed(backends.Options{optEndpoints: ""}), time.Second, 4*time.Second), "five heartbeats")
}
