package cluster

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/raftbench/raftbench/bench/internal/machine/agent"
	"github.com/raftbench/raftbench/bench/internal/suite"
	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// identHost names each ident port that it opens, and keeps the route of its last relay.
type identHost struct {
	agent.Agent
	name   string
	opened int
	route  agent.Route
}

func (h *identHost) Reserve(context.Context, int) ([]string, error) { return []string{"port"}, nil }

func (h *identHost) Ident(context.Context) (string, error) {
	h.opened++
	return fmt.Sprint(h.name, h.opened), nil
}

func (h *identHost) Relay(_ context.Context, route agent.Route) (string, error) {
	h.route = route
	return "relay", nil
}

func TestARelayThatGoesByOwnerAsksEveryOtherHostAtOnePort(t *testing.T) {
	c, agents := New(suite.Trial{}, nil), []*identHost{{name: "a"}, {name: "b"}, {name: "c"}}
	c.Needs = []system.Feature{system.LinkFaults}
	for _, a := range agents {
		c.Hosts = append(c.Hosts, &system.Host{Agent: a})
	}
	for i, want := range [][]string{{"b1", "c1"}, {"a1", "c1"}, {"a1", "b1"}} {
		n := &Node{cluster: c}
		n.Host = c.Hosts[i]
		if _, _, err := n.PeerPort(t.Context(), agent.Route{ByOwner: true}); err != nil || !slices.Equal(agents[i].route.Idents, want) {
			t.Errorf("host %s asks %v, want %v: %v", agents[i].name, agents[i].route.Idents, want, err)
		}
	}
}
