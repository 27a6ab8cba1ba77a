package crashfs

import (
	"context"
	"errors"

	"github.com/raftbench/raftbench/bench/internal/machine/control"
)

// Serve is the main function of a file system's process.
func Serve(ctx context.Context) error {
	v := &volume{}
	s := control.NewServer()
	control.Handle(s, CallMount, func(_ context.Context, dir string) (struct{}, error) { return struct{}{}, v.open(dir) })
	control.Handle(s, CallCut, func(_ context.Context, cut Cut) (Loss, error) { return v.cut(cut) })
	control.Handle(s, CallSetFaults, func(_ context.Context, f Faults) (Counts, error) {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.faults = f
		return v.counts, nil
	})
	handleLocked(s, v, CallSyncAll, func() { v.disk.SyncAll() })
	handleLocked(s, v, CallStall, func() { v.mount.stalled = true })
	handleLocked(s, v, CallAbort, func() { v.mount.abortSyncs() })
	return errors.Join(s.ServeParent(ctx), v.close())
}

// handleLocked offers a call that runs under the volume's lock and cannot fail.
func handleLocked(s *control.Server, v *volume, m control.Method[struct{}, struct{}], f func()) {
	control.Handle(s, m, func(context.Context, struct{}) (struct{}, error) {
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.mount == nil {
			return struct{}{}, errNotMounted
		}
		f()
		return struct{}{}, nil
	})
}
