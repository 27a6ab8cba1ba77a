package main

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// startPrometheus starts a server that scrapes the target, and returns a function that gives a query's value, or "".
func startPrometheus(t *testing.T, target string) func(query string) string {
	program, err := exec.LookPath("prometheus")
	if err != nil {
		t.Skip("prometheus is not on PATH")
	}
	dir, address := t.TempDir(), freeAddress(t)
	config := fmt.Sprintf("scrape_configs: [{job_name: raftbench, scrape_interval: 500ms, static_configs: [{targets: [%q]}]}]", target)
	if err := os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	server := exec.CommandContext(t.Context(), program, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+address)
	server.Dir = dir
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // the context has killed it
	return func(query string) string {
		reply, err := http.Get("http://" + address + "/api/v1/query?query=" + url.QueryEscape(query))
		if err != nil {
			return ""
		}
		defer reply.Body.Close()
		var answer struct {
			Data struct{ Result []struct{ Value [2]any } }
		}
		if json.NewDecoder(reply.Body).Decode(&answer) != nil || len(answer.Data.Result) != 1 {
			return ""
		}
		return fmt.Sprint(answer.Data.Result[0].Value[1])
	}
}

func TestPrometheusCountsTheOperationsOfTheResult(t *testing.T) {
	t.Parallel()
	target := freeAddress(t)
	query := startPrometheus(t, target)
	r := prepare(t, "--backend custom --rate 200 --duration 2s --repeat 2 --fault do=delay,delay=1ms,at=0s --metrics "+target)
	r.await("Prometheus to try its target", func() bool { return query("up") != "" })
	var ok int64
	for _, trial := range r.begin().finish(0) {
		ok += trial.Ops.OK
	}
	r.await("Prometheus to store its last scrape", func() bool { return query("up") == "0" })
	for expression, want := range map[string]string{
		`max_over_time(raftbench_operations_total{outcome="ok"}[1h])`:        fmt.Sprint(ok),
		`sum(max_over_time(raftbench_operations_total[1h]))`:                 "800",
		`max_over_time(raftbench_operation_duration_seconds_count[1h])`:      "800",
		`max_over_time(raftbench_faults_active{kind="delay"}[1h])`:           "1",
		`max_over_time(raftbench_leader[1h]) > bool 0`:                       "1",
		`count(max_over_time(raftbench_node_resident_memory_bytes[1h]) > 0)`: "3",
	} {
		if got := query(expression); got != want {
			t.Errorf("%s is %q, want %s\n%s", expression, got, want, &r.output)
		}
	}
}
