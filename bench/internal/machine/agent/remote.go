package agent

import (
	"context"
	"io"
	"io/fs"
	"math"
	"time"

	"github.com/raftbench/raftbench/bench/internal/machine/control"
	"github.com/raftbench/raftbench/bench/internal/machine/probe"
	"github.com/raftbench/raftbench/bench/internal/machine/relay"
	"github.com/raftbench/raftbench/results"
)

func act[Req any](ctx context.Context, r *Remote, m control.Method[Req, none], req Req) error {
	_, err := m.Call(ctx, r, req)
	return err
}

// Name implements Agent.
func (r *Remote) Name() string { return r.name }

// Host implements Agent.
func (r *Remote) Host(ctx context.Context) (results.Host, error) {
	return callHost.Call(ctx, r, none{})
}

// Examine implements Agent.
func (r *Remote) Examine(ctx context.Context) (probe.Checkup, error) {
	return callExamine.Call(ctx, r, none{})
}

// FreeDisk implements Agent.
func (r *Remote) FreeDisk(ctx context.Context) (uint64, error) {
	return callFreeDisk.Call(ctx, r, none{})
}

// Clock implements Agent.
func (r *Remote) Clock(ctx context.Context) (Clock, error) {
	return compareClocks(time.Now, func() (int64, error) { return callTime.Call(ctx, r, none{}) })
}

// compareClocks assumes nothing of the link. The other clock was read between each question and its answer, which
// confines the offset to an interval, and the offset lies in all of these.
func compareClocks(now func() time.Time, theirs func() (int64, error)) (Clock, error) {
	const questions = 12
	low, high := int64(math.MinInt64), int64(math.MaxInt64)
	for range questions {
		asked := now().UnixNano()
		read, err := theirs()
		if err != nil {
			return Clock{}, err
		}
		low, high = max(low, read-now().UnixNano()), min(high, read-asked)
	}
	// The ends cross only if a clock was set meanwhile, and the offset is then in doubt by that much.
	width := time.Duration(high - low).Abs()
	return Clock{Offset: time.Duration(low + (high-low)/2), Bound: (width + 1) / 2}, nil
}

// Echo implements Agent.
func (r *Remote) Echo(ctx context.Context) (string, error) { return callEcho.Call(ctx, r, none{}) }

// RoundTrip implements Agent.
func (r *Remote) RoundTrip(ctx context.Context, address string) (time.Duration, error) {
	return callRoundTrip.Call(ctx, r, address)
}

// Begin implements Agent.
func (r *Remote) Begin(ctx context.Context) (string, error) { return callBegin.Call(ctx, r, none{}) }

// End implements Agent.
func (r *Remote) End(ctx context.Context) error { return act(ctx, r, callEnd, none{}) }

// Reserve implements Agent.
func (r *Remote) Reserve(ctx context.Context, n int) ([]string, error) {
	return callReserve.Call(ctx, r, n)
}

// Start implements Agent.
func (r *Remote) Start(ctx context.Context, name, role string, env []string) error {
	return act(ctx, r, callStart, startRequest{name, role, env})
}

// Kill implements Agent.
func (r *Remote) Kill(ctx context.Context, name string) error { return act(ctx, r, callKill, name) }

// Pause implements Agent.
func (r *Remote) Pause(ctx context.Context, name string) error { return act(ctx, r, callPause, name) }

// Resume implements Agent.
func (r *Remote) Resume(ctx context.Context, name string) error { return act(ctx, r, callResume, name) }

// Wait implements Agent.
func (r *Remote) Wait(ctx context.Context, name string) (Process, error) {
	return callWait.Call(ctx, r, name)
}

// Usage implements Agent.
func (r *Remote) Usage(ctx context.Context) (Usage, error) { return callUsage.Call(ctx, r, none{}) }

// Traffic implements Agent.
func (r *Remote) Traffic(ctx context.Context) (Traffic, error) {
	return callTraffic.Call(ctx, r, none{})
}

// Discard implements Agent.
func (r *Remote) Discard(ctx context.Context, name string) error {
	return act(ctx, r, callDiscard, name)
}

// Release implements Agent.
func (r *Remote) Release(ctx context.Context, addresses []string) error {
	return act(ctx, r, callRelease, addresses)
}

// Child implements Agent.
func (r *Remote) Child(name string) control.Caller { return remoteChild{r, name} }

type remoteChild struct {
	agent *Remote
	name  string
}

func (c remoteChild) Call(ctx context.Context, method string, body []byte) ([]byte, error) {
	return callChild.Call(ctx, c.agent, childRequest{c.name, method, body})
}

// Relay implements Agent.
func (r *Remote) Relay(ctx context.Context, route Route) (string, error) {
	return callRelay.Call(ctx, r, route)
}

// Shape implements Agent.
func (r *Remote) Shape(ctx context.Context, rules []relay.Rule) error {
	return act(ctx, r, callShape, rules)
}

// Links implements Agent.
func (r *Remote) Links(ctx context.Context) ([]relay.Counters, error) {
	return callLinks.Call(ctx, r, none{})
}

// Put implements Agent.
func (r *Remote) Put(ctx context.Context, name string, source io.Reader) error {
	for offset := int64(0); ; offset += chunkSize {
		data, err := io.ReadAll(io.LimitReader(source, chunkSize))
		if err == nil {
			err = act(ctx, r, callPut, chunk{Name: name, Offset: offset, Data: data})
		}
		if err != nil || len(data) < chunkSize {
			return err
		}
	}
}

// Get implements Agent.
func (r *Remote) Get(ctx context.Context, name string, w io.Writer) error {
	for offset := int64(0); ; offset += chunkSize {
		c, err := callGet.Call(ctx, r, chunk{Name: name, Offset: offset})
		if err != nil {
			return err
		}
		if c.Missing {
			return &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
		}
		if _, err := w.Write(c.Data); err != nil || len(c.Data) < chunkSize {
			return err
		}
	}
}
