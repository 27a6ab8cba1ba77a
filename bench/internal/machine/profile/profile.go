// Package profile lets the controller profile a child process over the measured window.
package profile

import (
	"context"
	"errors"
	"os"
	"runtime/pprof"

	"github.com/raftbench/raftbench/bench/internal/machine/control"
)

// Both calls take the path that CPUSuffix and HeapSuffix are added to.
var (
	Start = control.Method[string, struct{}]{Name: "profile.start"}
	Stop  = control.Method[string, struct{}]{Name: "profile.stop"}
)

// The endings of the two files.
const (
	CPUSuffix  = ".cpu.pprof"
	HeapSuffix = ".heap.pprof"
)

// Handle adds the calls to a child's server.
func Handle(s *control.Server) {
	running := make(chan *os.File, 1)
	control.Handle(s, Start, func(_ context.Context, path string) (struct{}, error) {
		f, err := os.Create(path + CPUSuffix)
		if err != nil {
			return struct{}{}, err
		}
		if err := pprof.StartCPUProfile(f); err != nil {
			return struct{}{}, errors.Join(err, f.Close())
		}
		running <- f
		return struct{}{}, nil
	})
	control.Handle(s, Stop, func(_ context.Context, path string) (struct{}, error) {
		var cpuErr error
		select {
		case f := <-running:
			pprof.StopCPUProfile()
			cpuErr = f.Close()
		default: // started after the window opened
		}
		f, err := os.Create(path + HeapSuffix)
		if err != nil {
			return struct{}{}, err
		}
		return struct{}{}, errors.Join(cpuErr, pprof.WriteHeapProfile(f), f.Close())
	})
}
