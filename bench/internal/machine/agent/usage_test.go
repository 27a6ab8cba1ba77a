package agent

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func TestTrafficIsCountedForEachChildAcrossRestarts(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells what a process sent")
	}
	bothWays(t, func(t *testing.T, a Agent, _ string) {
		sink, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer sink.Close()
		startNode(t, a, "quiet")
		for round := uint64(1); round <= 2; round++ {
			startNode(t, a, "loud")
			_, err := send.Call(t.Context(), a.Child("loud"), sink.Addr().String())
			must(t, err)
			conn, err := sink.Accept()
			must(t, err)
			defer conn.Close()
			_, err = io.ReadFull(conn, make([]byte, 1000))
			must(t, err)
			traffic, err := a.Traffic(t.Context())
			if must(t, err); traffic.SentBytes["loud"] != 1000*round || traffic.SentBytes["quiet"] != 0 {
				t.Fatalf("round %d: %+v", round, traffic)
			}
			must(t, a.Kill(t.Context(), "loud"))
		}
	})
}

func TestReleasedPortsAndDiscardedDataAreGone(t *testing.T) {
	bothWays(t, func(t *testing.T, a Agent, dir string) {
		port, err := a.Relay(t.Context(), Route{To: 1, Upstream: "127.0.0.1:1"})
		must(t, err)
		must(t, a.Release(t.Context(), []string{port}))
		if conn, err := net.Dial("tcp", port); err == nil {
			conn.Close()
			t.Error("the relay still listens")
		}
		must(t, os.MkdirAll(filepath.Join(dir, "node-1", "log"), 0o755))
		must(t, a.Discard(t.Context(), "node-1"))
		if _, err := os.Stat(filepath.Join(dir, "node-1")); err == nil {
			t.Error("the data is still there")
		}
		if a.Discard(t.Context(), "..") == nil {
			t.Error("a folder outside the trial's was deleted")
		}
	})
}
