package dragonboat

import (
	"encoding/binary"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	pb "github.com/lni/dragonboat/v3/raftpb"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/backendtest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	backendtest.Run(t, Factory(), backendtest.WithOptions(backends.Options{"memtable": "1048576"}))
}

func TestContractWithNoBacklogAndCompression(t *testing.T) {
	t.Parallel()
	options := backends.Options{"backlog": "0", "compress_entries": "true"}
	backendtest.Run(t, Factory(), backendtest.WithOptions(options), backendtest.Only("commit"))
}

func testConfig() backends.Config {
	return backends.Config{
		ID: 1, Fsync: true, Heartbeat: 50 * time.Millisecond, ElectionTimeout: 500 * time.Millisecond,
		Options: Factory().Defaults(),
	}
}

func TestTicksGiveTheExactTimeouts(t *testing.T) {
	for _, ms := range [][2]time.Duration{{50, 500}, {15, 150}, {7, 100}, {1, 12}, {100, 1005}} {
		for _, groups := range []int{1, 256} {
			cfg := testConfig()
			cfg.Heartbeat, cfg.ElectionTimeout = ms[0]*time.Millisecond, ms[1]*time.Millisecond
			host, raft, err := configure(cfg, sizesFor(cfg.Options, groups, 2))
			heartbeat, election := host.RTTMillisecond*raft.HeartbeatRTT, host.RTTMillisecond*raft.ElectionRTT
			if err != nil || heartbeat != uint64(ms[0]) || election != uint64(ms[1]) {
				t.Errorf("%d and %d ms became %d and %d ms, with error %v", ms[0], ms[1], heartbeat, election, err)
			}
		}
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for name, value := range map[string]string{"memtable": "100", "memtables": "1", "tick_ms": "60001", "shards": "65"} {
		cfg := testConfig()
		cfg.Options[name] = value
		if _, err := open(cfg); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s=%s: got %v", name, value, err)
		}
	}
}

func TestASettingsFileIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	const name = "dragonboat-soft-settings.json"
	if err := os.WriteFile(name, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := open(testConfig()); err == nil || !strings.Contains(err.Error(), name) {
		t.Errorf("got %v", err)
	}
}

func TestCallerNeedsOnlyTheStartOfAFrame(t *testing.T) {
	const from = 300
	big := make([]byte, 1<<20)
	for method, payload := range map[uint16]interface{ Marshal() ([]byte, error) }{
		methodBatch: &pb.MessageBatch{Requests: []pb.Message{{Type: pb.Replicate, To: 2, From: from, Entries: []pb.Entry{{Cmd: big}}}}},
		methodChunk: &pb.Chunk{ClusterId: backends.MaxGroups, NodeId: 2, From: from, Data: big},
	} {
		body, err := payload.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		frame := make([]byte, payloadStart)
		binary.BigEndian.PutUint16(frame, frameMagic)
		binary.BigEndian.PutUint16(frame[2:], method)
		frame = append(frame, body...)
		for n := range 65 {
			if id, ok := caller(frame[:n]); ok && id != from || !ok && n == 64 {
				t.Errorf("method %d, %d bytes: got %d, %v", method, n, id, ok)
			}
		}
	}
	if id, ok := caller([]byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")); id != 0 || !ok {
		t.Errorf("a foreign protocol: got %d, %v", id, ok)
	}
}

func TestOnlySingleStepsAreTaken(t *testing.T) {
	one, two, three := backends.Member{ID: 1}, backends.Member{ID: 2}, backends.Member{ID: 3}
	for name, to := range map[string][]backends.Member{
		"a swap":     {one, three},
		"a demotion": {one, {ID: 2, Learner: true}},
		"a move":     {one, {ID: 2, Address: "elsewhere:1"}},
	} {
		if s, err := stepBetween([]backends.Member{one, two}, to); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%s: got %+v, %v", name, s, err)
		}
	}
}

// Put off, the rewrite comes once in millions of writes, where no trial and no probe would meet it.
func TestOneGroupRewritesItsLogAtEachSnapshot(t *testing.T) {
	cfg := testConfig()
	for groups, want := range map[int]bool{1: true, 16: false} {
		if _, raft, err := configure(cfg, sizesFor(cfg.Options, groups, 2)); err != nil || raft.DisableAutoCompactions == want {
			t.Errorf("%d groups: disabled is %t, %v", groups, raft.DisableAutoCompactions, err)
		}
	}
}
