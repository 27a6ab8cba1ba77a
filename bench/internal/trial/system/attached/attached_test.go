package attached_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/trial/runner"
	"github.com/raftbench/raftbench/bench/internal/trial/system/systemtest"
	"github.com/raftbench/raftbench/results"
)

// service runs in the generator's process. It takes every request, costs 40 bytes a trial of a budget of 100, and
// changes its leader just before it is closed.
type service struct{ spent int64 }

var factory = backends.Factory{Name: "service", Connect: func(_ context.Context, _ backends.Options, d backends.Demand) (backends.System, error) {
	if d.Spent.Of("ours")+40 > 100 {
		return nil, errors.New("over the budget")
	}
	return &service{d.Spent.Of("ours") + 40}, nil
}}

func (*service) Describe() (backends.Description, int) {
	return backends.Description{Version: "1.0"}, 3
}
func (*service) Halt() <-chan error                      { return nil }
func (*service) Close(context.Context) ([]string, error) { return nil, nil }
func (s *service) Spent() (string, int64)                { return "ours", s.spent }

func (*service) Dial(deliver func([]backends.Reply)) (backends.Target, error) {
	return backends.NewClientTarget(client{}, deliver), nil
}

func (*service) Leaders() []backends.LeaderChange {
	return []backends.LeaderChange{{At: time.Now().Add(-time.Hour), Leader: 1, Name: "a:1"}, {At: time.Now(), Leader: 2, Name: "b:1"}}
}

type client struct{ backends.Client }

func (client) Close() error { return nil }

func (client) Do(_ context.Context, call *backends.Call) (backends.Reply, error) {
	return backends.Reply{}, call.Attempt([]string{"a:1", "b:1"}[call.ID%2])
}

func TestMain(m *testing.M) { systemtest.Main(m, factory) }

func open(t *testing.T, flags string) *runner.Runner {
	suite := systemtest.Suite(t, "--backend service --check=false --rate 100 --duration 200ms "+flags, factory)
	r, err := runner.Open(t.Context(), runner.Config{Suite: suite, Dir: filepath.Join(t.TempDir(), "out"), Factories: []backends.Factory{factory}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	return r
}

func TestTrialsShowLeadersAndEndpointsAndShareOneBudget(t *testing.T) {
	t.Parallel()
	r := open(t, "--repeat 3")
	for _, trial := range r.Suite.Trials[:2] {
		result, err := r.Run(t.Context(), trial)
		if err != nil || result.Status != results.OK || result.Nodes != 3 || *result.Elections != 1 || result.ByEndpoint["b:1"].Ops.OK != 10 {
			t.Fatalf("%+v, %v", result, err)
		}
		timeline, err := results.ReadTimeline(filepath.Join(r.Dir, result.Dir))
		if err != nil || !slices.ContainsFunc(timeline.Events, func(e results.Event) bool { return e.Text == "node 2 (b:1) leads" }) {
			t.Errorf("%+v, %v", timeline, err)
		}
	}
	if _, err := r.Run(t.Context(), r.Suite.Trials[2]); err == nil || !strings.Contains(err.Error(), "over the budget") {
		t.Errorf("the third trial: %v", err)
	}
}

func TestTheUsersCommandsAreAFault(t *testing.T) {
	t.Parallel()
	for fault, want := range map[string]struct {
		tookEffect, healed, failed bool
		says                       string
	}{
		"run=echo+broken,heal=touch+MARK,for=50ms": {true, true, false, `echo ended with exit status 0 and said "broken"`},
		"run=true,heal=touch+MARK":                 {true, true, false, "touch ended with exit status 0"},
		"run=false,heal=touch+MARK":                {false, true, false, "false ended with exit status 1"},
		"run=true,heal=false,for=50ms":             {true, false, true, "may not have healed"},
		"run=touch+MARK,heal=no-such-program":      {false, false, true, "no-such-program"},
	} {
		mark := filepath.Join(t.TempDir(), "mark")
		r := open(t, "--fault do=command,at=0s,"+strings.ReplaceAll(fault, "MARK", mark))
		result, _ := r.Run(t.Context(), r.Suite.Trials[0])
		_, err := os.Stat(mark)
		said := fmt.Sprint(result.Reason, result.Faults[0].Evidence)
		if result.Faults[0].TookEffect != want.tookEffect || (err == nil) != want.healed || (result.Status == results.Failed) != want.failed || !strings.Contains(said, want.says) {
			t.Errorf("%s: %s, %s; the mark: %v", fault, result.Status, said, err)
		}
	}
}
