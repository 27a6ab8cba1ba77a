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
	link, err := startTransport(cmd)
	if err != nil {
		return nil, err
	}
	greeted := make(chan error, 1)
	go func() { greeted <- link.awaitGreeting() }()
	select {
	case err = <-greeted:
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(greetingTimeout):
		err = fmt.Errorf("its agent did not answer within %s", greetingTimeout)
	}
	if err != nil {
		link.stop(0)
		return nil, err
	}

	r := newRemote(setup.Name, link, beat)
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

func newRemote(name string, link *transport, beat time.Duration) *Remote {
	heard := &listener{Reader: link}
	r := &Remote{name: name, gone: make(chan struct{})}
	r.client = control.NewClient(struct {
		io.Reader
		io.WriteCloser
	}{heard, link})
	go r.heartbeat()
	go func() {
		defer close(r.gone)
		r.lost = &LostError{Host: name}
		if heard.silentFor(controllerTimeoutBeats, beat, r.client.Done()) {
			r.client.Close()
			link.stop(0)
			r.lost.Reason = fmt.Sprintf("nothing came from it for %s", controllerTimeoutBeats*beat)
		} else {
			r.lost.Reason = link.stop(5 * time.Second)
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
