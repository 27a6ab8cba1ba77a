package suite

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestClientsMayBeInSeveralRegions(t *testing.T) {
	inFolder(t)
	const placed = "--backend custom --set regions.nodes=us-east-1 --set regions.clients=US-East-1,eu-west-1,eu-west-1"
	s := mustLoad(t, placed)
	if err := os.WriteFile("stored.yaml", s.YAML(), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, got := range []Trial{s.Trials[0], mustLoad(t, "stored.yaml").Trials[0]} {
		if !slices.Equal(got.Regions.Clients, []string{"us-east-1", "eu-west-1", "eu-west-1"}) ||
			got.Work["regions.clients"] != "us-east-1,eu-west-1,eu-west-1" || got.Regions.RoundTrip["eu-west-1"]["us-east-1"] == 0 {
			t.Errorf("%+v, %v", got.Regions, got.Work)
		}
	}
	for words, want := range map[string]string{
		placed + " --clients 2":     "3 regions need a client and a connection each",
		placed + " --connections 2": "3 regions need a client and a connection each",
		placed + ",eu-wets-1":       `did you mean "eu-west-1"`,
	} {
		if _, err := load(words); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", words, err)
		}
	}
}

func TestFewerKeysThanGroupsAreRefused(t *testing.T) {
	inFolder(t)
	if _, err := load("--workload ycsb-a --groups 1,1024"); err == nil || !strings.Contains(err.Error(), "1024 groups need a key each") {
		t.Error(err)
	}
}

func TestARunWhoseSummaryCouldNotBeReadIsRefused(t *testing.T) {
	inFolder(t)
	if _, err := load("--backend custom --groups 4096 --repeat 245"); err == nil || !strings.Contains(err.Error(), "split the run") {
		t.Error(err)
	}
}
