package leadership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/raftbench/raftbench/backends"
)

func TestOnlyAChangeOfLeaderIsReportedAndEndsTheOldState(t *testing.T) {
	var calls []string
	lifetime, stop := context.WithCancel(t.Context())
	tr := New(lifetime, backends.Config{ID: 1, LeaderChanged: func(id backends.NodeID, term uint64) { calls = append(calls, fmt.Sprint(id, term)) }})
	reset := func() { calls = append(calls, "reset") }
	tr.Set(0, 1, reset)
	tr.Set(1, 2, reset)
	first, err := tr.Leading()
	if tr.Set(1, 2, reset); err != nil || first.Err() != nil {
		t.Fatalf("the leader does not lead: %v", err)
	}
	tr.Set(1, 3, reset)
	tr.Set(0, 0, reset)
	if want := []string{"reset", "1 2", "reset", "1 3", "reset", "0 3"}; !slices.Equal(calls, want) || first.Err() == nil {
		t.Errorf("the calls were %q, want %q; the first term ended with %v", calls, want, first.Err())
	}
	if _, err := tr.Leading(); !errors.Is(err, backends.ErrNotLeader) {
		t.Errorf("a follower: %v", err)
	}
	tr.Set(1, 4, reset)
	stop()
	if _, err := tr.Leading(); !errors.Is(err, backends.ErrClosed) {
		t.Errorf("a closed leader: %v", err)
	}
}

func TestATransferIsRepeatedUntilSomeoneElseLeads(t *testing.T) {
	members := []backends.Member{{ID: 1}, {ID: 2}, {ID: 3}, {ID: 4, Learner: true}}
	for _, c := range []struct {
		to, winner backends.NodeID
		requests   int
	}{{2, 2, 3}, {2, 3, 3}, {4, 2, 0}} {
		synctest.Test(t, func(t *testing.T) {
			tr := New(t.Context(), backends.Config{ID: 1, ElectionTimeout: time.Second, LeaderChanged: func(backends.NodeID, uint64) {}})
			tr.Set(1, 1, func() {})
			requests := 0
			err := tr.Transfer(t.Context(), c.to, members, func(backends.Member) error {
				if requests++; requests == 3 {
					tr.Set(c.winner, 2, func() {})
				}
				return nil
			})
			if (err == nil) != (c.to == c.winner) || requests != c.requests {
				t.Errorf("%+v: %d requests, and %v", c, requests, err)
			}
		})
	}
}
