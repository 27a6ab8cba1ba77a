package placement

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/internal/authority/authoritytest"
	"github.com/raftbench/raftbench/results"
)

// testStrangers calls at every port that a trial with default settings has open, as listed by ports. The products
// take part if their servers are at the paths in RAFTBENCH_ETCD and RAFTBENCH_NATS on every host.
func (s site) testStrangers(t *testing.T, ports func() []string) {
	for backend := range strings.SplitSeq(cmp.Or(os.Getenv("RAFTBENCH_TEST_BACKENDS"), libraries), ",") {
		// A node has Raft, audit and client ports, and a relay before the first two. Each host has an ident port.
		t.Run(backend, func(t *testing.T) { s.refusesStrangers(t, ports, 3*3+3, 3*2, "--backend", backend, "--timeout", "60s") })
	}
	for _, product := range []string{"etcd", "nats"} {
		t.Run(product, func(t *testing.T) {
			server := os.Getenv("RAFTBENCH_" + strings.ToUpper(product))
			if server == "" {
				t.Skip("no server is named")
			}
			s.refusesStrangers(t, ports, 3*2+3, 3, "--backend", product, "--option", product+".binary="+server)
		})
	}
}

func (s site) refusesStrangers(t *testing.T, ports func() []string, guarded, relays int, flags ...string) {
	// The trial cannot end, and give up its ports, while this script runs.
	hold := filepath.Join(t.TempDir(), "hold")
	must(t, os.WriteFile(hold, []byte("#!/bin/sh\n: >\"$0.on\"\nwhile [ -e \"$0.on\" ]; do sleep 0.05; done\n"), 0o755))
	r := s.start(t, slices.Concat([]string{"run", "--workload", "mixed", "--keys", "100", "--rate", "200", "--duration", "3s", "--warmup", "0s",
		"--fault", "do=command,at=0s,run=" + hold, "--fault", "do=delay,target=3,delay=1ms,at=0s"}, flags)...)
	r.await(t, "the load runs", func() bool {
		_, err := os.Stat(hold + ".on")
		return err == nil
	})
	began, answers := time.Now(), map[authoritytest.Answer][]string{}
	for _, address := range ports() {
		answer := authoritytest.CallAsStrangers(t, address)
		answers[answer] = append(answers[answer], address)
	}
	took := time.Since(began)
	must(t, os.Remove(hold+".on"))
	if len(answers) != 2 || len(answers[authoritytest.Refused]) != guarded || len(answers[authoritytest.HungUp]) != relays {
		t.Errorf("want %d ports that refuse and %d relays that hang up, got %q", guarded, relays, answers)
	}
	<-r.ended
	trial := r.summary(t).Trials[0] // a busy machine may make a fault late, and so the trial undecided
	if !trial.TLS || trial.Status == results.Failed || !strings.Contains(outcome(trial), "linearizable yes, lost 0, converged true") {
		t.Fatalf("TLS %t; %s; %s", trial.TLS, outcome(trial), trial.Reason)
	}
	if !trial.WholeProduct && trial.Ops.OK != trial.Ops.Intended { // a product's client loses requests in any election
		t.Errorf("%+v", *trial.Ops)
	}
	t.Logf("%d ports refused and %d relays hung up, in %s; %s; %+v; %d elections", guarded, relays, took.Round(time.Millisecond),
		outcome(trial), *trial.Ops, *trial.Elections)
}
