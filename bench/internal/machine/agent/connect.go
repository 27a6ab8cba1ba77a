package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"time"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/bench/internal/machine/control"
)

const (
	greetingTimeout = 30 * time.Second
	// closeTimeout leaves time to delete large logs.
	closeTimeout = 30 * time.Second
)

// Remote is the Agent of another machine.
type Remote struct {
	name   string
	client *control.Client
	gone   chan struct{}
	lost   *LostError // once gone
}

// Connect starts cmd, whose standard input and output must lead to `raftbench agent`, and sets that agent up.
func Connect(ctx context.Context, cmd *exec.Cmd, setup Setup, factories []backends.Factory) (*Remote, error) {
	carrier, err := startCarrier(cmd)
	if err != nil {
		return nil, err
	}
	greeted := make(chan error, 1)
	go func() { greeted <- carrier.awaitGreeting() }()
	select {
	case err = <-greeted:
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(greetingTimeout):
		err = fmt.Errorf("its agent did not answer within %s", greetingTimeout)
	}
	if err != nil {
		carrier.stop(0)
		return nil, err
	}

	r := newRemote(setup.Name, carrier, beat)
	theirs, err := callBuild.Call(ctx, r, none{})
	if err == nil {
		err = thisBuild(factories).match(theirs)
	}
	if err == nil {
		_, err = callSetup.Call(ctx, r, setup)
	}
	if err != nil {
		r.hangUp()
		return nil, err
	}
	return r, nil
}

func newRemote(name string, carrier *carrier, beat time.Duration) *Remote {
	heard := &ear{Reader: carrier}
	r := &Remote{name: name, gone: make(chan struct{})}
	r.client = control.NewClient(struct {
		io.Reader
		io.WriteCloser
	}{heard, carrier})
	go r.heartbeat()
	go func() {
		defer close(r.gone)
		r.lost = &LostError{Host: name}
		if heard.silentFor(controllerPatience, beat, r.client.Done()) {
			r.client.Close()
			carrier.stop(0)
			r.lost.Reason = fmt.Sprintf("nothing came from it for %s", controllerPatience*beat)
		} else {
			r.lost.Reason = carrier.stop(5 * time.Second)
		}
	}()
	return r
}

// heartbeat does not wait for replies, so that the agent keeps hearing it while a large reply is on its way.
func (r *Remote) heartbeat() {
	ticker := time.NewTicker(beat)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			go func() { _, _ = callTime.Call(context.Background(), r.client, none{}) }() // only its bytes matter
		case <-r.client.Done():
			return
		}
	}
}

// Call implements control.Caller, for the agent's own methods.
func (r *Remote) Call(ctx context.Context, method string, body []byte) ([]byte, error) {
	body, err := r.client.Call(ctx, method, body)
	if !errors.Is(err, control.ErrGone) {
		return body, err
	}
	select {
	case <-r.client.Done():
	default:
		return nil, err // a child is gone, not the agent
	}
	select {
	case <-r.gone:
		return nil, r.lost
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Close ends the trial and the agent. A lost host is no error here: its agent cleans up by itself.
func (r *Remote) Close() error {
	defer r.hangUp()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	err := r.End(ctx)
	if _, lost := errors.AsType[*LostError](err); err == nil || lost {
		return nil
	}
	return fmt.Errorf("cleaning up host %s: %w", r.name, err)
}

func (r *Remote) hangUp() {
	r.client.Close()
	<-r.gone
}
