package agent

import (
	"errors"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// withChildren starts a running child and a paused one, and returns a test of whether both are gone.
func withChildren(t *testing.T, r *Remote) (dir string, gone func() bool) {
	dir, err := r.Begin(t.Context())
	must(t, err)
	startNode(t, r, "running")
	startNode(t, r, "paused")
	must(t, r.Pause(t.Context(), "paused"))
	running, paused := processOf(t, r, "running").PID, processOf(t, r, "paused").PID
	if dead(running) || dead(paused) {
		t.Fatal("live children look dead")
	}
	return dir, func() bool { return dead(running) && dead(paused) }
}

func expectLost(t *testing.T, err error, reason string) {
	t.Helper()
	if lost, ok := errors.AsType[*LostError](err); !ok || lost.Host != "h7" || !strings.Contains(lost.Reason, reason) {
		t.Errorf("got %v, want h7 lost for %q", err, reason)
	}
}

func TestAKilledAgentTakesItsChildrenAndIsLostByName(t *testing.T) {
	cmd := agentCommand(t)
	r := connectTo(t, cmd)
	_, gone := withChildren(t, r)
	must(t, cmd.Process.Kill())
	_, err := say.Call(t.Context(), r.Child("paused"), "")
	expectLost(t, err, "killed")
	eventually(t, "the children are gone", gone)
}

func TestAClosedStreamEndsEverything(t *testing.T) {
	r := connectTo(t, agentCommand(t))
	dir, gone := withChildren(t, r)
	r.client.Close()
	eventually(t, "the children and their folder are gone", func() bool {
		_, err := os.Stat(dir)
		return gone() && errors.Is(err, fs.ErrNotExist)
	})
}

func TestAnAgentThatHearsNothingEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, controller := io.Pipe()
		defer controller.Close()
		start := time.Now()
		err := Serve(t.Context(), in, io.Discard, nil)
		if took := time.Since(start); err == nil || took <= controllerTimeoutBeats*beat || took > 25*time.Second {
			t.Errorf("after %v on a fake clock: %v", took, err)
		}
	})
}

func TestASilentHostIsLost(t *testing.T) {
	cmd := agentCommand(t)
	link, err := startTransport(cmd)
	must(t, err)
	must(t, link.awaitGreeting())
	must(t, cmd.Process.Signal(syscall.SIGSTOP))
	eventually(t, "the agent is stopped", func() bool { return readLive(cmd.Process.Pid).stopped })
	_, err = newRemote("h7", link, 5*time.Millisecond).Wait(t.Context(), "n1")
	expectLost(t, err, "nothing came from it")
}

func TestWhatCannotConnectSaysWhy(t *testing.T) {
	for script, want := range map[string]string{
		"echo 'Permission denied (publickey).' >&2; exit 255": "Permission denied (publickey).",
		"exit 9":                      "exit status 9",
		"echo " + greeting + "0; cat": "speaks protocol 0",
	} {
		_, err := Connect(t.Context(), exec.Command("sh", "-c", script), Setup{}, nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", script, err)
		}
	}
}

func TestBuildsMustAgree(t *testing.T) {
	ours := build{Backends: []string{"custom"}, Versions: map[string]string{"raft": "v1", "main": "v2"}}
	if err := ours.match(build{Backends: []string{"noop", "custom"}, Versions: map[string]string{"raft": "v1"}}); err != nil {
		t.Error(err)
	}
	for _, theirs := range []build{{Versions: ours.Versions}, {Backends: ours.Backends, Versions: map[string]string{"raft": "v3"}}} {
		if ours.match(theirs) == nil {
			t.Errorf("%+v was accepted", theirs)
		}
	}
}

func TestTheListenAddress(t *testing.T) {
	t.Setenv("SSH_CONNECTION", "192.0.2.1 50000 192.0.2.7 22")
	for setup, want := range map[Setup]string{
		{}: "192.0.2.7",
		{Subnet: netip.MustParsePrefix("127.0.0.0/24")}:    "127.0.0.1",
		{Subnet: netip.MustParsePrefix("198.51.100.0/24")}: "invalid IP",
	} {
		if got, err := setup.listenAddress(); got.String() != want || got.IsValid() != (err == nil) {
			t.Errorf("%+v: got %v, %v", setup, got, err)
		}
	}
}

func TestTheClockBoundHoldsOnALopsidedLink(t *testing.T) {
	const offset, out, back = -3 * time.Second, 9 * time.Millisecond, time.Millisecond
	now, queueing := time.Unix(1e9, 0), 11*time.Millisecond
	got, err := compareClocks(func() time.Time { return now }, func() (int64, error) {
		read := now.Add(out + queueing + offset)
		now, queueing = now.Add(out+queueing+back), queueing-time.Millisecond
		return read.UnixNano(), nil
	})
	if err != nil || (got.Offset-offset).Abs() > got.Bound || got.Bound != (out+back)/2 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAPodLastsAsLongAsItsAgent(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path must be short
	socket, ended := "pod", make(chan error)
	go func() { ended <- KeepPod(t.Context(), socket) }()
	pod, err := JoinPod(socket)
	must(t, err)
	select {
	case err := <-ended:
		t.Fatalf("the pod ended under its agent: %v", err)
	case <-time.After(20 * time.Millisecond):
	}
	must(t, pod.Close())
	must(t, <-ended)
}
