package dragonboat

import (
	"errors"
	"log/slog"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// Nothing is proposed, so the groups need no state machine. On a starved machine they may not get to quiesce, and then
// fail over as usual.
func TestQuiescedGroupsFailOver(t *testing.T) {
	t.Parallel()
	const groups, election = 8, 100 * time.Millisecond
	var members []backends.Member
	for id := range backends.NodeID(3) {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		members = append(members, backends.Member{ID: id + 1, Address: l.Addr().String()})
		l.Close()
	}
	hosts := map[backends.NodeID]backends.Host{}
	for _, m := range members {
		cfg := backends.HostConfig{Config: testConfig()}
		cfg.ID, cfg.Dir, cfg.Listen, cfg.Address, cfg.Members = m.ID, t.TempDir(), m.Address, m.Address, members
		cfg.Heartbeat, cfg.ElectionTimeout, cfg.Log = election/10, election, slog.New(slog.DiscardHandler)
		cfg.Failed = func(err error) { t.Error(err) }
		cfg.Options["quiesce"], cfg.Options["shards"] = "true", "2"
		for range groups {
			cfg.Groups = append(cfg.Groups, backends.GroupConfig{LeaderChanged: func(backends.NodeID, uint64) {}})
		}
		h, err := openGroups(cfg)
		if errors.Is(err, syscall.EADDRINUSE) {
			t.Skip("another test took the port")
		} else if err != nil {
			t.Fatal(err)
		}
		defer h.Close()
		hosts[m.ID] = h
	}
	awaitLeader := func(group int) backends.NodeID {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(election / 10) {
			for id, h := range hosts {
				if h.Group(group).Status().Leader == id {
					return id
				}
			}
		}
		t.Fatalf("group %d has no leader", group+1)
		return 0
	}
	awaitLeader(0)
	time.Sleep(30 * election) // the library quiesces a group after 20
	led, busiest := map[backends.NodeID]int{}, backends.NodeID(0)
	for g := range groups {
		id := awaitLeader(g)
		if led[id]++; led[id] > led[busiest] {
			busiest = id
		}
	}
	hosts[busiest].Close()
	delete(hosts, busiest)
	for g := range groups {
		awaitLeader(g)
	}
}
