package etcd

import (
	"cmp"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// ownFlags place a server in its cluster and guard its ports, so raftbench alone sets them.
var ownFlags = []string{
	"name", "data-dir", "wal-dir", "config-file", "initial-cluster", "initial-cluster-state", "initial-cluster-token",
	"listen-client-urls", "listen-client-http-urls", "advertise-client-urls", "listen-peer-urls", "initial-advertise-peer-urls",
	"cert-file", "key-file", "trusted-ca-file", "client-cert-auth", "auto-tls",
	"peer-cert-file", "peer-key-file", "peer-trusted-ca-file", "peer-client-cert-auth", "peer-auto-tls",
}

// flagsOfKey gives the suite keys that map to etcd, each with the flags that take its place if the user passes one.
// The two timers go together, since etcd checks one against the other.
var flagsOfKey = map[string][]string{
	"nodes": nil, "leader": nil,
	"raft.heartbeat":        {"heartbeat-interval", "election-timeout"},
	"raft.election_timeout": {"heartbeat-interval", "election-timeout"},
	"raft.fsync":            {"unsafe-no-fsync"},
	"snapshot.every":        {"snapshot-count"},
}

// A list in a suite file arrives joined with commas, and a flag's own value may hold commas too.
var listComma = regexp.MustCompile(`,\s*(--)`)

func userFlags(o backends.Options) []string {
	return strings.Fields(listComma.ReplaceAllString(o[optFlags], " $1"))
}

// passed returns the first of the flags that the user passes, or "".
func passed(o backends.Options, names []string) string {
	for _, arg := range userFlags(o) {
		if name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "="); arg[0] == '-' && slices.Contains(names, name) {
			return name
		}
	}
	return ""
}

func takes(o backends.Options, key string) bool {
	flags, mapped := flagsOfKey[key]
	return mapped && !attaches(o) && passed(o, flags) == ""
}

func mappedKeys(o backends.Options) (keys []string) {
	for key := range flagsOfKey {
		if takes(o, key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func checkTimers(o backends.Options, heartbeat, electionTimeout time.Duration) error {
	switch {
	case !takes(o, "raft.heartbeat"):
	case heartbeat%time.Millisecond != 0 || electionTimeout%time.Millisecond != 0:
		return fmt.Errorf("etcd takes its timers in whole milliseconds, not %s and %s", heartbeat, electionTimeout)
	case electionTimeout < 5*heartbeat || electionTimeout > 50*time.Second:
		return fmt.Errorf("etcd needs an election timeout from five heartbeats, %s, to 50s, not %s", 5*heartbeat, electionTimeout)
	}
	return nil
}

func urlOf(c backends.Cluster, address string) string {
	if c.TLS != nil {
		return "https://" + address
	}
	return "http://" + address
}

// tlsFlags make the client and peer ports ask for a certificate. The metrics page is on the client port.
func tlsFlags(files *backends.CredentialFiles) (flags []string) {
	for _, port := range []string{"--", "--peer-"} {
		flags = append(flags, port+"cert-file="+files.Certificate, port+"key-file="+files.Key,
			port+"trusted-ca-file="+files.Authority, port+"client-cert-auth")
	}
	return flags
}

// Command implements backends.Product.
func (p *product) Command(c backends.Cluster, s backends.Server) backends.Command {
	// etcd reads the initial cluster only while it has no data. A joiner must list the members that it joins.
	state, initial := "new", []string{s.Name + "=" + urlOf(c, s.PeerAddress)}
	if s.Joiner {
		state = "existing"
	}
	for _, peer := range c.Servers {
		member := slices.ContainsFunc(c.Members, func(m backends.Member) bool { return m.ID == peer.ID })
		if peer.ID != s.ID && (s.Joiner && member || !s.Joiner && !peer.Joiner) {
			initial = append(initial, peer.Name+"="+urlOf(c, peer.PeerAddress))
		}
	}
	args := []string{
		"--quota-backend-bytes=8589934592", // the most that etcd advises; nothing compacts, so a long run would fill 2 GiB
		"--name=" + s.Name, "--data-dir=" + s.Dir,
		"--listen-client-urls=" + urlOf(c, s.ClientListen), "--advertise-client-urls=" + urlOf(c, s.ClientListen),
		"--listen-peer-urls=" + urlOf(c, s.PeerListen), "--initial-advertise-peer-urls=" + urlOf(c, s.PeerAddress),
		"--initial-cluster=" + strings.Join(initial, ","), "--initial-cluster-state=" + state,
	}
	if s.TLS != nil {
		args = append(args, tlsFlags(s.TLS)...)
	}
	if takes(p.options, "raft.heartbeat") {
		args = append(args, fmt.Sprint("--heartbeat-interval=", c.Heartbeat.Milliseconds()), fmt.Sprint("--election-timeout=", c.ElectionTimeout.Milliseconds()))
	}
	if takes(p.options, "raft.fsync") && !c.Fsync {
		args = append(args, "--unsafe-no-fsync")
	}
	if takes(p.options, "snapshot.every") {
		args = append(args, "--snapshot-count="+strconv.FormatUint(c.SnapshotEvery, 10))
	}
	command := backends.Command{Program: cmp.Or(p.options[optBinary], "etcd"), Args: append(args, userFlags(p.options)...)}
	if runtime.GOARCH == "arm64" { // before 3.5, etcd starts there only when told to
		command.Env = []string{"ETCD_UNSUPPORTED_ARCH=arm64"}
	}
	return command
}
