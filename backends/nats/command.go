package nats

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/raftbench/raftbench/backends"
)

const systemUser = "raftbench"

// bareSync is the one JetStream setting that people quote without the block around it.
var bareSync = regexp.MustCompile(`(?m)^\s*sync_interval\b[^,;#\n]*`)

// tlsBlock makes a port ask for a certificate. It is empty without TLS.
func tlsBlock(files *backends.CredentialFiles) string {
	if files == nil {
		return ""
	}
	// The default timeout, 2 s, is too short for a handshake over a slow link.
	return fmt.Sprintf("tls { cert_file: %q, key_file: %q, ca_file: %q, verify: true, timeout: 10 }\n", files.Certificate, files.Key, files.Authority)
}

// Command implements backends.Product. JetStream is turned on by flags, which leaves its block to the user.
func (p *product) Command(c backends.Cluster, s backends.Server) backends.Command {
	var config strings.Builder
	fmt.Fprintf(&config, "server_name: %q\nlisten: %q\n%s", s.Name, s.ClientListen, tlsBlock(s.TLS))
	// Only the system account may read a server's status, or remove one. The load needs no login.
	fmt.Fprintf(&config, "accounts { $SYS { users: [{user: %q, password: %q}] } }\n", systemUser, c.Token)
	var routes []string
	for _, m := range c.Members {
		if m.ID != s.ID {
			routes = append(routes, strconv.Quote("nats://"+m.Address))
		}
	}
	if len(routes) > 0 {
		fmt.Fprintf(&config, "cluster {\n  name: raftbench\n  listen: %q\n  advertise: %q\n  routes: [%s]\n%s}\n",
			s.PeerListen, s.PeerAddress, strings.Join(routes, ", "), tlsBlock(s.TLS))
	}
	further := p.options[optConfig]
	if !strings.Contains(strings.ToLower(further), "jetstream") {
		further = bareSync.ReplaceAllString(further, "jetstream { $0 }")
	}
	file := s.Name + ".conf"
	return backends.Command{
		Program: p.options[optBinary],
		Args:    []string{"--config", file, "--jetstream", "--store_dir", s.Dir},
		Secret:  c.Token, Files: map[string]string{file: config.String() + further + "\n"},
	}
}
