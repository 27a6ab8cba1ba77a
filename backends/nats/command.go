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

// Command implements backends.Product. JetStream is turned on by flags, which leaves its block to the user.
func (p *product) Command(c backends.Cluster, s backends.Server) backends.Command {
	var config strings.Builder
	fmt.Fprintf(&config, "server_name: %q\nlisten: %q\nhttp: %q\n", s.Name, s.ClientListen, s.AdminListen)
	// Only the system account may remove a server. The load needs no login.
	fmt.Fprintf(&config, "accounts { $SYS { users: [{user: %q, password: %q}] } }\n", systemUser, c.Token)
	var routes []string
	for _, m := range c.Members {
		if m.ID != s.ID {
			routes = append(routes, strconv.Quote("nats://"+m.Address))
		}
	}
	if len(routes) > 0 {
		fmt.Fprintf(&config, "cluster {\n  name: raftbench\n  listen: %q\n  advertise: %q\n  routes: [%s]\n}\n",
			s.PeerListen, s.PeerAddress, strings.Join(routes, ", "))
	}
	further := p.options[optConfig]
	if !strings.Contains(strings.ToLower(further), "jetstream") {
		further = bareSync.ReplaceAllString(further, "jetstream { $0 }")
	}
	file := s.Name + ".conf"
	return backends.Command{
		Program: p.options[optBinary],
		Args:    []string{"--config", file, "--jetstream", "--store_dir", s.Dir},
		Files:   map[string]string{file: config.String() + further + "\n"},
	}
}
