package agent

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/raftbench/raftbench/backends"
)

// execWrapped starts, as a node, a script whose child dials the address. It returns that child's process id once the
// connection has arrived at the listener.
func execWrapped(t *testing.T, a Agent, node backends.NodeID, address string, peer net.Listener) (pid int) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux does the agent see the children of a script")
	}
	self, err := os.Executable()
	must(t, err)
	must(t, a.Exec(t.Context(), fmt.Sprint("node-", node), node, backends.Command{
		Program: "/bin/sh", Args: []string{"wrapper", self, address}, Env: []string{"GIVEN=given"},
		Files: map[string]string{"wrapper": "\"$1\" dial \"$2\"\necho ended"},
	}))
	conn, err := peer.Accept()
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	var env string
	if _, err = fmt.Fscanln(conn, &pid, &env); err != nil || env != "given" {
		t.Fatalf("the program's environment gave %q, %v", env, err)
	}
	return pid
}

func listenAsPeer(t *testing.T) net.Listener {
	peer, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { peer.Close() })
	return peer
}

func TestSignalsAndUsageCoverAProgramsChildren(t *testing.T) {
	t.Setenv("INHERITED", "+inherited")
	bothWays(t, func(t *testing.T, a Agent, _ string) {
		peer := listenAsPeer(t)
		pid := execWrapped(t, a, 1, peer.Addr().String(), peer)
		must(t, a.Pause(t.Context(), "node-1"))
		eventually(t, "the script's child is stopped", func() bool { return readLive(pid).stopped })
		if p := processOf(t, a, "node-1"); p.RSSBytes <= readLive(pid).rss {
			t.Errorf("the script and its child hold %d bytes, and the child alone %d", p.RSSBytes, readLive(pid).rss)
		}
		must(t, a.Kill(t.Context(), "node-1"))
		eventually(t, "the script's child is dead", func() bool { return dead(pid) })

		pid = execWrapped(t, a, 1, peer.Addr().String(), peer)
		must(t, a.Terminate(t.Context(), "node-1"))
		if end, err := a.Wait(t.Context(), "node-1"); err != nil || end.Killed || end.Exit != "signal: terminated" {
			t.Errorf("after SIGTERM: %+v, %v", end, err)
		}
		eventually(t, "the script's child is dead", func() bool { return dead(pid) })
		var log bytes.Buffer
		if must(t, a.Get(t.Context(), "node-1.log", &log)); strings.Count(log.String(), "#   echo ended\n") != 2 {
			t.Errorf("the log is:\n%s", &log)
		}
	})
}

func TestAPausedProgramsChildrenDieWithAKilledAgent(t *testing.T) {
	cmd, peer := agentCommand(t), listenAsPeer(t)
	a, err := Connect(t.Context(), cmd, Setup{Name: "h7", Address: loopback, DataDir: oddDir(t)}, nil)
	must(t, err)
	defer a.Close()
	dir, err := a.Begin(t.Context())
	must(t, err)
	pid := execWrapped(t, a, 1, peer.Addr().String(), peer)
	must(t, a.Pause(t.Context(), "node-1"))
	must(t, cmd.Process.Kill())
	eventually(t, "the script's child is dead and its data gone", func() bool {
		_, err := os.Stat(dir)
		return dead(pid) && err != nil
	})
}

func TestARelayLearnsWhichNodeDialledOnAnyMachine(t *testing.T) {
	bothWays(t, func(t *testing.T, here Agent, _ string) {
		there, peer := connectTo(t, agentCommand(t)), listenAsPeer(t)
		_, err := there.Begin(t.Context())
		must(t, err)
		ident, err := there.Ident(t.Context())
		must(t, err)
		port, err := here.Relay(t.Context(), Route{To: 1, Upstream: peer.Addr().String(), ByOwner: true, Idents: []string{ident}})
		must(t, err)
		execWrapped(t, here, 2, port, peer)
		execWrapped(t, there, 3, port, peer)

		stranger, err := net.Dial("tcp", port)
		must(t, err)
		defer stranger.Close()
		if _, err := stranger.Read(make([]byte, 1)); err == nil {
			t.Error("a caller that is no node was let through")
		}
		eventually(t, "the bytes of nodes 2 and 3 are counted", func() bool {
			links, err := here.Links(t.Context())
			must(t, err)
			var from []backends.NodeID
			for _, l := range links {
				if l.To == 1 && l.Delivered > 0 {
					from = append(from, l.From)
				}
			}
			return fmt.Sprint(from) == "[2 3]"
		})
	})
}

func TestTheLogShowsAProgramsFilesWithoutItsSecret(t *testing.T) {
	var log strings.Builder
	scratch := &trial{dir: t.TempDir()}
	must(t, scratch.prepare("node-1", backends.Command{Files: map[string]string{"conf": "password: hunter2"}, Secret: "hunter2"}, &log))
	written, err := os.ReadFile(scratch.dir + "/conf")
	if err != nil || string(written) != "password: hunter2" || !strings.Contains(log.String(), "password: (secret)") {
		t.Errorf("the file is %q (%v), and the log %q", written, err, &log)
	}
}
