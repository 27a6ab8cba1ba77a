package membership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
)

// paper is a cluster that notes what it is asked to do. Learners are written in brackets.
type paper struct {
	leader   backends.NodeID
	stuck    bool // new nodes apply nothing
	refusals int
	steps    []string
}

func (p *paper) Leader(context.Context) (backends.NodeID, error) { return p.leader, nil }

func (p *paper) Applied(_ context.Context, id backends.NodeID) (uint64, error) {
	if p.stuck && id > 3 {
		return 0, nil
	}
	return 100, nil
}

func (p *paper) Reconfigure(_ context.Context, leader backends.NodeID, to []backends.Member) error {
	if p.refusals--; p.refusals >= 0 || leader != p.leader {
		return errors.New("refused")
	}
	var step strings.Builder
	for _, m := range to {
		fmt.Fprintf(&step, map[bool]string{false: "%d", true: "(%d)"}[m.Learner], m.ID)
	}
	p.steps = append(p.steps, step.String())
	return nil
}

func (p *paper) Transfer(_ context.Context, _, to backends.NodeID) error {
	p.leader, p.steps = to, append(p.steps, fmt.Sprint("lead:", to))
	return nil
}

func plan(c *paper, joint bool, add int, remove ...backends.NodeID) *Plan {
	p := &Plan{Cluster: c, Capabilities: backends.Capabilities{JointConsensus: joint, Transfer: true}, ElectionTimeout: time.Hour,
		Timeout: time.Minute, Members: []backends.Member{{ID: 1}, {ID: 2}, {ID: 3}}, Remove: remove}
	for i := range add {
		p.Add = append(p.Add, backends.Member{ID: backends.NodeID(4 + i)})
	}
	return p
}

func TestANewServerJoinsWithoutAVoteAndGetsOneOnceItHasCaughtUp(t *testing.T) {
	for _, c := range []struct {
		joint  bool
		add    int
		remove []backends.NodeID
		want   string
	}{
		{true, 2, nil, "123(4)(5) 12345"},
		{false, 2, nil, "123(4) 123(4)(5) 1234(5) 12345"},
		{true, 1, []backends.NodeID{1}, "123(4) lead:2 234"},
		{false, 1, []backends.NodeID{1}, "123(4) 1234 lead:2 234"},
		{true, 1, []backends.NodeID{1, 2, 3}, "123(4) 4"},
		{false, 1, []backends.NodeID{1, 2, 3}, "123(4) 1234 lead:4 234 34 4"},
	} {
		cluster := &paper{leader: 1, refusals: 2}
		_, err := Run(t.Context(), plan(cluster, c.joint, c.add, c.remove...))
		if got := strings.Join(cluster.steps, " "); err != nil || got != c.want {
			t.Errorf("%+v: %s, %v", c, got, err)
		}
	}
}

func TestAChangeWhoseServerNeverCatchesUpIsGivenUp(t *testing.T) {
	cluster := &paper{leader: 1, stuck: true}
	p := plan(cluster, true, 1, 2)
	before := p.Members
	p.Timeout = 30 * time.Millisecond
	_, err := Run(t.Context(), p)
	if err == nil || strings.Join(cluster.steps, " ") != "123(4) 123" || !slices.Equal(p.Members, before) {
		t.Errorf("steps %v, members %v, error %v", cluster.steps, p.Members, err)
	}
}

// groups returns that many groups, all led by node 1, which each replace it.
func groups(count int) (clusters []*paper, plans []*Plan) {
	for range count {
		c := &paper{leader: 1, refusals: 1}
		clusters, plans = append(clusters, c), append(plans, plan(c, true, 1, 1))
	}
	return clusters, plans
}

func TestEveryGroupChangesAndTheLeaversGroupsAreDealtOut(t *testing.T) {
	clusters, plans := groups(100)
	phases, err := Run(t.Context(), plans...)
	ways := map[string]int{}
	for _, c := range clusters {
		ways[strings.Join(c.steps, " ")]++
	}
	if err != nil || len(phases) != 4 || ways["123(4) lead:2 234"] != 50 || ways["123(4) lead:3 234"] != 50 {
		t.Errorf("%v in %+v: %v", ways, phases, err)
	}
}

func TestAGroupThatDoesNotCatchUpUndoesTheChangeInAll(t *testing.T) {
	clusters, plans := groups(100)
	clusters[40].stuck, clusters[40].refusals, plans[40].Timeout = true, 0, 30*time.Millisecond
	if _, err := Run(t.Context(), plans...); err == nil || !strings.Contains(err.Error(), "group 41: catch-up") {
		t.Errorf("the error is %v", err)
	}
	for i, c := range clusters {
		if got := strings.Join(c.steps, " "); got != "123(4) 123" && (got != "" || i <= 40-atOnce) || len(plans[i].Members) != 3 {
			t.Errorf("group %d: %s, members %v", i+1, got, plans[i].Members)
		}
	}
}
