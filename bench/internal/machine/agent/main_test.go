package agent

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/raftbench/raftbench/bench/internal/machine/control"
)

var loopback = netip.MustParseAddr("127.0.0.1")

// The test child's methods.
var (
	say    = control.Method[string, string]{Name: "say"}
	burn   = control.Method[time.Duration, time.Duration]{Name: "burn"}
	listen = control.Method[string, none]{Name: "listen"}
	send   = control.Method[string, none]{Name: "send"}
	quit   = control.Method[int, none]{Name: "quit"}
)

// TestMain lets the test binary stand in for `raftbench agent` and `raftbench child`.
func TestMain(m *testing.M) {
	var err error
	switch append(os.Args, "")[1] {
	case "agent":
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		fmt.Print("Welcome to this host!\nno newline")
		err = Serve(context.Background(), os.Stdin, os.Stdout, nil)
	case "child":
		if os.Args[2] == JanitorRole {
			err = RunJanitor()
		} else {
			err = testChild().ServeParent(context.Background())
		}
	case "dial": // a server that says its process id to a peer, and then stays
		var conn net.Conn
		if conn, err = net.Dial("tcp", os.Args[2]); err == nil {
			fmt.Fprintln(conn, os.Getpid(), os.Getenv("GIVEN")+os.Getenv("INHERITED"))
			time.Sleep(time.Hour)
			conn.Close()
		}
	default:
		m.Run()
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	syscall.Exit(0) // os.Exit would wait a second under the race detector
}

func testChild() *control.Server {
	s := control.NewServer()
	control.Handle(s, say, func(_ context.Context, text string) (string, error) {
		fmt.Printf("%.20s\n", text)
		return os.Args[2] + os.Getenv("EXTRA"), nil
	})
	control.Handle(s, burn, func(_ context.Context, least time.Duration) (time.Duration, error) {
		for {
			var usage syscall.Rusage
			err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
			if used := time.Duration(usage.Utime.Nano() + usage.Stime.Nano()); used >= least || err != nil {
				return used, err
			}
		}
	})
	var listener net.Listener
	control.Handle(s, listen, func(_ context.Context, address string) (_ none, err error) {
		listener, err = net.Listen("tcp", address)
		runtime.KeepAlive(listener)
		return none{}, err
	})
	var sender net.Conn
	control.Handle(s, send, func(_ context.Context, address string) (_ none, err error) {
		if sender, err = net.Dial("tcp", address); err == nil {
			_, err = sender.Write(make([]byte, 1000))
		}
		return none{}, err
	})
	control.Handle(s, quit, func(_ context.Context, code int) (none, error) {
		os.Exit(code)
		return none{}, nil
	})
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

// oddDir would be taken apart by a shell.
func oddDir(t *testing.T) string { return filepath.Join(t.TempDir(), "a b;$HOME'") }

func agentCommand(t *testing.T) *exec.Cmd {
	self, err := os.Executable()
	must(t, err)
	return exec.Command(self, "agent")
}

func connectTo(t *testing.T, cmd *exec.Cmd) *Remote {
	r, err := Connect(t.Context(), cmd, Setup{Name: "h7", Address: loopback, DataDir: oddDir(t)}, nil)
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	return r
}

// bothWays runs a test in a fresh trial on a local agent and on a remote one.
func bothWays(t *testing.T, test func(t *testing.T, a Agent, dir string)) {
	run := func(t *testing.T, a Agent) {
		dir, err := a.Begin(t.Context())
		must(t, err)
		test(t, a, dir)
	}
	t.Run("local", func(t *testing.T) {
		l, err := NewLocal("here", loopback, oddDir(t), nil)
		must(t, err)
		defer func() { must(t, l.Close()) }()
		run(t, l)
	})
	t.Run("remote", func(t *testing.T) { run(t, connectTo(t, agentCommand(t))) })
}

// startNode returns once the child answers.
func startNode(t *testing.T, a Agent, name string) {
	t.Helper()
	must(t, a.Start(t.Context(), name, "node", []string{"EXTRA=+env"}))
	if got, err := say.Call(t.Context(), a.Child(name), "started"); err != nil || got != "node+env" {
		t.Fatalf("the child said %q, %v", got, err)
	}
}

func processOf(t *testing.T, a Agent, name string) Process {
	t.Helper()
	all, err := a.Usage(t.Context())
	must(t, err)
	return all.Processes[name]
}

// dead is true of a zombie too, which has no memory: the machine's first process may never reap it.
func dead(pid int) bool { return readLive(pid).rssPeak == 0 }
