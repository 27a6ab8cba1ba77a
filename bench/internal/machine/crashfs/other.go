//go:build !linux

package crashfs

import (
	"context"
	"errors"

	"github.com/raftbench/raftbench/bench/internal/machine/control"
)

// Serve is the main function of a file system's process. Here it can only refuse.
func Serve(ctx context.Context) error {
	s := control.NewServer()
	control.Handle(s, CallMount, func(context.Context, string) (struct{}, error) {
		return struct{}{}, errors.New("this is not Linux: put the nodes on Linux machines with --hosts")
	})
	return s.ServeParent(ctx)
}

// UnmountBelow has nothing to do where nothing can be mounted.
func UnmountBelow(_, _ string) error { return nil }
