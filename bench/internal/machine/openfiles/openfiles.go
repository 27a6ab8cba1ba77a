// Package openfiles refuses a number of client connections that a process has too few open files for.
package openfiles

import (
	"fmt"
	"syscall"
)

// What one socket of a client connection takes.
const (
	// Direct is for a generator or a node: the socket.
	Direct = 1
	// Relayed is for the agent whose relay delays the connection: two sockets and a timer for each direction.
	Relayed = 4
)

// Sockets returns the most sockets that a client connection has at once: one to each node that leads a group, and one to
// the replica that it reads at.
func Sockets(nodes, groups int, readsAny bool) int {
	sockets := max(1, groups)
	if readsAny {
		sockets++
	}
	return max(1, min(sockets, nodes))
}

// reserve is for everything else: logs, snapshots, peers, and connections that are being replaced.
const reserve = 1000

// Check returns an error unless this process can have that many connections open. Go has already raised the process's
// limit as far as it may.
func Check(connections, filesEach int) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return fmt.Errorf("reading the limit on open files: %w", err)
	}
	return fits(connections, filesEach, limit.Cur)
}

func fits(connections, filesEach int, limit uint64) error {
	// A few connections are let through under any limit, as what else a small trial needs is not known.
	files := connections * filesEach
	if need := uint64(files + min(files, reserve)); need > limit {
		return fmt.Errorf("%d connections need %d open files, and the limit is %d: raise it (ulimit -Hn), or lower --connections", connections, need, limit)
	}
	return nil
}
