package agent

import (
	"fmt"
	"io"
	"maps"
	"net/netip"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/crashfs"
	"github.com/raftbench/raftbench/bench/internal/machine/probe"
	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/results"
)

// An agent opens its output with one line, the greeting and the protocol's version. The control stream follows.
const (
	greeting = "raftbench agent, protocol "
	protocol = "3"
)

// A cut link closes nothing, so the controller calls once a beat, and each end counts the beats in which it hears
// nothing. The controller gives up first, so that it names the host before it sees the consequences.
const (
	beat                   = time.Second
	controllerTimeoutBeats = 15
	agentTimeoutBeats      = 20
)

// chunkSize is the piece in which files travel: small enough that heartbeats get through a slow link between two.
const chunkSize = 512 << 10

// Setup tells a remote agent about its place in the run. It travels in the stream, never on a command line.
type Setup struct {
	Name    string
	DataDir string
	// The agent listens on Address; failing that, on its own address in Subnet; failing that, on the address at
	// which ssh reached it.
	Address netip.Addr
	Subnet  netip.Prefix
	// TLS, made out to CertificateName, guards the ports that only other agents dial.
	TLS *backends.Credentials
}

type startRequest struct {
	Name, Role string
	Env        []string
}

type childRequest struct {
	Name, Method string
	Body         []byte
}

type chunk struct {
	Name    string
	Offset  int64
	Data    []byte
	Missing bool
}

var (
	callBuild      = control.Method[none, build]{Name: "build"}
	callSetup      = control.Method[Setup, none]{Name: "setup"}
	callTime       = control.Method[none, int64]{Name: "time"}
	callHost       = control.Method[none, results.Host]{Name: "host"}
	callExamine    = control.Method[none, probe.Checkup]{Name: "examine"}
	callCheckMount = control.Method[none, none]{Name: "check-mount"}
	callFreeDisk   = control.Method[none, uint64]{Name: "free-disk"}
	callEcho       = control.Method[none, string]{Name: "echo"}
	callRoundTrip  = control.Method[string, time.Duration]{Name: "round-trip"}
	callBegin      = control.Method[none, string]{Name: "begin"}
	callEnd        = control.Method[none, none]{Name: "end"}
	callReserve    = control.Method[int, []string]{Name: "reserve"}
	callStart      = control.Method[startRequest, none]{Name: "start"}
	callFind       = control.Method[string, string]{Name: "find"}
	callExec       = control.Method[execRequest, none]{Name: "exec"}
	callTerminate  = control.Method[string, none]{Name: "terminate"}
	callStartGroup = control.Method[groupRequest, none]{Name: "start-group"}
	callIdent      = control.Method[none, string]{Name: "ident"}
	callKill       = control.Method[string, none]{Name: "kill"}
	callPowerLoss  = control.Method[powerLossRequest, crashfs.Loss]{Name: "power-loss"}
	callPause      = control.Method[string, none]{Name: "pause"}
	callResume     = control.Method[string, none]{Name: "resume"}
	callWait       = control.Method[string, Process]{Name: "wait"}
	callChild      = control.Method[childRequest, []byte]{Name: "child"}
	callUsage      = control.Method[none, Usage]{Name: "usage"}
	callTraffic    = control.Method[none, Traffic]{Name: "traffic"}
	callDiscard    = control.Method[string, none]{Name: "discard"}
	callRelease    = control.Method[[]string, none]{Name: "release"}
	callRelay      = control.Method[Route, string]{Name: "relay"}
	callShape      = control.Method[[]relay.Rule, none]{Name: "shape"}
	callLinks      = control.Method[none, []relay.Counters]{Name: "links"}
	callPut        = control.Method[chunk, none]{Name: "put"}
	callGet        = control.Method[chunk, chunk]{Name: "get"}
)

// build is what two copies of the program must agree on, since results name the controller's versions and measure
// the agents'.
type build struct {
	Backends []string
	Versions map[string]string // of Go and of each module, where the build recorded one
}

func thisBuild(factories []backends.Factory) build {
	b := build{Versions: map[string]string{}}
	for _, f := range factories {
		b.Backends = append(b.Backends, f.Name)
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Versions["Go"] = info.GoVersion
		for _, m := range append(info.Deps, &info.Main) {
			if m.Version != "" && m.Version != "(devel)" {
				b.Versions[m.Path] = m.Version
			}
		}
	}
	return b
}

func (b build) match(theirs build) error {
	for _, name := range b.Backends {
		if !slices.Contains(theirs.Backends, name) {
			return fmt.Errorf("its raftbench lacks the backend %s", name)
		}
	}
	for _, part := range slices.Sorted(maps.Keys(b.Versions)) {
		if version, known := theirs.Versions[part]; known && version != b.Versions[part] {
			return fmt.Errorf("its raftbench was built with %s %s, and this one with %s", part, version, b.Versions[part])
		}
	}
	return nil
}

// listener reads from the peer, and counts the heartbeats since it last heard anything.
type listener struct {
	io.Reader
	silence atomic.Int32
}

func (l *listener) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	if n > 0 {
		l.silence.Store(0)
	}
	return n, err
}

// silentFor returns true after so many silent beats in a row, or false once done is closed. It counts beats, not
// time, so that a process which was itself suspended does not blame its peer.
func (l *listener) silentFor(beats int32, beat time.Duration, done <-chan struct{}) bool {
	ticker := time.NewTicker(beat)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if l.silence.Add(1) > beats {
				return true
			}
		case <-done:
			return false
		}
	}
}
