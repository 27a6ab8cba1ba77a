package agent

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/raftbench/raftbench/bench/internal/machine/control"
)

// Start implements Agent.
func (l *Local) Start(_ context.Context, name, role string, env []string) error {
	return l.start(name, func(t *trial, log *os.File, earlier Process) (*child, error) {
		return startChild(role, 0, env, t.dir, log, t.janitor.lifeline, earlier)
	})
}

func (l *Local) start(name string, launch func(t *trial, log *os.File, earlier Process) (*child, error)) error {
	_, err := inTrial(l, func(t *trial) (none, error) {
		var earlier Process
		if last := t.children[name]; last != nil {
			if earlier = last.describe(); earlier.Running {
				return none{}, fmt.Errorf("it is running as process %d", earlier.PID)
			}
		}
		log, err := t.open(name+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND)
		if err != nil {
			return none{}, err
		}
		defer log.Close()
		if t.janitor == nil {
			if t.janitor, err = startJanitor(t.dir); err != nil {
				return none{}, err
			}
		}
		c, err := launch(t, log, earlier)
		if err == nil {
			t.children[name] = c
		}
		return none{}, err
	})
	if err != nil {
		return fmt.Errorf("starting %s: %w", name, err)
	}
	return nil
}

func (l *Local) child(name string) (*child, error) {
	c, _ := inTrial(l, func(t *trial) (*child, error) { return t.children[name], nil })
	if c == nil {
		return nil, fmt.Errorf("%s: %w", name, control.ErrGone)
	}
	return c, nil
}

// Kill implements Agent.
func (l *Local) Kill(ctx context.Context, name string) error {
	c, err := l.child(name)
	if err != nil {
		return err
	}
	c.kill()
	return c.wait(ctx)
}

// Wait implements Agent.
func (l *Local) Wait(ctx context.Context, name string) (Process, error) {
	c, err := l.child(name)
	if err != nil {
		return Process{}, err
	}
	if err := c.wait(ctx); err != nil {
		return Process{}, err
	}
	return c.describe(), nil
}

// Pause implements Agent.
func (l *Local) Pause(ctx context.Context, name string) error {
	c, err := l.signal(name, syscall.SIGSTOP)
	if err != nil {
		return err
	}
	for {
		switch p := c.describe(); {
		case !p.Running:
			return fmt.Errorf("%s: %w", name, control.ErrGone)
		case p.Stopped || !c.pausing.Load(): // or it has been resumed already
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(200 * time.Microsecond):
		}
	}
}

// Resume implements Agent.
func (l *Local) Resume(_ context.Context, name string) error {
	_, err := l.signal(name, syscall.SIGCONT)
	return err
}

func (l *Local) signal(name string, signal syscall.Signal) (*child, error) {
	c, err := l.child(name)
	if err == nil && c.signal(signal) != nil {
		err = fmt.Errorf("%s: %w", name, control.ErrGone)
	}
	return c, err
}

// Child implements Agent.
func (l *Local) Child(name string) control.Caller { return localChild{l, name} }

type localChild struct {
	agent *Local
	name  string
}

func (lc localChild) Call(ctx context.Context, method string, body []byte) ([]byte, error) {
	c, err := lc.agent.child(lc.name)
	if err != nil {
		return nil, err
	}
	if c.client == nil {
		return nil, fmt.Errorf("%s is another program, and takes no calls", lc.name)
	}
	return c.client.Call(ctx, method, body)
}
