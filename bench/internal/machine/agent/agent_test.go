package agent

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/relay"
)

func TestKillAndRestartKeepTheLogAndTheCPUTime(t *testing.T) {
	bothWays(t, func(t *testing.T, a Agent, _ string) {
		ctx := t.Context()
		var total time.Duration
		for range 2 {
			startNode(t, a, "n1")
			if a.Start(ctx, "n1", "node", nil) == nil {
				t.Fatal("a running child was started again")
			}
			used, err := burn.Call(ctx, a.Child("n1"), 45*time.Millisecond)
			must(t, err)
			total += used
			// The child's own figure is a floor, and a counter of 10 ms ticks would fall below it.
			if p := processOf(t, a, "n1"); p.CPU < total-time.Millisecond || p.CPU > total*3/2 || !p.Running {
				t.Errorf("the children used %v, and the agent has %+v", total, p)
			}
			must(t, a.Kill(ctx, "n1"))
			if p := processOf(t, a, "n1"); p.Running || !p.Killed || p.CPU < total || p.RSSPeakBytes < 1<<20 {
				t.Errorf("after %v and a kill: %+v", total, p)
			}
		}
		if _, err := say.Call(ctx, a.Child("n1"), ""); !errors.Is(err, control.ErrGone) {
			t.Errorf("a call to a dead child: %v", err)
		}
		var log strings.Builder
		if err := a.Get(ctx, "n1.log", &log); err != nil || log.String() != "started\nstarted\n" {
			t.Errorf("the log is %q, %v", log.String(), err)
		}
	})
}

func TestADeathByItselfIsToldFromAKill(t *testing.T) {
	bothWays(t, func(t *testing.T, a Agent, _ string) {
		startNode(t, a, "n1")
		if _, err := quit.Call(t.Context(), a.Child("n1"), 3); !errors.Is(err, control.ErrGone) {
			t.Errorf("a call that the child died in: %v", err)
		}
		must(t, a.Kill(t.Context(), "n1"))
		if p, err := a.Wait(t.Context(), "n1"); err != nil || p.Killed || p.Exit != "exit status 3" {
			t.Errorf("got %+v, %v", p, err)
		}

		startNode(t, a, "n1")
		must(t, syscall.Kill(processOf(t, a, "n1").PID, syscall.SIGKILL)) // as for want of memory
		if p, err := a.Wait(t.Context(), "n1"); err != nil || p.Killed || p.Exit != "signal: killed" {
			t.Errorf("got %+v, %v", p, err)
		}
	})
}

func TestAPausedChildBlocksNobody(t *testing.T) {
	bothWays(t, func(t *testing.T, a Agent, dir string) {
		startNode(t, a, "n1")
		must(t, a.Pause(t.Context(), "n1"))
		p := processOf(t, a, "n1")
		if group, err := syscall.Getpgid(p.PID); !p.Stopped || group != p.PID {
			t.Errorf("%+v is in process group %d, %v", p, group, err)
		}
		for range 3 { // more than the stream's buffer holds
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			_, err := say.Call(ctx, a.Child("n1"), strings.Repeat("x", 200_000))
			if cancel(); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
		}
		must(t, a.Resume(t.Context(), "n1"))
		_, err := say.Call(t.Context(), a.Child("n1"), "awake")
		must(t, err)

		must(t, a.Pause(t.Context(), "n1"))
		must(t, a.End(t.Context()))
		if _, err := os.Stat(dir); !dead(p.PID) || !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("End left the child or its folder: %v", err)
		}
	})
}

func TestAChildOutlivesTheThreadThatAskedForIt(t *testing.T) {
	l, err := NewLocal("here", loopback, t.TempDir(), nil)
	must(t, err)
	defer l.Close()
	_, err = l.Begin(t.Context())
	must(t, err)
	for _, name := range []string{"n1", "n2"} { // the first might be on the main thread, which never ends
		started := make(chan error)
		go func() {
			runtime.LockOSThread() // and so the thread ends with this goroutine
			started <- l.Start(t.Context(), name, "node", nil)
		}()
		must(t, <-started)
		_, err = burn.Call(t.Context(), l.Child(name), 20*time.Millisecond)
		must(t, err)
	}
}

func TestAReservedPortRefusesAndStaysOurs(t *testing.T) {
	bothWays(t, func(t *testing.T, a Agent, _ string) {
		addresses, err := a.Reserve(t.Context(), 2)
		if err != nil || len(addresses) != 2 || addresses[0] == addresses[1] {
			t.Fatalf("got %v, %v", addresses, err)
		}
		// Without SO_REUSEADDR, a bind fails wherever the system would not hand the port out by itself.
		stranger := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
			return raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 0) })
		}}
		for range 2 {
			if _, err := net.Dial("tcp", addresses[0]); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("with no listener, a dial gave %v", err)
			}
			if runtime.GOOS == "linux" {
				if _, err := stranger.Listen(t.Context(), "tcp", addresses[0]); !errors.Is(err, syscall.EADDRINUSE) {
					t.Errorf("the port is not held: %v", err)
				}
			}
			startNode(t, a, "n1")
			_, err = listen.Call(t.Context(), a.Child("n1"), addresses[0])
			must(t, err)
			must(t, a.Kill(t.Context(), "n1"))
		}
	})
}

func TestRelayRulesAndCounters(t *testing.T) {
	bothWays(t, func(t *testing.T, a Agent, _ string) {
		ctx := t.Context()
		upstream, err := a.Echo(ctx)
		must(t, err)
		address, err := a.Relay(ctx, Route{To: 4, Upstream: upstream})
		must(t, err)
		must(t, a.Shape(ctx, []relay.Rule{{From: 4, To: relay.ClientsIn(0), Delay: 3 * time.Millisecond}}))
		if took, err := a.RoundTrip(ctx, address); err != nil || took < 3*time.Millisecond {
			t.Errorf("a round trip took %v, %v", took, err)
		}
		if links, err := a.Links(ctx); err != nil || len(links) != 2 || links[0].From != 4 || links[0].Delayed == 0 || links[1].Delayed != 0 {
			t.Errorf("got %+v, %v", links, err)
		}
		if _, err := a.Relay(ctx, Route{To: 4, Upstream: upstream, Backend: "mute"}); err == nil {
			t.Error("a relay was opened for a backend that cannot name callers")
		}
	})
}

func TestFiles(t *testing.T) {
	bothWays(t, func(t *testing.T, a Agent, _ string) {
		for _, size := range []int{chunkSize + 7, chunkSize, 0} {
			data := make([]byte, size)
			_, _ = rand.NewChaCha8([32]byte{}).Read(data)
			must(t, a.Put(t.Context(), "trace", bytes.NewReader(data)))
			var got bytes.Buffer
			if err := a.Get(t.Context(), "trace", &got); err != nil || !bytes.Equal(got.Bytes(), data) {
				t.Errorf("%d bytes came back as %d, or changed: %v", size, got.Len(), err)
			}
		}
		if err := a.Get(t.Context(), "absent", io.Discard); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a missing file gave %v", err)
		}
		if a.Put(t.Context(), "../outside", strings.NewReader("x")) == nil {
			t.Error("a file was written outside the scratch folder")
		}
	})
}
