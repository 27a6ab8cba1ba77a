package agent

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/raftbench/raftbench/bench/internal/machine/crashfs"
)

// DiskOf names the child that serves the file system under another child's data folder.
func DiskOf(name string) string { return name + "-disk" }

// Mount puts a file system that can lose power under a child's data folder, which has the child's name. It lasts
// until Discard or End. If the machine cannot do that, the error says what to do about it.
func Mount(ctx context.Context, a Agent, name string) error {
	if err := a.Start(ctx, DiskOf(name), crashfs.Role, nil); err != nil {
		return err
	}
	_, err := crashfs.CallMount.Call(ctx, a.Child(DiskOf(name)), name)
	return err
}

// CheckMount implements Agent. It tries a mount, in a scratch folder of its own so that no trial is disturbed.
func (l *Local) CheckMount(ctx context.Context) error {
	scratch := &Local{name: l.name, address: l.address, dataDir: l.dataDir}
	_, err := scratch.Begin(ctx)
	if err == nil {
		err = Mount(ctx, scratch, "check")
	}
	return errors.Join(err, scratch.Close())
}

// CheckMount implements Agent.
func (r *Remote) CheckMount(ctx context.Context) error { return act(ctx, r, callCheckMount, none{}) }

type powerLossRequest struct {
	Name string
	Cut  crashfs.Cut
}

// PowerLoss implements Agent.
func (l *Local) PowerLoss(ctx context.Context, name string, cut crashfs.Cut) (crashfs.Loss, error) {
	disk := l.Child(DiskOf(name))
	if _, err := crashfs.CallStall.Call(ctx, disk, struct{}{}); err != nil {
		return crashfs.Loss{}, fmt.Errorf("stopping the disk of %s: %w", name, err)
	}
	c, _ := l.child(name) // nil if it never ran
	if c != nil && !c.hasEnded() {
		c.kill()
		_ = syscall.Kill(-c.cmd.Process.Pid, syscall.SIGKILL) // what it started must not see its syncs fail either
	}
	_, err := crashfs.CallAbort.Call(ctx, disk, struct{}{})
	if c != nil && err == nil {
		err = c.wait(ctx)
	}
	var loss crashfs.Loss
	if err == nil {
		loss, err = crashfs.CallCut.Call(ctx, disk, cut)
	}
	if err != nil {
		return loss, fmt.Errorf("cutting the power of %s: %w", name, err)
	}
	return loss, nil
}

// PowerLoss implements Agent.
func (r *Remote) PowerLoss(ctx context.Context, name string, cut crashfs.Cut) (crashfs.Loss, error) {
	return callPowerLoss.Call(ctx, r, powerLossRequest{name, cut})
}
